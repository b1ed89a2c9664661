"""Showing replicas what has been learned since the last checkpoint, within the same round.

The item updates go into the feed, and each user who has acted gets a live row beside their stored
one. Once a checkpoint holds both, they are deleted.
"""

import time
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import chain

import numpy as np

from stream_rec.models import updates
from stream_rec.state.vocabulary import UNKNOWN
from stream_rec.storage.kafka.producer import ITEM_SHARD, home
from stream_rec.storage.redis import feed, users
from stream_rec.storage.redis.checkpoints import DELETED, Checkpoint, Step, items_field, pieces
from stream_rec.storage.redis.meta import Meta
from stream_rec.storage.redis.users import LIVE, LiveUser

from .shard import Changes, Shard

LONG_HISTORY = 2 * 1024  # bytes, from which on only the new events are written
FEED_SECONDS = 5.0  # for which entries outlive their checkpoint, for replicas that lag

Tail = list[bytes] | None  # a user's events since a checkpoint; None if their whole row is written


class LiveRows:
    def __init__(self, shard: Shard, meta: Meta, checkpoints: dict[int, Checkpoint]) -> None:
        self._shard, self._state = shard, shard.state
        self._meta, self._checkpoints = meta, checkpoints
        self._tails: dict[str, Tail] = {}  # since the latest checkpoint began
        self._saving: dict[str, Tail] = {}  # that checkpoint's, until it is stored
        self._saved_feed = b""
        self._trims: deque[tuple[float, int]] = deque()
        if keeper := shard.positions.get(ITEM_SHARD):  # the last owner may have left these
            self._trims.append((0, feed.number(keeper.feed) + 1))
        self._written: object = None
        self._stored_generation = self._saving_generation = 0  # of the items' rows
        #: Of the feed's entries that no checkpoint holds yet.
        self.feed_bytes = 0

    def write(self, changes: Changes) -> None:
        """Items go first, so that a replica which finds a user's row also finds its items."""
        offsets, applied = progress = self._shard.progress()
        if progress == self._written and not (changes.users or changes.updates):
            return
        rows = self._user_rows(changes)
        for partition, checkpoint in sorted(self._checkpoints.items()):
            steps: list[Step] = []
            marks = {"marked": offsets[partition]}
            if partition == ITEM_SHARD:
                steps += self._feed_steps(changes, checkpoint.owner)
                marks |= {items_field("marked", source): at for source, at in applied.items()}
            steps += (("live", *piece) for piece in pieces(rows[partition]))
            checkpoint.publish(steps, marks)
        self._written = progress

    def checkpoint_began(self) -> None:
        self._saving, self._tails, self.feed_bytes = self._tails, {}, 0
        self._saving_generation = self._shard.engine.turnover.generation
        if keeper := self._shard.positions.get(ITEM_SHARD):
            self._saved_feed = keeper.feed

    def checkpoint_stored(self) -> None:
        stale = defaultdict(list)
        for user in self._saving.keys() - self._tails.keys():
            stale[home(user, self._meta.shards)].append((users.field(LIVE, user), DELETED))
        for partition, rows in stale.items():
            self._checkpoints[partition].publish((("live", *piece) for piece in pieces(rows)), {})
        self._saving, self._stored_generation = {}, self._saving_generation
        if self._saved_feed:
            self._trims.append((time.monotonic() + FEED_SECONDS, feed.number(self._saved_feed) + 1))

    def trim_feed(self) -> None:
        while self._trims and self._trims[0][0] <= time.monotonic():
            self._checkpoints[ITEM_SHARD].publish([("trim", self._trims.popleft()[1])], {})

    def _feed_steps(self, changes: Changes, author: str) -> list[Step]:
        keeper, packed = self._shard.positions[ITEM_SHARD], list(map(updates.pack, changes.updates))
        steps, keeper.feed = feed.appending(keeper.feed, author, packed)
        self.feed_bytes += sum(map(len, packed))
        return steps

    def _user_rows(self, changes: Changes) -> dict[int, list[tuple[bytes, bytes]]]:
        acted = list(dict.fromkeys(map(str, chain(changes.users, changes.erased))))
        found = dict(zip(acted, map(self._state.users.find, acted), strict=True))
        present = {user: row for user, row in found.items() if row != UNKNOWN}
        live = dict.fromkeys(acted, LiveUser([])) | self._present_users(present, changes)
        self._tails |= dict.fromkeys(found.keys() - present.keys())
        rows = defaultdict(list)
        for user, row in live.items():
            rows[home(user, self._meta.shards)].append((users.field(LIVE, user), users.encode(row)))
        return rows

    def _present_users(self, present: dict[str, int], changes: Changes) -> dict[str, LiveUser]:
        rows = np.fromiter(present.values(), np.int64, len(present))
        history, item_rows = self._shard.engine.history, self._state.items.count
        is_new = self._state.users.dirty[rows]  # since the checkpoint, so it holds no base
        brief = (history.sizes(rows) >= LONG_HISTORY) & ~is_new
        is_swept = self._stored_generation != self._shard.engine.turnover.generation
        brief &= bool(changes.events) and not is_swept
        events = _events_of(rows[brief], changes.events)
        for at, user in enumerate(present):
            if brief[at]:
                brief[at] = self._extend_tail(user, next(events))
            else:
                self._tails[user] = None
        columns = [self._column(name, rows, brief) for name in self._meta.user_tables]
        return {
            user: LiveUser([*tables], item_rows, self._tail(user) if is_brief else b"")
            for user, is_brief, *tables in zip(present, brief.tolist(), *columns, strict=True)
        }

    def _extend_tail(self, user: str, events: bytes) -> bool:
        """False if the stored row is no base for the events, as after an erasure."""
        tail = self._tails.setdefault(user, [])
        if tail is not None:
            tail.append(events)
        return tail is not None and self._saving.get(user, ()) is not None

    def _tail(self, user: str) -> bytes:
        return b"".join([*(self._saving.get(user) or ()), *(self._tails[user] or ())])

    def _column(self, name: str, rows: np.ndarray, brief: np.ndarray) -> list[bytes | None]:
        table = self._state.tables[name]
        if not (name.startswith("history.") and brief.any()):
            return [*table.dump(rows).split()]
        whole = table.dump(rows[~brief]).split()
        return [None if is_brief else next(whole) for is_brief in brief.tolist()]


def _events_of(rows: np.ndarray, batches: list[np.ndarray]) -> Iterator[bytes]:
    """The events of each of these users in turn, in the order in which they were learned."""
    events = np.concatenate(batches)
    events = events[events["user"].argsort(stable=True)]
    bounds = (events["user"].searchsorted(rows, side).tolist() for side in ("left", "right"))
    for start, end in zip(*bounds, strict=True):
        yield events[start:end].tobytes()
