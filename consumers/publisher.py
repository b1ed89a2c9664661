"""Which lists are written when.

1. Seen sets, erasures and the catalogue are brought up to date in every round.
2. Lists that are owed come next, a few in each round. Tokens wait for these.
3. Spare time goes to the other lists in turn, for as long as the models have moved.

The queues hold a user as their row, and an item as the complement of its row.
"""

import time
from collections import OrderedDict, deque
from collections.abc import Iterable
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from stream_rec.events.checks import Id
from stream_rec.state.tables import extended
from stream_rec.state.vocabulary import UNKNOWN
from stream_rec.storage.kafka.broker import Offsets
from stream_rec.storage.kafka.producer import ITEM_SHARD, home
from stream_rec.storage.redis import lists
from stream_rec.storage.redis.checkpoints import USER, Checkpoint, Fenced, items_field, user_field
from stream_rec.storage.redis.connection import Store

from .lists import Lists
from .shard import Changes, Shard

ROUND = 48  # lists in a round
ROUND_BEHIND = 8  # under a backlog, where learning goes first
ROUND_SPARE = 4
ACTIVE = 1_000  # of the users who acted last, so many may jump the queue
SPARE_SHARE = 0.25  # of the time, at most
REFRESHES = 4  # lists that each event earns for spare time
YOUNG = 20  # users; until so many have met an item, each changes its neighbours a lot
GROWTH = 1.25  # an older item is owed a list when its count has grown by this factor
TREND_SECONDS = 1.0  # by which trending may lag when there is no spare time
ITEM = b"item:"


class Mark(NamedTuple):
    """How far learning had come in a round."""

    round: int
    users: Offsets
    items: Offsets


