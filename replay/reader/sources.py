"""From what the user typed to one plain file: unpacked, and in UTF-8 if it is text."""

import bz2
import gzip
import lzma
import os
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import charset_normalizer
import zstandard

from . import downloads

Source = str | os.PathLike[str]
File = Path | zipfile.Path

RATINGS_NAMES = ("u.data", "ratings")
CATALOGUE_NAMES = ("u.item", "movies", "items")
PARQUET_MAGIC = b"PAR1"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_OPENERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_DAMAGED = (
    EOFError,
    gzip.BadGzipFile,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zstandard.ZstdError,
)
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "cp1252"]
_BLOCK = 1 << 20


def locate(source: Source, names: tuple[str, ...]) -> File:
    """The file itself, or the one in a folder or zip that has one of the `names`."""
    files = _files(source)
    if found := _named(files, names) or (files[0] if len(files) == 1 else None):
        return found
    if any(file.name in ("workbook.xml", "content.xml") for file in files):
        raise ValueError(f"{source} is a spreadsheet; save it as CSV")
    raise ValueError(f"{source} holds no file named {' or '.join(names)}; pass the file itself")


def has_catalogue(source: Source) -> bool:
    files = _files(source)
    return len(files) > 1 and _named(files, CATALOGUE_NAMES) is not None


def unpack(file: File, folder: Path) -> Path:
    """Copy the file into `folder`, decompressed."""
    plain = folder / "plain"
    try:
        with file.open("rb") as raw, plain.open("wb") as out:
            start = raw.peek(8)  # type: ignore[attr-defined]
            openers = [opener for magic, opener in _OPENERS.items() if start.startswith(magic)]
            if start.startswith(_ZSTD_MAGIC):
                out.writelines(_zstd_blocks(raw))
            else:
                shutil.copyfileobj(openers[0](raw) if openers else raw, out, _BLOCK)
    except (*_DAMAGED, RuntimeError) as error:  # RuntimeError: a zip with a password
        raise ValueError(f"cannot be unpacked ({error})") from None
    return plain


def to_utf8(path: Path) -> None:
    """Rewrite a text file in UTF-8, with no byte-order mark and one kind of line end."""
    guess = charset_normalizer.from_bytes(_telling(path), cp_isolation=_ENCODINGS, threshold=1e3)
    best = guess.best()
    encoding = "utf_8_sig" if best is None or best.encoding in ("utf_8", "ascii") else best.encoding
    copy = path.with_suffix(".utf8")
    try:
        with path.open(encoding=encoding) as text, copy.open("w", -1, "utf_8", newline="") as out:
            shutil.copyfileobj(text, out, _BLOCK)
    except UnicodeError:
        raise ValueError("is not text in one encoding; save it as CSV in UTF-8") from None
    copy.replace(path)


def _zstd_blocks(raw: IO[bytes]) -> Iterator[bytes]:
    """`zstandard.open` would read a file that was cut short without a word."""
    frame = zstandard.ZstdDecompressor().decompressobj()
    while block := frame.unused_data or raw.read(4096):
        if frame.eof:
            frame = zstandard.ZstdDecompressor().decompressobj()
        yield frame.decompress(block)
    if not frame.eof:
        raise EOFError("the file ended too soon")


def _telling(path: Path) -> bytes:
    """The bytes that show the encoding: in most files, the first lines that are not ASCII."""
    with path.open("rb") as file:
        if (start := file.read(4096)).count(0) > len(start) / 10:  # UTF-16
            return start
        file.seek(0)
        while block := file.read(_BLOCK) + file.readline(_BLOCK):
            if not block.isascii():
                return b"\n".join([line for line in block.splitlines() if not line.isascii()][:200])
    return start


def _files(source: Source) -> list[File]:
    path = Path(source).expanduser()
    if not path.exists() and source in downloads.ARCHIVES:
        path = downloads.fetch(str(source))
    if not path.exists():
        names = ", ".join(downloads.ARCHIVES)
        raise FileNotFoundError(f"{source} is no file or folder, nor one of the names {names}")
    if path.is_dir():
        return list(_inside(path))
    if path.is_file() and zipfile.is_zipfile(path):
        return list(_inside(zipfile.Path(path)))
    if path.suffix == ".zip":
        raise ValueError(f"{source} is not a whole zip file")
    return [path]


def _inside(folder: File, depth: int = 1) -> Iterator[File]:
    entries = [entry for entry in folder.iterdir() if not entry.name.startswith((".", "_"))]
    entries.sort(key=str)
    yield from (entry for entry in entries if entry.is_file())
    for entry in entries:
        if depth and entry.is_dir():
            yield from _inside(entry, depth - 1)


def _named(files: list[File], names: tuple[str, ...]) -> File | None:
    found = [f for f in files if any(f"{f.name.lower()}.".startswith(f"{n}.") for n in names)]
    return found[0] if len(found) == 1 else None
