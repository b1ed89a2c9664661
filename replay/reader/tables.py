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

from stream_rec.events.columns import SAMPLE_ROWS

from . import delimited, sources
from .delimited import LINE_BYTES, FindHeader, Row, Scan
from .values import MACROS, Problem, first_problem, quoted

MEMORY = "1GB"  # beyond which DuckDB sorts on disk
THREADS = min(os.cpu_count() or 1, 4)  # each needs its share of that memory
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class SourceTable:
    """A source's cells, in a database of its own that lasts as long as this object."""

    def __init__(
        self, source: sources.Source, names: sources.Names, find: FindHeader, encoding: str | None
    ) -> None:
        self._names, self._find_header, self._encoding = names, find, encoding
        self.header: Row | None = None
        self._titles: list[tuple[str, int]] = []  # each name, and how often it came before
        self.notes: list[str] = []  # what was understood
        self._folder = tempfile.mkdtemp(prefix="stream-rec-")
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        room = {"temp_directory": self._folder, "memory_limit": MEMORY, "threads": THREADS}
        self.db = duckdb.connect(config={**offline, **room})  # type: ignore[dict-item]
        self.db.execute(f"SET TimeZone = 'UTC'; SET enable_progress_bar = false; {MACROS}")
        selects, files = [], sources.locate(source, names)
        if not files:
            raise ValueError(
                f"{source} holds no file named {' or '.join(names)}, and no one series of files; "
                "pass the file itself, or a pattern in quotes such as 'logs/*.csv'"
            )
        with self.named_errors():
            for at, file in enumerate(files):
                self.name = file.name
                if scan := self._scan(file, Path(self._folder, f"plain{at}")):
                    selects.append(self._select(*scan))
            if files[1:]:
                self.name = f"{files[0].name} to {files[-1].name} ({len(files):,} files)"
            if not selects:
                raise ValueError("is empty")
            self.db.execute(f"CREATE VIEW cells AS {' UNION ALL BY NAME '.join(selects)}")
            sample = self.rows(f"SELECT * EXCLUDE overflow FROM cells LIMIT {SAMPLE_ROWS}")
            self.sample = [list(filter(None, column)) for column in zip(*sample, strict=True)]
            if not any(self.sample):
                raise ValueError("holds no rows")

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.db.execute(query).fetchall()

    def column(self, query: str) -> list[str]:
        return [cell for (cell,) in self.rows(query)]

    def note(self, label: str, fact: str) -> None:
        if fact and (line := f"{label:<8} {fact}") not in self.notes:
            self.notes.append(line)

    def refuse(self, *problems: Problem) -> None:
        """Refuse more rows of the table `parsed`."""
        self.db.execute(f"""
            UPDATE parsed SET problem = {first_problem(problems)},
                shown = coalesce(shown, left(concat_ws(', ', "user", item, rating, spelled), 60))
            WHERE problem IS NULL AND {first_problem(problems)} IS NOT NULL""")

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
        except ValueError as error:
            raise ValueError(f"{self.name} {error}") from None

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
        self.note("text", sources.to_utf8(path, encoding))
        with path.open(encoding="utf_8") as text:
            head = text.read(LINE_BYTES // 10) + text.readline(LINE_BYTES)
        if comments := re.match(r'((#|//).*\n|\s)*(?=(\[\s*)?\{\s*")', head):
            with path.open("r+b") as raw:
                raw.write(b" " * len(comments[0].encode()))
            return self._json(path, head[comments.end() :])
        lines = [line.strip(" ") for line in head.split("\n") if line.strip()][:SAMPLE_ROWS]
        return delimited.scan(self.db, path, lines, self._find_header) if lines else None

    def _parquet(self, path: Path) -> Scan:
        scan = f"read_parquet({quoted(path)})"
        described = self.rows(f"DESCRIBE FROM {scan}")
        cells = [_as_text(f"#{at + 1}", kind) for at, (_, kind, *_) in enumerate(described)]
        return [name for name, *_ in described], cells, f"NULL::VARCHAR AS overflow FROM {scan}"

    def _json(self, path: Path, head: str) -> Scan:
        one_a_line = not (self._unwrap(path) or head.startswith(("[", "{\n")))
        form = "'newline_delimited', ignore_errors = true" if one_a_line else "'auto'"
        scan = f"read_json_objects({quoted(path)}, format = {form})"
        keys = self.column(  # of every row: the first rating may follow a million views
            f"SELECT DISTINCT unnest(json_keys(json)) AS key FROM {scan} ORDER BY key LIMIT 1000"
        )
        if not keys:
            raise ValueError("is not valid JSON: write one object a line, or an array of them")
        pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key in keys]
        cells = [f"own_id(json ->> {quoted(pointer)})" for pointer in pointers]
        rest = f"CASE WHEN json IS NULL THEN 'is not JSON' END AS overflow FROM {scan}"
        return keys, cells, rest

    def _unwrap(self, path: Path) -> bool:
        """A file that is one object, such as `{"products": [...]}`, stands for its longest list."""
        with path.open("r+b") as file, suppress(ValueError, RecursionError):
            fields = _FIELDS.decode(mmap.mmap(file.fileno(), 0))
            while not self._find_header([list(fields)])[1]:  # or the object is a row itself
                body = bytes(max(fields.values(), key=len))
                if re.match(rb"\[\s*\{", body):
                    return bool(path.write_bytes(body))
                fields = _FIELDS.decode(body)
        return False


def _as_text(column: str, kind: str) -> str:
    if kind.endswith("[]"):
        return f"to_json({column})::VARCHAR"
    if kind in ("FLOAT", "DOUBLE"):  # pandas turns integers into floats once one is missing
        return rf"nullif(regexp_replace({column}::VARCHAR, '\.0$', ''), 'nan')"
    return f"decode({column})" if kind == "BLOB" else f"{column}::VARCHAR"
