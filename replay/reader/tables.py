"""Any supported file as a DuckDB view `cells` of trimmed text: `c0`, `c1`, ... and `overflow`.

Cells stay text, so that no id is ever mistaken for a number.
"""

import csv
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from . import delimited, sources
from .delimited import LINE_BYTES, FindHeader, Row
from .values import quoted

SAMPLE_ROWS = 1_000
MEMORY = "1GB"  # beyond which DuckDB sorts on disk
THREADS = min(os.cpu_count() or 1, 4)  # each needs its share of that memory
_CONTROL = re.compile(r"[\0-\x08\x0e-\x1a]")  # a twelfth of random bytes, and rare in text


class Table:
    """One file's cells, in a database of its own that lasts as long as this object."""

    def __init__(self, file: sources.File, find_header: FindHeader) -> None:
        self.name = file.name
        self.header: Row | None = None
        self.unicode = True
        self._folder = tempfile.mkdtemp(prefix="stream-rec-")
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self.db = _connect(self._folder)
        with self.named_errors():
            self.path = sources.unpack(file, Path(self._folder))
            self.db.execute(f"CREATE VIEW cells AS {self._select(find_header)}")
            sample = self.rows(f"SELECT * EXCLUDE overflow FROM cells LIMIT {SAMPLE_ROWS}")
            self.sample = [
                [cell for cell in column if cell] for column in zip(*sample, strict=True)
            ]
            if not any(self.sample):
                raise ValueError("holds no rows")

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.db.execute(query).fetchall()

    def filled(self, column: int) -> list[str]:
        """A column's first cells that are not empty, however far down they are."""
        query = f"SELECT c{column} FROM cells WHERE c{column} IS NOT NULL LIMIT {SAMPLE_ROWS}"
        return self.sample[column] or [cell for (cell,) in self.rows(query)]

    def title(self, column: int) -> str:
        named = self.header and self.header[column]
        return repr(named[:40]) if named else f"column {column + 1}"

    @contextmanager
    def named_errors(self) -> Iterator[None]:
        """Whatever is wrong with the file becomes one line that starts with its name."""
        try:
            yield
        except (duckdb.Error, csv.Error) as error:
            cause = str(error).splitlines()[0].replace(self._folder, "")
            raise ValueError(f"{self.name} cannot be read ({cause})") from None
        except ValueError as error:
            raise ValueError(f"{self.name} {error}") from None

    def _select(self, find_header: FindHeader) -> str:
        with self.path.open("rb") as file:
            if file.read(4) == sources.PARQUET_MAGIC:
                return self._parquet()
        self.unicode = sources.to_utf8(self.path)
        with self.path.open(encoding="utf_8") as file:
            head = file.read(LINE_BYTES // 10) + file.readline(LINE_BYTES)
        if not head.strip() or len(_CONTROL.findall(head)) > len(head) / 20:
            raise ValueError("is not CSV, JSON Lines or Parquet" if head.strip() else "is empty")
        if re.match(r'((#|//|```).*\n|\s)*(\[\s*)?\{\s*"', head):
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
        one_a_line = not start.startswith((b"[", b"{\n"))
        form = "'newline_delimited', ignore_errors = true" if one_a_line else "'auto'"
        scan = f"read_json_objects({quoted(self.path)}, format = {form})"
        keys = self.rows(  # of every row: the first rating may follow a million views
            f"SELECT DISTINCT unnest(json_keys(json)) AS key FROM {scan} ORDER BY key LIMIT 1000"
        )
        self.header = [key for (key,) in keys]
        pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key in self.header]
        cells = [f"own_id(json ->> {quoted(pointer)})" for pointer in pointers]
        return _cells(cells, scan, overflow="CASE WHEN json IS NULL THEN 'is not JSON' END")

    def _delimited(self, lines: list[str], find_header: FindHeader) -> str:
        scan, width, self.header = delimited.scan(self.path, lines, find_header)
        names = [f"f{at}" for at in range(width + delimited.SPARE)]
        spare = " OR ".join(f"trim({name}) <> ''" for name in names[width:])
        return _cells(names[:width], scan, f"CASE WHEN {spare} THEN 'has too many cells' END")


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
    room = {"temp_directory": folder, "memory_limit": MEMORY, "threads": THREADS}
    db = duckdb.connect(config={**offline, **room})  # type: ignore[dict-item]
    db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    db.execute(  # most cells need no trimming, and the test is far cheaper than the trim
        "CREATE MACRO trimmed(t) AS CASE WHEN t >= '!' AND t < '\x7f' AND NOT suffix(t, ' ') "
        "AND NOT suffix(t, '\t') AND NOT suffix(t, '\xa0') THEN t ELSE trim(t, ' \t\xa0\ufeff') END"
    )
    db.execute(  # an object such as {"id": 7, "name": "Ann"} stands for its id
        "CREATE MACRO own_id(t) AS CASE WHEN prefix(t, '{') AND json_valid(t) "
        "THEN coalesce(t ->> '/id', t) ELSE t END"
    )
    return db
