"""CSV and its kin: the separator, the quoting, and a DuckDB scan that leaves nothing to chance.

DuckDB's sniffer is not used: it drops rows unreported, and title rows mislead it.
"""

import csv
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import multimode

from duckdb import DuckDBPyConnection

from stream_rec.events.columns import SAMPLE_ROWS

from .values import quoted

Row = list[str]
# Given a file's first rows: how many come before the data, and the header if there is one.
FindHeader = Callable[[list[Row]], tuple[int, Row | None]]
Scan = tuple[Row | None, list[str], str]  # the header, SQL for each cell, and the rest of a SELECT

LINE_BYTES = 2_000_000
SPARE = 2  # cells read past the end of a row, to see that there are none


def scan(db: DuckDBPyConnection, path: Path, lines: list[str], find_header: FindHeader) -> Scan:
    csv.field_size_limit(max(csv.field_size_limit(), LINE_BYTES))
    separator = _separator(lines, find_header)
    escape = "" if separator == "::" else _escape(path, separator)
    quote = '"' if escape else ""
    if separator == " ":
        with path.open("rb") as wide, (path := path.with_suffix(".squeezed")).open("wb") as out:
            out.writelines(b" ".join(line.split()) + b"\n" for line in wide)

    def read(width: int) -> str:  # a cell is NULL only if its row ends before it
        columns = {f"f{at}": "VARCHAR" for at in range(width + SPARE)}
        return f"""FROM read_csv({quoted(path)}, columns = {columns}, auto_detect = false,
            header = false, delim = {quoted(separator)}, quote = '{quote}', escape = '{escape}',
            null_padding = true, nullstr = '\x1f', strict_mode = false, parallel = {not escape},
            max_line_size = {LINE_BYTES})"""

    widest = min(max(line.count(separator) for line in lines), SAMPLE_ROWS)
    first = db.execute(f"{read(widest)} LIMIT {SAMPLE_ROWS}").fetchall()
    rows = [[cell.strip(" \t\xa0") for cell in row if cell is not None] for row in first]
    skip, header = find_header(rows)
    width = len(header) if header else usual_width(rows)
    spare = " OR ".join(f"trim(f{width + at}) <> ''" for at in range(SPARE))
    overflow = f"CASE WHEN {spare} THEN 'has too many cells' END AS overflow"
    return header, [f"f{at}" for at in range(width)], f"{overflow} {read(width)} OFFSET {skip}"


def usual_width(rows: list[Row]) -> int:
    return max(multimode(len(row) for row in rows if any(row)), default=1)


def _separator(lines: list[str], find_header: FindHeader) -> str:
    """The one that cuts the most lines alike. Spaces are a last resort.

    Among equals: one that reveals a header, one that is seldom mere text, the one with most cuts.
    """

    def fit(separator: str) -> tuple[float, bool, bool, int]:
        marked = (re.sub(f"{re.escape(separator)} *", "\x1f", line) for line in lines)
        rows = list(csv.reader(marked, delimiter="\x1f"))
        cut = [row for row in rows if len(row) > 1]
        width = usual_width(cut)
        agree = sum(1 if len(row) == width else 0.5 for row in cut) / len(rows)
        headed = agree >= 0.5 and len(find_header(rows)[1] or ()) >= width
        return round(agree, 1), headed, separator in ("::", "\t") and width > 2, width

    best = max(("::", "\t", ";", "|", ","), key=fit)
    return best if fit(best)[0] >= 0.5 or fit(" ")[0] < 0.9 else " "


def _escape(path: Path, separator: str) -> str:
    """What goes before a quote inside quotes, or nothing if quotes are just text.

    The whole file is checked: a quote that is never closed would swallow the rows after it.
    """
    with path.open(encoding="utf_8") as file:
        if not any('"' in block for block in iter(lambda: file.read(LINE_BYTES), "")):
            return ""
        padding, done = re.compile(rf'" +(?={re.escape(separator)}|$)'), 0
        for mark in (None, "\\"):
            file.seek(0)
            lines = (padding.sub('"', line) if '" ' in line else line for line in file)
            rows = csv.reader(
                lines, delimiter=separator, escapechar=mark, skipinitialspace=True, strict=True
            )
            with suppress(csv.Error):
                for _ in rows:
                    done = max(done, rows.line_num)
                return mark or '"'
    if separator in ",;":  # elsewhere, quotes are often just text
        raise ValueError(f"has a stray quote on line {done + 1}; remove it")
    return ""
