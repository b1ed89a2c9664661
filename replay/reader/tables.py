"""Any supported file as a DuckDB view `cells` of trimmed text: `c0`, `c1`, ... and `overflow`.

Cells stay text, so that no id is ever mistaken for a number.
"""

import csv
import mmap
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import msgspec

from stream_rec.events.columns import SAMPLE_ROWS, Doubt

from . import delimited, sources
from .delimited import LINE_BYTES, FindHeader, Row, Scan
from .values import quoted

MEMORY = "1GB"  # beyond which DuckDB sorts on disk
THREADS = min(os.cpu_count() or 1, 4)  # each needs its share of that memory
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Table:
    """A source's cells, in a database of its own that lasts as long as this object."""

    def __init__(
        self,
        source: sources.Source,
        names: tuple[str, ...],
        find_header: FindHeader,
        encoding: str | None,
    ) -> None:
        self._names, self._find_header, self._encoding = names, find_header, encoding
        self.header: Row | None = None
        self.sample: list[list[str]] = []
        self.encodings: set[str] = set()  # other than Unicode
        self._path = Path(tempfile.mkdtemp(prefix="stream-rec-"), "plain")
        weakref.finalize(self, shutil.rmtree, self._path.parent, ignore_errors=True)
        self.db = _connect(str(self._path.parent))
        files = sources.locate(source, names)
        if files[1:]:
            self._join(files)
        else:
            self.name = files[0].name
            with self.named_errors():
                if not (scan := self._scan(files[0])):
                    raise ValueError("is empty")
                self.header, cells, rest = scan
                self.db.execute(f"CREATE VIEW cells AS {_select(dict(enumerate(cells)), rest)}")
        with self.named_errors():
            sample = self.rows(f"SELECT * EXCLUDE overflow FROM cells LIMIT {SAMPLE_ROWS}")
            self.sample = [list(filter(None, column)) for column in zip(*sample, strict=True)]
            if not any(self.sample):
                raise ValueError("holds no rows")

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.db.execute(query).fetchall()

    def filled(self, column: int) -> list[str]:
        """A column's first cells that are not empty, however far down they are."""
        query = f"SELECT c{column} FROM cells WHERE c{column} IS NOT NULL LIMIT {SAMPLE_ROWS}"
        return self.sample[column] or [cell for (cell,) in self.rows(query)]

    def close_files(self) -> None:
        self._path.unlink()

    @contextmanager
    def named_errors(self) -> Iterator[None]:
        """Whatever is wrong with the file becomes one line that starts with its name."""
        try:
            yield
        except (duckdb.Error, csv.Error) as error:
            cause = str(error).splitlines()[0].replace(str(self._path.parent), "")
            raise ValueError(f"{self.name} cannot be read ({cause})") from None
        except Doubt as doubt:
            raise ValueError(f"{self.name} {doubt}{self._way_out(doubt)}") from None
        except ValueError as error:
            raise ValueError(f"{self.name} {error}") from None

    def _way_out(self, doubt: Doubt) -> str:
        flag = f"--columns {doubt.role}="
        if doubt.column is not None:
            cure = doubt.cure or f"pass {flag}{doubt.column + 1} if it is"
            return f"; {cure}, or pass {flag} to read the file with no {doubt.role}"
        has = (
            f" (it has {', '.join(repr(n[:40]) for n in self.header[:12])})" if self.header else ""
        )
        in_order = "or name all in order, such as --columns user,item,-,rating,timestamp"
        return f"{has}; pass {flag}NAME or {flag}NUMBER, {in_order}"

    def _join(self, files: list[sources.File]) -> None:
        """Put a series of files in one table. Columns go by name, and a file may lack some."""
        self.db.execute("CREATE TABLE cells (overflow VARCHAR)")
        seen: list[Any] = []
        for file in files:
            self.name = file.name
            with self.named_errors():
                if not (scan := self._scan(file)):
                    continue
                header, cells, rest = scan
                titles = header or range(len(cells))
                new = [title for title in titles if title not in seen]
                if (new and not set(seen) <= set(titles)) or len(set(titles)) < len(titles):
                    raise ValueError("has other columns than the files before it")
                for at in range(len(seen), len(seen := seen + new)):
                    self.db.execute(f"ALTER TABLE cells ADD c{at} VARCHAR")
                placed = dict(zip(map(seen.index, titles), cells, strict=True))
                self.db.execute(f"INSERT INTO cells BY NAME {_select(placed, rest)}")
                self.header = header and seen
        self.name = f"{files[0].name} to {files[-1].name} ({len(files):,} files)"

    def _scan(self, file: sources.File) -> Scan | None:
        sources.unpack(file, self._path)
        with self._path.open("rb") as raw:
            magic, encoding = raw.read(4), self._encoding
        if magic == b"PAR1":
            return self._parquet()
        if magic in _WORKBOOK_MAGIC:
            sheets, encoding = sources.workbook_to_csv(self._path, self._names), "utf_8"
            self.name += f" (sheet {', '.join(map(repr, sheets))})"
        self.encodings |= set(filter(None, [sources.to_utf8(self._path, encoding)]))
        delimited.blank_out_fences(self._path)
        with self._path.open(encoding="utf_8") as text:
            head = text.read(LINE_BYTES // 10) + text.readline(LINE_BYTES)
        if re.match(r'((#|//).*\n|\s)*(\[\s*)?\{\s*"', head):
            return self._json()
        if not head.strip():
            return None
        return delimited.scan(self._path, head.split("\n")[:SAMPLE_ROWS], self._find_header)

    def _parquet(self) -> Scan:
        scan = f"read_parquet({quoted(self._path)})"
        described = self.rows(f"DESCRIBE FROM {scan}")
        cells = [_as_text(f"#{at + 1}", kind) for at, (_, kind, *_) in enumerate(described)]
        return [name for name, *_ in described], cells, f"NULL::VARCHAR AS overflow FROM {scan}"

    def _json(self) -> Scan:
        self._unwrap()
        with self._path.open("rb") as file:
            start = file.read(4096).lstrip()
        one_a_line = not start.startswith((b"[", b"{\n"))
        form = "'newline_delimited', ignore_errors = true" if one_a_line else "'auto'"
        scan = f"read_json_objects({quoted(self._path)}, format = {form})"
        keys = self.rows(  # of every row: the first rating may follow a million views
            f"SELECT DISTINCT unnest(json_keys(json)) AS key FROM {scan} ORDER BY key LIMIT 1000"
        )
        pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for (key,) in keys]
        cells = [f"own_id(json ->> {quoted(pointer)})" for pointer in pointers]
        rest = f"CASE WHEN json IS NULL THEN 'is not JSON' END AS overflow FROM {scan}"
        return [key for (key,) in keys], cells, rest

    def _unwrap(self) -> None:
        """A file that is one object, such as `{"products": [...]}`, stands for its longest list."""
        rows = None
        with self._path.open("r+b") as file, suppress(ValueError, RecursionError):
            body: Any = mmap.mmap(file.fileno(), 0)
            while not rows:
                fields = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
                if self._find_header([list(fields)])[1]:  # the object is a row itself
                    break
                body = bytes(max(fields.values(), key=len))
                rows = re.match(rb"\[\s*\{", body)
        if rows:
            self._path.write_bytes(body)


def _select(cells: dict[int, str], rest: str) -> str:
    named = [f"nullif(trimmed({cell}), '') AS c{at}" for at, cell in cells.items()]
    return f"SELECT {', '.join([*named, rest])}"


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
