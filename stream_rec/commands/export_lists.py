"""Many users' lists, computed on every core and written to a file in the users' order."""

import csv
import glob
import io
import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from stream_rec.events import checks, names
from stream_rec.events.checks import Id, InvalidField
from stream_rec.progress import Progress

UserList = tuple[str, list[dict[str, Any]]]  # a user's id, and their entries
Encoder = Callable[[list[UserList]], bytes]

CHUNK = 500  # users that a worker takes at a time
COLUMNS = {
    "user": "VARCHAR",
    "rank": "INTEGER",
    "item": "VARCHAR",
    "score": "DOUBLE",
    "title": "VARCHAR",
}
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def read_users(path: Path) -> Iterator[Id]:
    """An id a line, or the users' column of a CSV file."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        try:
            lines = (line.rstrip("\r\n") for line in file)
            for line, text in enumerate(_column(file) if _suffix(path) == ".csv" else lines, 1):
                if text:
                    yield checks.check_id(f"the user on line {line}", text)
        except (ValueError, csv.Error) as error:
            raise ValueError(f"cannot read users from {path}: {error}") from None


def in_parallel(work: Callable[[list[Id]], bytes], users: Iterable[Id]) -> Iterator[bytes]:
    """Each chunk's result in order. Only a few chunks are in memory at a time."""
    remaining = iter(users)
    chunks = iter(lambda: list(islice(remaining, CHUNK)), [])
    yield from map(work, islice(chunks, 1))  # here, so that forked workers start with the model
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with ProcessPoolExecutor(cores) as workers:
        running: deque[Future[bytes]] = deque()
        for chunk in chunks:
            running.append(workers.submit(work, chunk))
            if len(running) > 2 * (cores or 1):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def encoder_for(out: Path) -> Encoder:
    encoders = {".csv": _csv, ".jsonl": _lines, ".ndjson": _lines, ".parquet": _rows_as_lines}
    if _suffix(out) not in encoders:
        raise InvalidField("--out", out.name, f"must end in one of {', '.join(encoders)}")
    return encoders[_suffix(out)]


def write(
    out: Path, work: Callable[[list[Id]], bytes], users: Iterable[Id], advance: Progress
) -> int:
    """Write the file whole or not at all. Returns the number of users."""
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".lists.") as folder:
        draft = Path(folder, "lists")
        with _counted(users, folder) as (total, again), draft.open("wb") as file:
            if _suffix(out) == ".csv":
                file.write(",".join(COLUMNS).encode() + b"\r\n")
            for done, part in enumerate(in_parallel(work, again), 1):
                file.write(part)
                advance(min(done * CHUNK, total), total)
        (_as_parquet(draft) if _suffix(out) == ".parquet" else draft).replace(out)
    return total


@contextmanager
def _counted(users: Iterable[Id], folder: str) -> Iterator[tuple[int, Iterator[Id]]]:
    """The ids wait on disk, so that the bar has a total and a bad id stops the job at once."""
    with tempfile.TemporaryFile(dir=folder) as file:
        total = sum(1 for user in users if file.write(msgspec.json.encode(user) + b"\n"))
        file.seek(0)
        yield total, map(msgspec.json.decode, file)


def _column(file: Iterable[str]) -> Iterator[str]:
    rows = csv.reader(file)
    first = next(rows, [])
    keys = list(map(names.key, first))
    name = names.best(names.INTERACTIONS["user"], keys)
    if not name and len(first) > 1:
        raise InvalidField("the header", first, "must name the column user")
    at = keys.index(name) if name else 0
    yield "" if name else "".join(first)
    yield from ("".join(row[at : at + 1]) for row in rows)


def _rows(lists: list[UserList]) -> Iterator[tuple[Any, ...]]:
    for user, entries in lists:
        for rank, entry in enumerate(entries, 1):
            yield user, rank, entry["item"], entry["score"], entry["title"]


def _csv(lists: list[UserList]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(
        (_inert(user), rank, _inert(item), f"{score:.7g}", title and _inert(title))
        for user, rank, item, score, title in _rows(lists)
    )
    return text.getvalue().encode()


def _inert(text: str) -> str:
    """A spreadsheet would run text that starts like a formula. A negative id is only a number."""
    is_formula = text.lstrip(" ").startswith(FORMULA_STARTS)
    return "'" + text if is_formula and not text.removeprefix("-").isdigit() else text


def _lines(lists: list[UserList]) -> bytes:
    return _encode_lines([{"user": user, "items": entries} for user, entries in lists])


def _rows_as_lines(lists: list[UserList]) -> bytes:
    return _encode_lines([dict(zip(COLUMNS, row, strict=True)) for row in _rows(lists)])


_encode_lines = msgspec.json.Encoder().encode_lines


def _as_parquet(lines: Path) -> Path:
    import duckdb

    target = lines.with_suffix(".parquet")
    with duckdb.connect(config={"threads": 1}) as database:
        rows = database.read_json(
            glob.escape(str(lines)), columns=COLUMNS, format="newline_delimited"
        )
        rows.write_parquet(str(target))
    return target


def _suffix(path: Path) -> str:
    return path.suffix.lower()
