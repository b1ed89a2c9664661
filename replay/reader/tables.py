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
        self._titles: list[tuple[str, int]] = []  # each name, and how often it came before
        self.encodings: set[str] = set()  # other than Unicode
        self._folder = tempfile.mkdtemp(prefix="stream-rec-")
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self.db = _connect(self._folder)
        selects, files = [], sources.locate(source, names)
        for at, file in enumerate(files):
            self.name = file.name
            with self.named_errors():
                if scan := self._scan(file, Path(self._folder, f"plain{at}")):
                    selects.append(self._select(*scan))
        if files[1:]:
            self.name = f"{files[0].name} to {files[-1].name} ({len(files):,} files)"
        with self.named_errors():
            if not selects:
                raise ValueError("is empty")
            self.db.execute(f"CREATE VIEW cells AS {' UNION ALL BY NAME '.join(selects)}")
            cells = ", ".join(f"c{at}" for at in range(len(self._titles)))
            sample = self.rows(f"SELECT {cells} FROM cells LIMIT {SAMPLE_ROWS}")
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
        for path in Path(self._folder).glob("plain*"):
            path.unlink()

    @contextmanager
    def named_errors(self) -> Iterator[None]:
        """Whatever is wrong with the file becomes one line that starts with its name."""
        try:
            yield
        except (duckdb.Error, csv.Error) as error:
            cause = re.sub(r""" (in file )?["']\S*plain\d+\S*""", "", str(error).splitlines()[0])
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

    def _select(self, header: Row | None, cells: list[str], rest: str) -> str:
        """In a series of files, columns go by their names, and a file may lack some."""
        names = header or [""] * len(cells)
        titles = [(name, names[:at].count(name)) for at, name in enumerate(names)]
        if not (set(titles) <= set(self._titles) or set(titles) >= set(self._titles)):
            raise ValueError("has other columns than the files before it")
        self._titles += [title for title in titles if title not in self._titles]
        self.header = header and [name for name, _ in self._titles]
        places = zip(cells, map(self._titles.index, titles), strict=True)
        named = [f"nullif(trimmed({cell}), '') AS c{at}" for cell, at in places]
        return f"(SELECT {', '.join([*named, rest])})"

    def _scan(self, file: sources.File, path: Path) -> Scan | None:
        sources.unpack(file, path)
        with path.open("rb") as raw:
            magic, encoding = raw.read(4), self._encoding
        if magic == b"PAR1":
            return self._parquet(path)
        if magic in _WORKBOOK_MAGIC:
            sheets, encoding = sources.workbook_to_csv(path, self._names), "utf_8"
            self.name += f" (sheet {', '.join(map(repr, sheets))})"
        self.encodings |= set(filter(None, [sources.to_utf8(path, encoding)]))
        with path.open(encoding="utf_8") as text:
            head = text.read(LINE_BYTES // 10) + text.readline(LINE_BYTES)
        if comments := re.match(r'((#|//).*\n|\s)*(?=(\[\s*)?\{\s*")', head):
            with path.open("r+b") as raw:
                raw.write(b" " * len(comments[0].encode()))
            return self._json(path)
        lines = head.split("\n")[:SAMPLE_ROWS]
        return delimited.scan(self.db, path, lines, self._find_header) if head.strip() else None

    def _parquet(self, path: Path) -> Scan:
        scan = f"read_parquet({quoted(path)})"
        described = self.rows(f"DESCRIBE FROM {scan}")
        cells = [_as_text(f"#{at + 1}", kind) for at, (_, kind, *_) in enumerate(described)]
        return [name for name, *_ in described], cells, f"NULL::VARCHAR AS overflow FROM {scan}"

    def _json(self, path: Path) -> Scan:
        self._unwrap(path)
        with path.open("rb") as file:
            start = file.read(4096).lstrip()
        one_a_line = not start.startswith((b"[", b"{\n"))
        form = "'newline_delimited', ignore_errors = true" if one_a_line else "'auto'"
        scan = f"read_json_objects({quoted(path)}, format = {form})"
        keys = self.rows(  # of every row: the first rating may follow a million views
            f"SELECT DISTINCT unnest(json_keys(json)) AS key FROM {scan} ORDER BY key LIMIT 1000"
        )
        if not keys:
            raise ValueError("is not valid JSON: write one object a line, or an array of them")
        pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for (key,) in keys]
        cells = [f"own_id(json ->> {quoted(pointer)})" for pointer in pointers]
        rest = f"CASE WHEN json IS NULL THEN 'is not JSON' END AS overflow FROM {scan}"
        return [key for (key,) in keys], cells, rest

    def _unwrap(self, path: Path) -> None:
        """A file that is one object, such as `{"products": [...]}`, stands for its longest list."""
        rows = None
        with path.open("r+b") as file, suppress(ValueError, RecursionError):
            body: Any = mmap.mmap(file.fileno(), 0)
            while not rows:
                fields = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
                if self._find_header([list(fields)])[1]:  # the object is a row itself
                    break
                body = bytes(max(fields.values(), key=len))
                rows = re.match(rb"\[\s*\{", body)
        if rows:
            path.write_bytes(body)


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
