"""Which stored lists are written when. Replicas wait for none of this.

1. Seen sets, erasures and the catalogue are brought up to date in every round.
2. Pending lists come next, a few at a time, within a share of the learner's time.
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
from stream_rec.models.updates import Description, Removal
from stream_rec.runtime.budget import Budget
from stream_rec.state.tables import extended
from stream_rec.state.vocabulary import UNKNOWN
from stream_rec.storage.kafka.broker import Offsets
from stream_rec.storage.kafka.producer import ITEM_SHARD, home
from stream_rec.storage.redis import lists
from stream_rec.storage.redis.checkpoints import Checkpoint, Fenced, items_field
from stream_rec.storage.redis.connection import Store

from .lists import Lists
from .shard import Changes, Shard

ROUND = 6  # lists between two reads of the log; an event waits for them
ACTIVE = 1_000  # of the users who acted last, so many may jump the queue
BUSY_SHARE, SPARE_SHARE = 0.2, 0.25  # of the time: while events keep coming; for spare work
REFRESHES = 4  # lists that each event earns for spare time
YOUNG = 20  # users; until so many have met an item, each changes its neighbours a lot
GROWTH = 1.25  # an older item's list is due when its count has grown by this factor
TREND_SECONDS = 1.0  # by which trending may lag when there is no spare time
USER, ITEM = b"user:", b"item:"

Ids = Iterable[Id]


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
        self._shards, self._state, self._lists = shards, shard.state, Lists(shard.core, store)
        self._keeps_items = ITEM_SHARD in checkpoints
        self._pending: OrderedDict[int, int] = OrderedDict()  # with the round since which
        self._active: deque[int] = deque(maxlen=ACTIVE)
        self._soon: OrderedDict[int, None] = OrderedDict()
        self._marks: deque[Mark] = deque()
        self._counts = self._met_by().copy()  # of each item, when its list was last due
        self._refreshes, self._cursor = 0, 0
        self._busy, self._spare = Budget(BUSY_SHARE, 0.02), Budget(SPARE_SHARE, 0.01)
        self._met: set[int] = set()  # items whose trends are to be written
        self._charted_at = 0.0
        self._dirty: set[int] = set()  # users whose seen sets may be wrong, whatever their size
        self._noted: object = None
        self._round = 0
        self._catalogue, self._turnover = shard.engine.catalogue, shard.engine.turnover
        self._revision, self._generation = self._catalogue.revision, self._turnover.generation
        self._expired_until = 0.0
        #: Whether the stored lists have yet reflected any round.
        self.has_caught_up = False

    @property
    def has_pending(self) -> bool:
        return bool(self._pending or self._marks)

    def request(self, users: Iterable[int] = (), items: Iterable[int] = ()) -> None:
        for entry in chain(users, (~item for item in items if self._keeps_items)):
            self._pending.setdefault(entry, self._round + 1)

    def refresh(self, count: float = float("inf")) -> None:
        """Allow spare time for so many more lists, up to one for every user and item."""
        self._refreshes = int(min(self._refreshes + count, len(self._everyone())))

    def note(self, changes: Changes) -> None:
        """Write what cannot wait, and queue the lists that the changes have made stale."""
        if (progress := self._shard.progress()) == self._noted and not (
            changes.erased or changes.updates
        ):
            return
        events = np.concatenate(changes.events) if changes.events else None
        acted = [] if events is None else list(dict.fromkeys(events["user"].tolist()))
        returned = set(map(self._state.users.find, changes.erased)) - {UNKNOWN}
        self._dirty |= returned
        self.request([*acted, *returned])
        self._active.extend(acted)
        self._request_items([each["step"] for each in changes.updates if type(each) is np.ndarray])
        removed = [id for each in changes.updates if type(each) is Removal for id in each.items]
        self._remove(removed)
        items = self._note_catalogue(changes)
        self._round, self._noted = self._round + 1, progress
        self._marks.append(Mark(self._round, *progress))
        erasures = (lists.erase(self._store.keys, user) for user in changes.erased)
        self._store.batch(chain(*erasures, () if events is None else self._lists.marks(events)))
        if acted or items or changes.erased or removed:
            self._report([*acted, *(~item for item in items)], changes.erased, removed)

    def work(self, busy: bool, may_spare: bool) -> float:
        """Write a few lists, and return the seconds until the next may be written."""
        if self.has_pending:
            budget, take = self._busy, self._take_pending
        elif may_spare and (self._soon or self._refreshes):
            budget, take = self._spare, self._take_spare
        else:
            return float("inf")
        unlimited = self.has_pending and not busy
        if unlimited or not budget.seconds_in_debt():
            start = time.monotonic()
            self._write(due := take())
            self._report(due)
            budget.spend(time.monotonic() - start)
        return 0 if unlimited else budget.seconds_in_debt()

    def publish_charts(self) -> None:
        if self._met:
            self._lists.publish_trends(self._listed(self._met))
            self._met, self._charted_at = set(), time.monotonic()

    def withdraw_expired(self) -> None:
        since, now = self._expired_until, self._shard.core.ranker.clock()
        if self._catalogue.next_expiry(since) <= now:
            expiries, self._expired_until = self._catalogue.expiries, now
            rows = np.flatnonzero((since < expiries) & (expiries <= now)).tolist()
            self._publish_catalogue(map(self._state.items.values.__getitem__, rows))

    def take_redo(self) -> None:
        """Take over what a learner before us has spoiled."""
        for checkpoint in self._checkpoints.values():
            if names := checkpoint.take_redo():
                self.redo(_named(names, USER), _named(names, ITEM))

    def redo(self, users: Ids, items: Ids) -> None:
        """Publish these again, whatever Redis has of them."""
        for user in users:
            if (row := self._state.users.find(user)) == UNKNOWN:
                self._store.batch(lists.erase(self._store.keys, user))
            else:
                self.request([row])
                self._dirty.add(row)
        items = list(items)
        self._remove([item for item in items if self._state.items.find(item) == UNKNOWN])
        if self._publish_catalogue(items):
            self._lists.repair_charts()

    def _note_catalogue(self, changes: Changes) -> list[int]:
        """A change of attributes alone, such as a price, leaves the stored lists as they are."""
        if self._generation != self._turnover.generation and self._keeps_items:
            self._generation = self._turnover.generation
            self._lists.repair_hidden()
        if self._revision == self._catalogue.revision:
            return []
        self._revision = self._catalogue.revision
        described = (each.event.item for each in changes.updates if type(each) is Description)
        return self._publish_catalogue(described)

    def _remove(self, items: list[Id]) -> None:
        if items:
            self.refresh()
            if self._keeps_items:
                self._lists.remove(items)

    def _request_items(self, steps: list[np.ndarray]) -> None:
        self.refresh(REFRESHES * sum(map(len, steps)))
        if not (steps and self._keeps_items):
            return
        counts = self._met_by()
        if len(self._counts) < len(counts):
            self._counts = extended(self._counts, len(counts))
        met = np.unique(np.concatenate([some["item"] for some in steps]))
        near = np.concatenate([some["recent"][:, :3] for some in steps]).ravel()
        near = near[near >= 0]
        changed = (counts[met] <= YOUNG) | (counts[met] > GROWTH * self._counts[met])
        self.request(items=np.concatenate([met[changed], near[counts[near] <= YOUNG]]).tolist())
        self._counts[met[changed]] = counts[met[changed]]
        self._soon.update(dict.fromkeys((~met[~changed]).tolist()))
        self._met.update(met.tolist())

    def _publish_catalogue(self, ids: Ids) -> list[int]:
        """Returns the rows of the items that it has written."""
        if items := self._listed(set(map(self._state.items.find, ids)) - {UNKNOWN}):
            self.refresh()
        if not (items and self._keeps_items):
            return []
        self.request(items=items)
        for item in self._lists.publish_listings(items):
            self.request(items=self._lists.neighbours(item))
        self._lists.publish_trends(items)
        return items

    def _take_pending(self) -> list[int]:
        """Half for the users who acted last, however long the queue; then the oldest."""
        due: list[int] = []
        while self._active and len(due) < ROUND // 2:
            if self._pending.pop(user := self._active.pop(), None) is not None:
                due.append(user)
        oldest = range(min(ROUND - len(due), len(self._pending)))
        return due + [self._pending.popitem(last=False)[0] for _ in oldest]

    def _take_spare(self) -> list[int]:
        due, everyone = list(islice(self._soon, ROUND)), self._everyone()
        turn = min(ROUND - len(due), self._refreshes)
        due += (everyone[(self._cursor + at) % len(everyone)] for at in range(turn))
        self._cursor, self._refreshes = self._cursor + turn, self._refreshes - turn
        return due

    def _write(self, due: list[int]) -> None:
        ids = self._state.users.values
        users = [entry for entry in due if entry >= 0 and ids[entry] is not None]
        items = self._listed(~entry for entry in due if entry < 0)
        for entry in due:
            self._soon.pop(entry, None)
        self._lists.publish_listings(items)
        self._met.update(items)
        last = not self._pending and (self._marks or not self._refreshes)
        if last or time.monotonic() > self._charted_at + TREND_SECONDS:
            self.publish_charts()
        dirty = self._dirty.intersection(users)
        self._dirty -= dirty
        commands = [*map(self._lists.top, users), *map(self._lists.similar, items)]
        self._store.batch(chain(self._lists.repair_seen(users, dirty), *commands))

    def _report(self, written: list[int], erased: Ids = (), removed: Ids = ()) -> None:
        oldest, done = next(iter(self._pending.values()), self._round + 1), None
        while self._marks and self._marks[0].round < oldest:
            done = self._marks.popleft()
        try:
            for partition, checkpoint in self._checkpoints.items():
                checkpoint.report(_listed_until(done, partition) if done else {})
        except Fenced:
            self._ask_redo(written, erased, removed)
            raise
        self.has_caught_up |= bool(done)

    def _ask_redo(self, written: list[int], erased: Ids, removed: Ids) -> None:
        """A cluster cannot fence the readers' keys, so the new owner is told what we wrote."""
        users = [*erased, *(self._state.users.values[entry] for entry in written if entry >= 0)]
        for user in set(users) - {None}:
            self._checkpoints[home(user, self._shards)].ask_redo([USER + str(user).encode()])
        rows = self._listed(~entry for entry in written if entry < 0)
        items = [*removed, *(self._state.items.values[row] for row in rows)]
        if items and self._keeps_items:
            self._checkpoints[ITEM_SHARD].ask_redo([ITEM + str(item).encode() for item in items])

    def _met_by(self) -> np.ndarray:
        return self._shard.engine.popularity.items.rows["met"]

    def _listed(self, items: Iterable[int]) -> list[int]:
        rows = np.fromiter(items, np.int64)
        return rows[self._lists.is_listed(rows)].tolist()

    def _everyone(self) -> range:
        return range(-self._state.items.count * self._keeps_items, self._state.users.count)


def _named(names: list[bytes], kind: bytes) -> list[str]:
    return [name.removeprefix(kind).decode() for name in names if name.startswith(kind)]


def _listed_until(done: Mark, partition: int) -> dict[str, int]:
    marks = {"listed": done.users[partition]}
    if partition == ITEM_SHARD:
        marks |= {items_field("listed", source): offset for source, offset in done.items.items()}
    return marks
