"""CSV and its kin: the separator, the quoting, and a DuckDB scan that leaves nothing to chance.

DuckDB's own sniffer is not used: it may drop rows unreported, as comments or as a preamble.
"""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .values import quoted

Row = list[str]
# Given a file's first rows: how many come before the data, and the header if there is one.
FindHeader = Callable[[list[Row]], tuple[int, Row | None]]
Scan = tuple[Row | None, list[str], str]  # the header, SQL for each cell, and the rest of a SELECT

LINE_BYTES = 2_000_000
SEPARATORS = ("::", "\t", ";", "|", ",")
SPARE = 2  # cells read past the end of a row, to see that there are none
_UNIT = "\x1f"  # stands in for a separator of two characters
_FENCE = re.compile(rb"(?m)^(```|~~~)\w* *$")
_NEAR_END = 4096  # bytes


def scan(path: Path, lines: list[str], find_header: FindHeader) -> Scan:
    separator = _separator(lines, find_header)
    escape = "" if separator == "::" else _escape(path, separator)
    quote = '"' if escape else ""
    rows = _split(lines, separator, escape)
    skip, header = find_header(rows)
    width = len(header) if header else usual_width(rows)
    if separator == " ":
        _squeeze_spaces(path)
    _blank_out(path, sum(1 + "".join(row).count("\n") for row in rows[:skip]))
    names = [f"f{at}" for at in range(width + SPARE)]
    spare = " OR ".join(f"trim({name}) <> ''" for name in names[width:])
    rest = f"""CASE WHEN {spare} THEN 'has too many cells' END AS overflow
        FROM read_csv({quoted(path)}, auto_detect = false, header = false,
        columns = {dict.fromkeys(names, "VARCHAR")}, delim = {quoted(separator)},
        quote = '{quote}', escape = '{escape}', null_padding = true, strict_mode = false,
        parallel = {not quote}, max_line_size = {LINE_BYTES})"""
    return header, names[:width], rest


def blank_out_fences(path: Path) -> None:
    """Text that was copied from Markdown has a fence above and below it."""
    with path.open("r+b") as file:
        for start in (0, max(path.stat().st_size - _NEAR_END, 0)):
            file.seek(start)
            block = _FENCE.sub(lambda fence: b"\n" * len(fence[0]), file.read(_NEAR_END))
            file.seek(start)
            file.write(block)


def usual_width(rows: list[Row]) -> int:
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _separator(lines: list[str], find_header: FindHeader) -> str:
    """The one that cuts the most lines alike. Spaces are a last resort.

    Among equals: one that reveals a header, one that is seldom mere text, the one with most cuts.
    """

    def fit(separator: str) -> tuple[float, bool, bool, int]:
        rows = [row for row in _split(lines, separator, '"') if any(row)]
        cut = [row for row in rows if len(row) > 1]
        width = usual_width(cut)
        agree = sum(1 if len(row) == width else 0.5 for row in cut) / max(len(rows), 1)
        headed = bool(cut) and len(find_header(rows)[1] or ()) >= width
        return round(agree, 1), headed, separator in ("::", "\t") and width > 2, width

    fits = {separator: fit(separator) for separator in SEPARATORS}
    best = max(fits, key=fits.__getitem__)
    return best if fits[best][0] >= 0.5 or fit(" ")[0] < 0.9 else " "


def _escape(path: Path, separator: str) -> str:
    """What goes before a quote inside quotes, or nothing if quotes are just text.

    The whole file is checked: a quote that is never closed would swallow the rows after it.
    """
    with path.open(encoding="utf_8") as file:
        if not any('"' in block for block in iter(lambda: file.read(LINE_BYTES), "")):
            return ""
        padding, done = re.compile(rf'" +(?={re.escape(separator)}|$)'), 0
        for escape in '"\\':
            file.seek(0)
            lines = (padding.sub('"', line) if '" ' in line else line for line in file)
            rows = _reader(lines, separator, escape, strict=True)
            with suppress(csv.Error):
                for _ in rows:
                    done = max(done, rows.line_num)
                return escape
    if separator in ",;":  # elsewhere, quotes are often just text
        raise ValueError(f"has a stray quote on line {done + 1}; remove it")
    return ""


def _split(lines: list[str], separator: str, escape: str) -> list[Row]:
    if separator == " ":
        lines = [line.strip() for line in lines]
    if separator == "::":
        lines, separator, escape = [line.replace("::", _UNIT) for line in lines], _UNIT, ""
    rows = _reader((line + "\n" for line in lines), separator, escape)
    return [[cell.strip(" \t\xa0") for cell in row] for row in rows]


def _reader(lines: Iterable[str], separator: str, escape: str, **dialect: Any) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), LINE_BYTES))
    dialect["quoting"] = csv.QUOTE_MINIMAL if escape else csv.QUOTE_NONE
    dialect["escapechar"] = escape.strip('"') or None
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, **dialect)


def _blank_out(path: Path, lines: int) -> None:
    """Overwrite the first lines of our copy with blank ones, which the scan ignores."""
    with path.open("r+b") as file:
        size = sum(map(len, itertools.islice(file, lines)))
        file.seek(0)
        file.write(b"\n" * size)


def _squeeze_spaces(path: Path) -> None:
    copy = path.with_suffix(".squeezed")
    with path.open("rb") as old, copy.open("wb") as new:
        new.writelines(b" ".join(line.split()) + b"\n" for line in old)
    copy.replace(path)
