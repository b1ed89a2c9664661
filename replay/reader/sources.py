"""From what the user typed to one plain file: unpacked, and in UTF-8 if it is text."""

import bz2
import codecs
import gzip
import lzma
import os
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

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
# From the stand-in that "surrogateescape" leaves for a byte, to that byte's character.
_WINDOWS_1252 = {
    0xDC00 + b: bytes([b]).decode("cp1252", "ignore") or chr(b) for b in range(128, 256)
}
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


def to_utf8(path: Path) -> bool:
    """Rewrite a text file in UTF-8 with one kind of line end. Return whether it was Unicode.

    Bytes that are not UTF-8 are Windows-1252, which includes Latin-1. This is a rule, where an
    encoding detector would guess: on short ids, it takes sound UTF-8 for something else.
    """
    with path.open("rb") as file:
        wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    encoding, errors = ("utf_16", "replace") if wide else ("utf_8_sig", "surrogateescape")
    copy, unicode = path.with_suffix(".utf8"), True
    with path.open(encoding=encoding, errors=errors) as text, copy.open("wb") as out:
        while block := text.read(_BLOCK):
            try:
                out.write(block.encode())
            except UnicodeEncodeError:
                out.write(block.translate(_WINDOWS_1252).encode())
                unicode = False
    copy.replace(path)
    return unicode


def _zstd_blocks(raw: IO[bytes]) -> Iterator[bytes]:
    """`zstandard.open` would read a file that was cut short without a word."""
    frame = zstandard.ZstdDecompressor().decompressobj()
    while block := frame.unused_data or raw.read(4096):
        if frame.eof:
            frame = zstandard.ZstdDecompressor().decompressobj()
        yield frame.decompress(block)
    if not frame.eof:
        raise EOFError("the file ended too soon")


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
