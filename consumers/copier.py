"""Copying the rows that have changed since the last checkpoint, for another thread to store.

A checkpoint must show one moment, but copying it in one go would hold up the events. So the rows
are copied a slice at a time, while learning goes on. The next pass copies those that have changed
meanwhile. Only the last pass, which is short, has no learning in between.
"""

import copy
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

import numpy as np

from stream_rec.events.checks import Id
from stream_rec.state.tables import Packed
from stream_rec.storage.kafka.producer import ITEM_SHARD, home
from stream_rec.storage.redis import items, users
from stream_rec.storage.redis.checkpoints import DELETED, Checkpoint, Position, Rows
from stream_rec.storage.redis.meta import Meta
from stream_rec.storage.redis.users import STORED, StoredUser

from .shard import Shard

SLICE = 200  # rows
EARLY_PASSES = 4  # at most

Pass = defaultdict[int, list[Rows]]  # by partition: slices, which are encoded as they are read


class Copier:
    def __init__(self, shard: Shard, meta: Meta) -> None:
        self._shard, self._state, self._meta = shard, shard.state, meta
        self._passes: list[Pass] = []
        self._slices: Iterator[None] = iter(())  # copies the rest of the latest pass
        self._item_rows: defaultdict[str, list[np.ndarray]] = defaultdict(list)  # by table

    @property
    def has_begun(self) -> bool:
        return bool(self._passes)

    def copy_for(self, seconds: float) -> bool:
        """True once it is time to `finish`.

        Each further pass may take twice as long at a time, in case rows change faster than this.
        """
        deadline = time.monotonic() + seconds * 2 ** max(len(self._passes) - 1, 0)

        def completes_pass() -> bool:
            return all(time.monotonic() < deadline for _ in self._slices)

        if not completes_pass():
            return False
        if len(self._passes) == EARLY_PASSES:
            return True
        self._slices = self._copy_pass()
        return completes_pass()

    def finish(self, checkpoints: dict[int, Checkpoint]) -> dict[int, tuple[Rows, Position]]:
        """For each partition, its changed rows as they are now, and the position they reflect."""
        for _ in chain(self._slices, self._copy_pass()):
            pass
        shard, last = self._shard, self._passes[-1]
        erased, shard.erased = set(map(str, shard.erased)), []
        for user in erased - self._state.users.rows.keys():
            last[home(user, self._meta.shards)].append([(users.field(STORED, user), DELETED)])
        positions = copy.deepcopy(shard.positions)
        if keeper := positions.get(ITEM_SHARD):
            version = checkpoints[ITEM_SHARD].version + 1
            last[ITEM_SHARD].append(items.change_log(self._item_rows, version))
            keeper.applied, keeper.next_step = dict(shard.applied), shard.exchange.offset
            keeper.user_rows, keeper.remover = self._state.users.count, shard.remover
            keeper.unlisted_kinds = shard.engine.unlisted_kinds()
        return {p: (_latest(self._passes, p), position) for p, position in positions.items()}

    def _copy_pass(self) -> Iterator[None]:
        """Yields after each slice."""
        state, copied = self._state, Pass(list)
        self._passes.append(copied)
        changed = np.unique(np.concatenate(list(map(state.take_changes, self._meta.user_tables))))
        for rows in _slices(changed):
            for partition, ids in self._by_partition(rows).items():
                copied[partition].append(self._copy_users(ids, partition))
            yield
        for name in items.stored_tables(state) if ITEM_SHARD in self._shard.positions else ():
            self._item_rows[name].append(changed := state.take_changes(name))
            for rows in _slices(changed):
                packed = state.tables[name].dump(rows)
                copied[ITEM_SHARD].append(items.as_fields(name, rows, packed))
                yield

    def _by_partition(self, rows: np.ndarray) -> dict[int, dict[int, Id]]:
        ids: defaultdict[int, dict[int, Id]] = defaultdict(dict)
        for row in rows.tolist():
            if (user := self._state.users.values[row]) is not None:
                ids[home(user, self._meta.shards)][row] = user
        return ids

    def _copy_users(self, ids: dict[int, Id], partition: int) -> Rows:
        state, rows = self._state, np.fromiter(ids, int)
        copies = [state.tables[name].dump(rows) for name in self._meta.user_tables]
        return _encoded(ids, copies, self._shard.positions[partition].offset, state.items.count)


def _slices(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[at : at + SLICE] for at in range(0, len(rows), SLICE))


def _encoded(ids: dict[int, Id], copies: list[Packed], offset: int, item_rows: int) -> Rows:
    for (row, user), *tables in zip(ids.items(), *(each.split() for each in copies), strict=True):
        yield users.field(STORED, user), users.encode(StoredUser(row, offset, tables, item_rows))


def _latest(passes: list[Pass], partition: int) -> Rows:
    """Each field once. The first pass is the long one, so it is not held in a dictionary."""
    first, *later = (chain.from_iterable(each[partition]) for each in passes)
    newer = dict(chain(*later))
    yield from (row for row in first if row[0] not in newer)
    yield from newer.items()
