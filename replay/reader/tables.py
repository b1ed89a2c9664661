"""Any supported file as a DuckDB view `cells` of trimmed text: `c0`, `c1`, ... and `overflow`.

Cells stay text, so that no id is ever mistaken for a number.
"""

import csv
import itertools
import json
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from . import sources
from .values import quoted

Row = list[str]
# Given a file's first rows: how many come before the data, and the header if there is one.
FindHeader = Callable[[list[Row]], tuple[int, Row | None]]

SAMPLE_ROWS = 1_000
LINE_BYTES = 2_000_000
MEMORY = "1GB"  # beyond which DuckDB sorts on disk
SEPARATORS = ("::", "\t", ";", "|", ",")
_UNIT = "\x1f"  # stands in for a separator that is not one character


class Table:
    """One file's cells, in a database of its own that lasts as long as this object."""

    def __init__(self, file: sources.File, find_header: FindHeader) -> None:
        self.name = file.name
        self.header: Row | None = None
        self._folder = tempfile.TemporaryDirectory(prefix="stream-rec-")
        self.db = _connect(self._folder.name)
        with self.named_errors():
            self.path = sources.unpack(file, Path(self._folder.name))
            self.db.execute(f"CREATE VIEW cells AS {self._select(find_header)}")
            sample = self.rows(f"SELECT * EXCLUDE overflow FROM cells LIMIT {SAMPLE_ROWS}")
            self.sample = [
                [cell for cell in column if cell] for column in zip(*sample, strict=True)
            ]
            if not any(self.sample):
                raise ValueError("holds no rows")

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.db.execute(query).fetchall()

    def title(self, column: int) -> str:
        named = self.header and self.header[column]
        return repr(named[:40]) if named else f"column {column + 1}"

    @contextmanager
    def named_errors(self) -> Iterator[None]:
        """Whatever is wrong with the file becomes one line that starts with its name."""
        try:
            yield
        except (duckdb.Error, csv.Error) as error:
            cause = str(error).splitlines()[0].replace(self._folder.name, "")
            raise ValueError(f"{self.name} cannot be read ({cause})") from None
        except ValueError as error:
            raise ValueError(f"{self.name} {error}") from None

    def _select(self, find_header: FindHeader) -> str:
        with self.path.open("rb") as file:
            if file.read(4) == sources.PARQUET_MAGIC:
                return self._parquet()
        sources.to_utf8(self.path)
        with self.path.open(encoding="utf_8") as file:
            head = file.read(LINE_BYTES // 10) + file.readline(LINE_BYTES)
        if not head.strip() or "\0" in head:
            raise ValueError("is not CSV, JSON Lines or Parquet" if head.strip() else "is empty")
        if re.match(r'\s*(\[\s*)?\{\s*"', head):
            return self._json()
        return self._delimited(head.split("\n")[:SAMPLE_ROWS], find_header)

    def _parquet(self) -> str:
        scan = f"read_parquet({quoted(self.path)})"
        described = self.rows(f"DESCRIBE FROM {scan}")
        self.header = [name for name, *_ in described]
        cells = [_as_text(f"#{at + 1}", kind) for at, (_, kind, *_) in enumerate(described)]
        return _cells(cells, scan)

    def _json(self) -> str:
        with self.path.open("rb") as file:
            start = file.read(4096).lstrip()
        one_a_line = re.match(rb"\{[^\n]", start) is not None
        form = "'newline_delimited', ignore_errors = true" if one_a_line else "'auto'"
        scan = f"read_json_objects({quoted(self.path)}, format = {form})"
        keys = self.rows(  # of every row: the first rating may follow a million views
            f"SELECT DISTINCT unnest(json_keys(json)) AS key FROM {scan} ORDER BY key LIMIT 1000"
        )
        self.header = [key for (key,) in keys]
        pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key in self.header]
        cells = [f"json ->> {quoted(pointer)}" for pointer in pointers]
        return _cells(cells, scan, overflow="CASE WHEN json IS NULL THEN 'is not JSON' END")

    def _delimited(self, lines: list[str], find_header: FindHeader) -> str:
        separator = _separator(lines)
        quote = '"' if separator != "::" and self._quotes_pair_up(separator) else ""
        rows = _split(lines, separator, quote)
        skip, self.header = find_header(rows)
        width = len(self.header) if self.header else usual_width(rows)
        if separator == " ":
            self._rewrite(lambda line: " ".join(line.split()) + "\n")
        if skip:
            self._drop_lines(sum(1 + "".join(row).count("\n") for row in rows[:skip]))
        names = [f"f{at}" for at in range(width + 2)]
        scan = f"""read_csv({quoted(self.path)}, auto_detect = false, header = false,
            delim = {quoted(separator)}, quote = '{quote}', escape = '{quote}',
            columns = {json.dumps(dict.fromkeys(names, "VARCHAR")).replace('"', "'")},
            null_padding = true, strict_mode = false, parallel = false,
            max_line_size = {LINE_BYTES})"""
        extra = f"trim(concat({', '.join(names[width:])}))"
        return _cells(names[:width], scan, f"CASE WHEN {extra} <> '' THEN 'has too many cells' END")

    def _quotes_pair_up(self, separator: str) -> bool:
        """A quote that is never closed would silently swallow the rows after it."""
        with self.path.open(encoding="utf_8") as file:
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

    def _drop_lines(self, count: int) -> None:
        with self.path.open("r+b") as file:  # blank lines, which the scan ignores, take their place
            size = sum(map(len, itertools.islice(file, count)))
            file.seek(0)
            file.write(b"\n" * size)

    def _rewrite(self, change: Callable[[str], str]) -> None:
        copy = self.path.with_suffix(".copy")
        with self.path.open(encoding="utf_8") as old, copy.open("w", encoding="utf_8") as new:
            new.writelines(map(change, old))
        copy.replace(self.path)


