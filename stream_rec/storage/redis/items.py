"""The items' tables in Redis: a field for each row of each table that is not a user's.

A reader may have no right to write, so it cannot hold up the learner. In its place each checkpoint
lists the fields that it changed, and the reader fetches those again until it has one version whole.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import chain

import msgspec
import numpy as np

from stream_rec.state.state import State
from stream_rec.state.tables import Packed
from stream_rec.storage.redis.checkpoints import (
    DELETED,
    PIECE_ROWS,
    Checkpoint,
    Fenced,
    Head,
    Page,
    Rows,
    scan,
)
from stream_rec.storage.redis.connection import Store
from stream_rec.storage.redis.users import LIVE, STORED

LOGGED = 64  # versions whose changes are listed
CHANGES = b"changes"


def stored_tables(state: State) -> list[str]:
    """The fitted ones come from the trainer."""
    return [n for n, table in state.tables.items() if table.owner != "user" and not table.fitted]


def as_fields(table: str, numbers: np.ndarray, packed: Packed) -> Rows:
    """An empty row is stored as none at all, and is restored as it began: empty."""
    yield from zip(_fields(table, numbers), packed.split(), strict=True)


def change_log(changed: Mapping[str, list[np.ndarray]], version: int) -> Rows:
    """The field that lists a version's changed rows, which are given by table."""
    listed = {
        table: np.unique(np.concatenate(numbers)).astype(np.int32).tobytes()
        for table, numbers in changed.items()
    }
    yield _changes_field(version), msgspec.msgpack.encode(listed)


def restore(store: Store, checkpoint: Checkpoint, state: State, skip: Collection[str] = ()) -> Head:
    """Load the latest version, but for the tables to `skip`, and return its head."""
    head = checkpoint.head()
    read = head.version - head.unfolded
    for page in scan(store, checkpoint.keys.items):
        restore_page(state, page, skip)
    while (head := checkpoint.head()).version != read:
        if not 0 < head.version - read < LOGGED:
            raise Fenced("the items changed too much while they were being read")
        versions = list(map(_changes_field, range(read + 1, head.version + 1)))
        logs = _committed(store, checkpoint, versions, head.version).values()
        fields = list(set(chain.from_iterable(map(_listed_fields, logs))))
        for at in range(0, len(fields), PIECE_ROWS):
            some = _committed(store, checkpoint, fields[at : at + PIECE_ROWS], head.version)
            restore_page(state, some, skip)
        read = head.version
    return head


def by_table(page: Page) -> dict[str, dict[int, bytes]]:
    tables: defaultdict[bytes, dict[int, bytes]] = defaultdict(dict)
    for field, value in page.items():
        if not field.startswith((STORED, LIVE)):
            name, _, row = field.rpartition(b":")
            tables[name][int(row)] = value
    return {name.decode(): rows for name, rows in tables.items() if name != CHANGES}


def _committed(store: Store, checkpoint: Checkpoint, fields: list[bytes], version: int) -> Page:
    """Staged values count only if the head, read after them, shows them as committed."""
    keys = checkpoint.keys
    staged, marks, folded = store.batch(
        [
            ("HMGET", keys.staged, *fields),
            ("HMGET", keys.head, "version", "unfolded"),
            ("HMGET", keys.items, *fields),
        ]
    )
    if marks[1] and int(marks[0]) >= version:
        folded = [old if new is None else new for new, old in zip(staged, folded, strict=True)]
    return {field: value or DELETED for field, value in zip(fields, folded, strict=True)}


def restore_page(state: State, page: Page, skip: Collection[str] = ()) -> None:
    for name, rows in by_table(page).items():
        if name not in skip:
            state.restore(name, np.array(list(rows)), Packed.join(list(rows.values())))


def _listed_fields(log: bytes) -> Iterator[bytes]:
    if not log:
        raise Fenced("the state was replaced while it was being read")
    for name, rows in msgspec.msgpack.decode(log).items():
        yield from _fields(name, np.frombuffer(rows, np.int32))


def _fields(table: str, rows: np.ndarray) -> Iterator[bytes]:
    return map((table.encode().replace(b"%", b"%%") + b":%d").__mod__, rows.tolist())


def _changes_field(version: int) -> bytes:
    return b"%b:%d" % (CHANGES, version % LOGGED)
