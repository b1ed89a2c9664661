"""From what the user typed to plain files: unpacked, and in UTF-8 if they are text."""

import calendar
import csv
import glob
import itertools
import os
import re
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import chardet
from python_calamine import CalamineError, CalamineWorkbook
from xopen import xopen

from . import downloads

Source = str | os.PathLike[str]
File = Path | zipfile.Path

# The names by which a folder's files, or a workbook's sheets, are told apart.
EVENTS = ("u.data", "ratings", "events", "interactions")
CATALOGUE = ("u.item", "movies", "items", "products")
# What differs between the names of one export's parts: a date, a number or a hash.
_SERIAL = re.compile(rf"(?i)[\da-f]*\d[\da-f]*|{'|'.join(calendar.month_abbr[1:])}")
_IN_USE: dict[str, Any] = {"encoding_era": chardet.EncodingEra.MODERN_WEB, "prefer_superset": True}
_FENCE = re.compile(r"(?m)^```\w* *$")  # above and below text that was copied from Markdown
_BLOCK = 1 << 22


def locate(source: Source, names: tuple[str, ...]) -> list[File]:
    """The file itself. In a folder or zip: the one with one of the `names`, or a series."""
    files = _files(source)
    if len(files) == 1 or not _path(source).exists():
        return files
    named = [file for name in names for file in files if _is_named(file.name, (name,))]
    named = [file for file in named if file.name == named[0].name]
    others = [file for file in files if not _is_named(file.name, EVENTS + CATALOGUE)]
    patterns = [_SERIAL.sub("", file.name) for file in others]
    series = {pattern for pattern in patterns if patterns.count(pattern) > 1}
    if not named and len(series) == 1 and names == EVENTS:
        return [file for file, pattern in zip(others, patterns, strict=True) if pattern in series]
    if not named:
        raise ValueError(
            f"{source} holds no file named {' or '.join(names)}, and no one series of files; "
            "pass the file itself, or a pattern in quotes such as 'logs/*.csv'"
        )
    return named


def has_catalogue(source: Source) -> bool:
    files = _files(source)
    return len(files) > 1 and any(_is_named(file.name, CATALOGUE) for file in files)


def paths(source: Source) -> list[Path]:
    """The files on disk that a source stands for: its events and its catalogue."""
    files = locate(source, CATALOGUE) if has_catalogue(source) else []
    with suppress(ValueError):  # reading will say what is missing
        files += locate(source, EVENTS)
    return [file if isinstance(file, Path) else _path(source) for file in files]


def unpack(file: File, plain: Path) -> None:
    packed = plain.with_suffix(".packed")  # under this name, the content decides how to open it
    try:
        with file.open("rb") as source, packed.open("wb") as out:
            shutil.copyfileobj(source, out)
        with xopen(packed, "rb", threads=0) as unpacked, plain.open("wb") as out:
            shutil.copyfileobj(unpacked, out)
    except Exception as error:  # each format's library has errors of its own
        raise ValueError(f"cannot be unpacked ({error})") from None
    packed.unlink()


def to_utf8(path: Path, encoding: str | None) -> str | None:
    """Rewrite a text file in UTF-8 with one kind of line end. Return its encoding, if it tells."""
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(_BLOCK) + file.readline(_BLOCK), b"")
        first = next(blocks, b"")
        sample = next((b for b in itertools.chain([first], blocks) if not b.isascii()), first)
    encoding = encoding or chardet.detect(sample, max_bytes=3 * _BLOCK, **_IN_USE)["encoding"]
    if encoding is None:
        raise ValueError("is not text, Parquet or a workbook; if it is text, pass --encoding")
    try:
        with path.open(encoding=encoding) as text, path.with_suffix(".utf8").open("wb") as out:
            while block := text.read(_BLOCK).removeprefix("\ufeff"):
                out.write((_FENCE.sub("", block) if "`" in block else block).encode())
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"cannot be read as {encoding} ({error}); pass --encoding") from None
    path.with_suffix(".utf8").replace(path)
    return None if sample.isascii() or encoding.lower().startswith("utf") else encoding


def workbook_to_csv(path: Path, names: tuple[str, ...]) -> list[str]:
    """Rewrite a workbook as CSV, and return the names of the sheets that were used.

    These are the sheet with one of the `names`, or else the longest, and all that start like it.
    """
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python()
            for name in book.sheet_names
        }
    except CalamineError as error:
        raise ValueError(f"is not a workbook that can be read ({error})") from None
    main = max(sheets, key=lambda name: (_is_named(name, names), len(sheets[name])))
    used = [name for name, rows in sheets.items() if rows[:1] == sheets[main][:1]]
    with path.open("w", encoding="utf_8", newline="") as out:
        for row in sheets[main][:1] + [row for name in used for row in sheets[name][1:]]:
            csv.writer(out).writerow(f"{c:.15G}" if isinstance(c, float) else c for c in row)
    return used


def _path(source: Source) -> Path:
    path = Path(source).expanduser()
    is_name = source in downloads.ARCHIVES and not path.exists()
    return downloads.fetch(str(source)) if is_name else path


def _files(source: Source) -> list[File]:
    path = _path(source)
    if not path.exists():
        if matches := sorted(glob.glob(str(path))):  # noqa: PTH207 (the pattern may be absolute)
            return [Path(match) for match in matches]
        names = ", ".join(downloads.ARCHIVES)
        raise FileNotFoundError(f"{source} is no file or folder, nor one of the names {names}")
    if path.is_dir():
        return list(_inside(path))
    if path.is_file() and zipfile.is_zipfile(path):
        files = list(_inside(zipfile.Path(path)))
        is_workbook = any(file.name in ("workbook.xml", "content.xml") for file in files)
        return [path] if is_workbook else files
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


def _is_named(name: str, names: tuple[str, ...]) -> bool:
    """`ratings.csv.gz` is named `ratings`, but `ratings.2024-01.csv` is one of a series."""
    return any(re.fullmatch(rf"{re.escape(n)}(\.[a-z]\w*)*", name.lower()) for n in names)
