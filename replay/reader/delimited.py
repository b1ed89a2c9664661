"""CSV and its kin: the separator, the quoting, and a DuckDB scan that leaves nothing to chance.

DuckDB's sniffer is asked for the separator alone: it would drop rows unreported, as a preamble.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import duckdb

from stream_rec.events.columns import SAMPLE_ROWS

from .values import quoted

Row = list[str]
# Given a file's first rows: how many come before the data, and the header if there is one.
FindHeader = Callable[[list[Row]], tuple[int, Row | None]]
Scan = tuple[Row | None, list[str], str]  # the header, SQL for each cell, and the rest of a SELECT
Database = duckdb.DuckDBPyConnection

LINE_BYTES = 2_000_000
SPARE = 2  # cells read past the end of a row, to see that there are none


def scan(db: Database, path: Path, lines: list[str], find_header: FindHeader) -> Scan:
    separator = _separator(db, path, [line for line in lines if line.strip()], find_header)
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
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _separator(db: Database, path: Path, lines: list[str], find_header: FindHeader) -> str:
    """One that reveals a header, one that is seldom mere text, DuckDB's choice, or else spaces."""

    def is_usual(separator: str, times: int = 1) -> bool:
        return 2 * sum(line.count(separator) >= times for line in lines) >= len(lines)

    for separator in filter(is_usual, ("::", "\t", ";", "|", ",")):
        if len(find_header([line.split(separator) for line in lines])[1] or ()) > 1:
            return separator
    [(sniffed,)] = db.execute(f"""SELECT Delimiter FROM sniff_csv({quoted(path)}, comment = '',
        all_varchar = true, null_padding = true, ignore_errors = true, sample_size = {SAMPLE_ROWS},
        max_line_size = {LINE_BYTES})""").fetchall()
    choices = [("::", 2), ("\t", 2), (sniffed, 1), ("::", 1), (" ", 1)]
    return next((separator for separator, times in choices if is_usual(separator, times)), sniffed)


def _escape(path: Path, separator: str) -> str:
    """What goes before a quote inside quotes, or nothing if quotes are just text.

    The whole file is checked: a quote that is never closed would swallow the rows after it.
    """
    csv.field_size_limit(max(csv.field_size_limit(), LINE_BYTES))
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