def usual_width(rows: list[Row]) -> int:
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _separator(lines: list[str]) -> str:
    """The one that cuts the most lines into the same number of cells."""

    def fit(separator: str) -> tuple[float, int]:
        rows = [row for row in _split(lines, separator, '"') if any(row)]
        cut = [row for row in rows if len(row) > 1]
        width = usual_width(cut)
        agree = sum(1 if len(row) == width else 0.5 for row in cut) / max(len(rows), 1)
        return round(agree, 1), width

    fits = {separator: fit(separator) for separator in SEPARATORS}
    best = max(fits, key=fits.__getitem__)
    return best if fits[best][0] >= 0.5 or fit(" ")[0] < 0.9 else " "


def _split(lines: list[str], separator: str, quote: str) -> list[Row]:
    if separator == " ":
        lines = [line.strip() for line in lines]
    if separator == "::":
        lines, separator, quote = [line.replace("::", _UNIT) for line in lines], _UNIT, ""
    quoting = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
    rows = _reader((line + "\n" for line in lines), separator, quoting=quoting)
    return [[cell.strip(" \t\xa0") for cell in row] for row in rows]


def _reader(lines: Iterator[str], separator: str, **dialect: Any) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), LINE_BYTES))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, **dialect)


def _cells(cells: list[str], scan: str, overflow: str = "NULL::VARCHAR") -> str:
    named = [f"nullif(trimmed({cell}), '') AS c{at}" for at, cell in enumerate(cells)]
    return f"SELECT {', '.join([*named, f'{overflow} AS overflow'])} FROM {scan}"


def _as_text(column: str, kind: str) -> str:
    if kind.endswith("[]"):
        return f"to_json({column})::VARCHAR"
    if kind in ("FLOAT", "DOUBLE"):  # pandas turns integers into floats once one is missing
        return rf"nullif(regexp_replace({column}::VARCHAR, '\.0$', ''), 'nan')"
    return f"decode({column})" if kind == "BLOB" else f"{column}::VARCHAR"


def _connect(folder: str) -> duckdb.DuckDBPyConnection:
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    db = duckdb.connect(config={**offline, "temp_directory": folder, "memory_limit": MEMORY})
    db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    db.execute(  # most cells need no trimming, and the test is far cheaper than the trim
        "CREATE MACRO trimmed(t) AS CASE WHEN t >= '!' AND t < '\x7f' AND NOT suffix(t, ' ') "
        "AND NOT suffix(t, '\t') AND NOT suffix(t, '\xa0') THEN t ELSE trim(t, ' \t\xa0\ufeff') END"
    )
    return db
