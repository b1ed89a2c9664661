"""CSV and its kin: the separator, the quoting, and a DuckDB scan that leaves nothing to chance.

DuckDB's own sniffer is not used: it may drop rows unreported, as comments or as a preamble.
"""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from .values import quoted

Row = list[str]
# Given a file's first rows: how many come before the data, and the header if there is one.
FindHeader = Callable[[list[Row]], tuple[int, Row | None]]

LINE_BYTES = 2_000_000
SEPARATORS = ("::", "\t", ";", "|", ",")
SPARE = 2  # cells read past the end of a row, to see that there are none
_UNIT = "\x1f"  # stands in for a separator of two characters


def scan(path: Path, lines: list[str], find_header: FindHeader) -> tuple[str, int, Row | None]:
    """Return SQL for the columns `f0`, `f1`, ..., how many there should be, and the header."""
    separator = _separator(lines, find_header)
    quote = '"' if separator != "::" and _quotes_pair_up(path, separator) else ""
    rows = _split(lines, separator, quote)
    skip, header = find_header(rows)
    width = len(header) if header else usual_width(rows)
    if separator == " ":
        _squeeze_spaces(path)
    _blank_out(path, sum(1 + "".join(row).count("\n") for row in rows[:skip]))
    columns = ", ".join(f"'f{at}': 'VARCHAR'" for at in range(width + SPARE))
    sql = f"""read_csv({quoted(path)}, auto_detect = false, header = false, columns = {{{columns}}},
        delim = {quoted(separator)}, quote = '{quote}', escape = '{quote}', null_padding = true,
        strict_mode = false, parallel = {not quote}, max_line_size = {LINE_BYTES})"""
    return sql, width, header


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


def _quotes_pair_up(path: Path, separator: str) -> bool:
    """A quote that is never closed would silently swallow the rows after it."""
    with path.open(encoding="utf_8") as file:
        if not any('"' in block for block in iter(lambda: file.read(LINE_BYTES), "")):
            return False
        file.seek(0)
        padding = re.compile(rf'" +(?={re.escape(separator)}|$)')
        lines = (padding.sub('"', line) if '" ' in line else line for line in file)
        rows, done = _reader(lines, separator, strict=True), 0
        try:
            for _ in rows:
                done = rows.line_num
        except csv.Error:
            if separator in ",;":  # elsewhere, quotes are often just text
                raise ValueError(f"has a stray quote on line {done + 1}; remove it") from None
            return False
    return True


def _split(lines: list[str], separator: str, quote: str) -> list[Row]:
    if separator == " ":
        lines = [line.strip() for line in lines]
    if separator == "::":
        lines, separator, quote = [line.replace("::", _UNIT) for line in lines], _UNIT, ""
    quoting = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
    rows = _reader((line + "\n" for line in lines), separator, quoting=quoting)
    return [[cell.strip(" \t\xa0") for cell in row] for row in rows]


def _reader(lines: Iterable[str], separator: str, **dialect: Any) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), LINE_BYTES))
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
