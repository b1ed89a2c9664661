"""From what the user typed to plain files: unpacked, and in UTF-8 if they are text."""

import calendar
import csv
import glob
import os
import re
import shutil
import zipfile
from pathlib import Path
from typing import Any

import chardet
from python_calamine import CalamineError, CalamineWorkbook
from xopen import xopen

from . import downloads

Source = str | os.PathLike[str]
File = Path | zipfile.Path
Names = tuple[str, ...]

# The names by which a folder's files, or a workbook's sheets, are told apart.
EVENTS = ("u.data", "ratings", "events", "interactions")
CATALOGUE = ("u.item", "movies", "items", "products")
# What differs between the names of one export's parts: a date, a number or a hash.
_SERIAL = re.compile(rf"(?i)[\da-f]*\d[\da-f]*|{'|'.join(calendar.month_abbr[1:])}")
# Turkish, Baltic and Vietnamese share most letters with Windows-1252, and would be taken for it.
_CANDIDATES: dict[str, Any] = {
    "encoding_era": chardet.EncodingEra.MODERN_WEB,
    "prefer_superset": True,
    "exclude_encodings": ("cp1254", "cp1257", "cp1258"),
}
_FENCE = re.compile(r"(?m)^```\w* *$")  # above and below text that was copied from Markdown
_BLOCK = 1 << 22


def locate(source: Source, names: Names) -> list[File]:
    """The file itself, or those that a pattern matches, or what `_choose` takes from a folder."""
    path = Path(source).expanduser()
    if source in downloads.ARCHIVES and not path.exists():
        path = downloads.fetch(str(source))
    if not path.exists():
        if matches := sorted(glob.glob(str(path))):  # noqa: PTH207 (the pattern may be absolute)
            return [Path(match) for match in matches]
        known = ", ".join(downloads.ARCHIVES)
        raise FileNotFoundError(f"{source} is no file or folder, nor one of the names {known}")
    if path.is_dir():
        return _choose(_inside(path), names)
    if path.is_file() and zipfile.is_zipfile(path):
        files = _inside(zipfile.Path(path))
        is_workbook = any(file.name in ("workbook.xml", "content.xml") for file in files)
        return [path] if is_workbook else _choose(files, names)
    if path.suffix == ".zip":
        raise ValueError(f"{source} is not a whole zip file")
    return [path]


def has_catalogue(source: Source) -> bool:
    events = {file.name for file in locate(source, EVENTS)}
    return any(file.name not in events for file in locate(source, CATALOGUE))


def paths(*given: Source | None) -> list[Path]:
    """Every file on disk that may be read for these sources, such as a folder's `u.data`."""
    files = [file for one in given if one for file in locate(one, EVENTS) + locate(one, CATALOGUE)]
    return [file if isinstance(file, Path) else Path(str(file.root.filename)) for file in files]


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


def to_utf8(path: Path, encoding: str | None) -> str:
    """Rewrite a text file in UTF-8 with one kind of line end. Name any other than Unicode."""
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(_BLOCK) + file.readline(_BLOCK), b"")
        first = next(blocks, b"")
        sample = next((b for b in blocks if not b.isascii()), first) if first.isascii() else first
    encoding = encoding or chardet.detect(sample, max_bytes=3 * _BLOCK, **_CANDIDATES)["encoding"]
    if encoding is None:
        raise ValueError("is not text, Parquet or a workbook; if it is text, pass --encoding")
    try:
        with path.open(encoding=encoding) as text, path.with_suffix(".utf8").open("wb") as out:
            while block := text.read(_BLOCK).removeprefix("\ufeff"):
                out.write((_FENCE.sub("", block) if "`" in block else block).encode())
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"cannot be read as {encoding} ({error}); pass --encoding") from None
    path.with_suffix(".utf8").replace(path)
    return "" if sample.isascii() or encoding.lower().startswith("utf") else encoding


def workbook_to_csv(path: Path, names: Names) -> list[str]:
    """Rewrite a workbook as CSV, and return the names of the sheets that were used.

    These are the sheet with one of the `names`, or else the longest, and all that start like it.
    """
    try:
        book = CalamineWorkbook.from_path(path)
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


def _choose(files: list[File], names: Names) -> list[File]:
    """A folder's only file, the one with one of the `names`, or else its one series of events."""
    if len(files) == 1:
        return files
    named = [file for name in names for file in files if _is_named(file.name, (name,))]
    if named or names != EVENTS:
        return [file for file in named if file.name == named[0].name]
    patterns = [_SERIAL.sub("", file.name) for file in files]
    series = {p for p in patterns if patterns.count(p) > 1 and not _is_named(p, CATALOGUE)}
    return [file for file, pattern in zip(files, patterns, strict=True) if {pattern} == series]


def _inside(folder: File, depth: int = 1) -> list[File]:
    entries = sorted((e for e in folder.iterdir() if not e.name.startswith((".", "_"))), key=str)
    deeper = [file for e in entries if depth and e.is_dir() for file in _inside(e, depth - 1)]
    return [entry for entry in entries if entry.is_file()] + deeper


def _is_named(name: str, names: Names) -> bool:
    """`ratings.csv.gz` is named `ratings`, but `ratings.2024-01.csv` is one of a series."""
    return any(re.fullmatch(rf"{re.escape(n)}(\.[a-z]\w*)*", name.lower()) for n in names)