class Publisher:
    def __init__(
        self, shard: Shard, store: Store, checkpoints: dict[int, Checkpoint], shards: int
    ) -> None:
        self._shard, self._store, self._checkpoints = shard, store, checkpoints
        self._shards, self._state, self._lists = shards, shard.state, Lists(shard.model, store)
        self._keeps_items = ITEM_SHARD in checkpoints
        self._owed: OrderedDict[int, int] = OrderedDict()  # with the round since which
        self._active: deque[int] = deque(maxlen=ACTIVE)
        self._soon: OrderedDict[int, None] = OrderedDict()
        self._marks: deque[Mark] = deque()
        self._counts = self._met_by().copy()  # of each item, when it was last owed a list
        self._refreshes, self._cursor, self._spare_from = 0, 0, 0.0
        self._met: set[int] = set()  # items whose trends are to be written
        self._charted_at = 0.0
        self._doubted: set[int] = set()  # users whose seen sets may be wrong, whatever their size
        self._doubts_charts = False
        self._reported: object = None
        self.round = 0
        self.finished_round = 0  # the lists reflect this round and all before

    @property
    def owes(self) -> bool:
        return bool(self._owed)

    @property
    def has_news(self) -> bool:
        changes, learned = self._shard.changes, self._shard.progress()
        return bool(self._owed or changes.described or changes.erased or learned != self._reported)

    def seconds_to_spare_work(self) -> float:
        has_work = self._soon or self._refreshes
        return max(self._spare_from - time.monotonic(), 0) if has_work else float("inf")

    def owe(self, users: Iterable[int] = (), items: Iterable[int] = ()) -> None:
        for entry in chain(users, (~item for item in items if self._keeps_items)):
            self._owed.setdefault(entry, self.round + 1)

    def refresh(self, count: float = float("inf")) -> None:
        """Allow spare time for so many more lists, up to one for every user and item."""
        self._refreshes = int(min(self._refreshes + count, len(self._everyone())))

    def publish(self, behind: bool = False) -> None:
        changes, self._shard.changes = self._shard.changes, Changes()
        events = np.concatenate(changes.events) if changes.events else None
        touched = [] if events is None else list(dict.fromkeys(events["user"].tolist()))
        self.owe(touched)
        self._active.extend(touched)
        self._owe_items(changes)
        if changes.described and self._keeps_items:
            self._publish_catalogue(changes.described)
        self.round += 1
        due = self._take_owed(ROUND_BEHIND if behind else ROUND)
        if changes.erased or events is not None:
            erasures = (lists.erase(self._store.keys, user) for user in changes.erased)
            marks = () if events is None else self._lists.marks(events, set(due))
            self._store.batch(chain(*erasures, marks))
        self._write(due, charts=any(entry < 0 for entry in due))
        self._report([*touched, *due, *(~item for item in changes.described)], changes.erased)

    def use_spare_time(self) -> None:
        if self._owed or self.seconds_to_spare_work():
            return
        start, everyone = time.monotonic(), self._everyone()
        due = list(islice(self._soon, ROUND_SPARE))
        turn = min(ROUND_SPARE - len(due), self._refreshes)
        due += (everyone[(self._cursor + at) % len(everyone)] for at in range(turn))
        self._cursor, self._refreshes = self._cursor + turn, self._refreshes - turn
        self._write(due, charts=not self._refreshes)
        self._report(due)
        self._spare_from = start + (time.monotonic() - start) / SPARE_SHARE

    def publish_charts(self) -> None:
        if self._met:
            self._lists.publish_trends(self._listed(list(self._met)))
            self._met, self._charted_at = set(), time.monotonic()

    def check_in(self, leaving: bool = False) -> None:
        """Raise `Fenced` if replaced."""
        for checkpoint in self._checkpoints.values():
            checkpoint.report({}, leaving)

    def take_redo(self) -> None:
        """Take over what a learner before us has spoiled."""
        for checkpoint in self._checkpoints.values():
            names = checkpoint.take_redo()
            self.redo(_named(names, USER), _named(names, ITEM))

    def redo(self, users: Iterable[Id], items: Iterable[Id]) -> None:
        """Publish these again, whatever Redis has of them."""
        for user in users:
            if (row := self._state.users.find(user)) == UNKNOWN:
                self._shard.changes.erased.append(user)
            else:
                self.owe([row])
                self._doubted.add(row)
        if rows := set(map(self._state.items.find, items)) - {UNKNOWN}:
            self._shard.changes.described += rows
            self._doubts_charts = True

    def _owe_items(self, changes: Changes) -> None:
        self.owe(items=changes.described)
        if changes.described:
            self.refresh()
        if not changes.items:
            return
        met, near = np.concatenate(changes.items), np.concatenate(changes.neighbours).ravel()
        self.refresh(REFRESHES * len(met))
        if not self._keeps_items:
            return
        counts = self._met_by()
        if len(self._counts) < len(counts):
            self._counts = extended(self._counts, len(counts))
        met, near = np.unique(met), np.unique(near[near >= 0])
        changed = (counts[met] <= YOUNG) | (counts[met] > GROWTH * self._counts[met])
        self.owe(items=np.concatenate([met[changed], near[counts[near] <= YOUNG]]).tolist())
        self._counts[met[changed]] = counts[met[changed]]
        self._soon.update(dict.fromkeys((~met[~changed]).tolist()))
        self._met.update(met.tolist())

    def _take_owed(self, most: int) -> list[int]:
        """Half for the users who acted last, however long the queue; then the oldest, which hold
        up tokens."""
        due: list[int] = []
        while self._active and len(due) < most // 2:
            if self._owed.pop(user := self._active.pop(), None) is not None:
                due.append(user)
        oldest = range(min(most - len(due), len(self._owed)))
        return due + [self._owed.popitem(last=False)[0] for _ in oldest]

    def _publish_catalogue(self, items: list[int]) -> None:
        for item in self._lists.publish_listings(items := self._listed(items)):
            self.owe(items=self._lists.neighbours(item))
        self._lists.publish_trends(items)
        if self._doubts_charts:
            self._lists.mend_charts()
            self._doubts_charts = False
        self._store.batch(lists.expire_listings(self._store.keys))

    def _write(self, due: list[int], charts: bool) -> None:
        """Unless `charts` asks for it now, the items' trends may wait a while."""
        ids = self._state.users.values
        users = [entry for entry in due if entry >= 0 and ids[entry] is not None]
        items = self._listed([~entry for entry in due if entry < 0])
        for item in items:
            self._soon.pop(~item, None)
        self._lists.publish_listings(items)
        self._met.update(items)
        if charts or time.monotonic() > self._charted_at + TREND_SECONDS:
            self.publish_charts()
        doubted = self._doubted.intersection(users)
        self._doubted -= doubted
        commands = [self._lists.mend_seen(users, doubted), *map(self._lists.top, users)]
        self._store.batch(chain(*commands, self._lists.similar(items) if items else ()))

    def _report(self, written: list[int], erased: Iterable[Id] = ()) -> None:
        offsets, applied = self._reported = self._shard.progress()
        if not self._marks or self._marks[-1].round != self.round:
            self._marks.append(Mark(self.round, offsets, applied))
        oldest, done = next(iter(self._owed.values()), self.round + 1), None
        while self._marks and self._marks[0].round < oldest:
            done = self._marks.popleft()
        try:
            for partition, checkpoint in self._checkpoints.items():
                checkpoint.report(_progress(partition, offsets[partition], done))
        except Fenced:
            self._ask_redo(written, erased)
            raise
        self.finished_round = done.round if done else self.finished_round

    def _ask_redo(self, written: list[int], erased: Iterable[Id]) -> None:
        """A cluster cannot fence the readers' keys, so the new owner is told what we wrote."""
        users = [*erased, *(self._state.users.values[entry] for entry in written if entry >= 0)]
        for user in set(users) - {None}:
            self._checkpoints[home(user, self._shards)].ask_redo([user_field(user)])
        items = [self._state.items.values[~entry] for entry in written if entry < 0]
        if items and self._keeps_items:
            self._checkpoints[ITEM_SHARD].ask_redo([ITEM + str(item).encode() for item in items])

    def _met_by(self) -> np.ndarray:
        return self._shard.engine.popularity.items.rows["met"]

    def _listed(self, items: list[int]) -> list[int]:
        listed = self._shard.engine.catalogue.status.rows["listed"]
        return [item for item in items if listed[item]]

    def _everyone(self) -> range:
        return range(-self._state.items.count * self._keeps_items, self._state.users.count)


def _named(names: list[bytes], kind: bytes) -> list[str]:
    return [name.removeprefix(kind).decode() for name in names if name.startswith(kind)]


def _progress(partition: int, marked: int, done: Mark | None) -> dict[str, int]:
    progress = {"marked": marked}
    if done:
        progress["listed"] = done.users[partition]
    if done and partition == ITEM_SHARD:
        progress |= {items_field(source): offset for source, offset in done.items.items()}
    return progress
