"""What the engine says of users and items, as commands that write the readers' keys."""

from collections.abc import Iterator

import numpy as np

from stream_rec.events.checks import Id
from stream_rec.ranking.candidates import have_seen
from stream_rec.ranking.ranker import Ranked, Selection
from stream_rec.results.variants import CONTROL, variant_of
from stream_rec.runtime.core import Core
from stream_rec.state.vocabulary import UNKNOWN
from stream_rec.storage.redis import lists
from stream_rec.storage.redis.connection import Command, Store
from stream_rec.storage.redis.lists import Listing

LEADERS = 32  # of trending, scored afresh whenever it is written
_SELECTION = Selection(lists.LENGTH)


class Lists:
    def __init__(self, core: Core, store: Store) -> None:
        self._store, self._keys = store, store.keys
        self._engine, self._ranker = core.engine, core.ranker
        self._users, self._items = core.engine.state.users, core.engine.state.items
        self._seen = core.ranker.builder.seen

    def is_listed(self, items: np.ndarray) -> np.ndarray:
        """False for a row that has no id, and for one that only an unrate or a skip has named."""
        dead = self._engine.turnover.items.rows["dead"]
        return self._engine.catalogue.status.rows["listed"][items] & ~dead[items]

    def top(self, user: int) -> Iterator[Command]:
        id, query = self._users.values[user], self._engine.history.query(user)
        is_held_back = variant_of(id, self._engine.settings.control) == CONTROL
        top = (self._ranker.trending if is_held_back else self._ranker.top)(query, _SELECTION)
        return lists.put_top(self._keys, id, *self._named(top))

    def marks(self, events: np.ndarray) -> Iterator[Command]:
        """Bring the seen sets up to date, and take seen items off the lists."""
        events = events[self.is_listed(events["item"])]
        users, items = np.ascontiguousarray(events["user"]), np.ascontiguousarray(events["item"])
        seen = have_seen(self._engine.history.cells.pool, users, items, self._seen)
        groups = 2 * users.astype(np.int64) + seen
        order = groups.argsort()
        distinct, starts = np.unique(groups[order], return_index=True)
        ids = list(map(self._items.values.__getitem__, items[order].tolist()))
        bounds = [*starts.tolist(), len(ids)]
        for group, start, end in zip(distinct.tolist(), bounds, bounds[1:], strict=False):
            row, is_seen = divmod(group, 2)
            if (user := self._users.values[row]) is not None:
                yield from lists.put_seen(self._keys, user, ids[start:end], bool(is_seen))
                if is_seen:
                    yield from lists.strike(self._keys, user, ids[start:end])

    def repair_seen(self, users: list[int], dirty: set[int]) -> Iterator[Command]:
        """Rewrite the seen sets that are dirty, or have the wrong size as after an import."""
        ids = [self._users.values[user] for user in users]
        sizes = self._store.batch(("SCARD", self._keys.seen(id)) for id in ids)
        for user, id, size in zip(users, ids, sizes, strict=True):
            cells = self._engine.history.cells[user]
            items = np.unique(cells["item"][cells["flags"] & self._seen > 0])
            items = items[self.is_listed(items)]
            if len(items) != size or user in dirty:
                yield from lists.replace_seen(self._keys, id, self._ids(items))

    def similar(self, item: int) -> Iterator[Command]:
        similar = self._ranker.similar(item, _SELECTION)
        return lists.put_similar(self._keys, self._items.values[item], *self._named(similar))

    def publish_listings(self, items: list[int]) -> list[int]:
        """Store the entries that differ from Redis's. Returns the items newly hidden or shown."""
        new = list(map(self._listing, items))
        old = lists.stored_listings(self._store, [listing.item for listing in new])
        if changed := [pair for pair in zip(new, old, strict=True) if pair[0] != pair[1]]:
            self._store.batch(c for pair in changed for c in lists.put_listing(self._keys, *pair))
        return [self._items.find(it.item) for it, was in changed if was and was.hidden != it.hidden]

    def remove(self, items: list[Id]) -> None:
        pairs = zip(items, lists.stored_listings(self._store, items), strict=True)
        self._store.batch(c for pair in pairs for c in lists.remove_item(self._keys, *pair))

    def repair_charts(self) -> None:
        """Correct the hidden set, and take out of each chart the items that do not belong there."""
        keys, catalogue = self._keys, self._engine.catalogue
        rows = np.arange(self._items.count)
        hidden = catalogue.withdrawn(rows, self._ranker.clock())
        categories = self._store.suffixes(keys.category(""))
        charts = {keys.category(name): catalogue.members(name) for name in categories}
        for chart, members in (charts | {keys.trending: rows}).items():
            stored = lists.leaders(self._store, chart, 0)
            strays = set(stored).difference(map(str, self._ids(members[~hidden[members]])))
            self._store.batch(("ZREM", chart, item) for item in strays)
        self.repair_hidden()

    def repair_hidden(self) -> None:
        """An item that has gone stays in the set for as long as it has a tombstone."""
        keys, rows = self._keys, np.arange(self._items.count)
        hidden = self._engine.catalogue.withdrawn(rows, self._ranker.clock()) & self.is_listed(rows)
        wanted = {*map(str, self._ids(rows[hidden])), *self._engine.state.tombstones.rows}
        wrong = wanted ^ {item.decode() for item in self._store.call("SMEMBERS", keys.hidden)}
        self._store.batch(lists.put_hidden(keys, item, item in wanted) for item in wrong)

    def neighbours(self, item: int) -> list[int]:
        return self._ranker.similar(item, _SELECTION).items.tolist()

    def publish_trends(self, items: list[int]) -> None:
        """Stored scores age, so the leaders are scored again until no stale one is among them."""
        scored: set[int] = set()
        for _ in range(4):
            leaders = lists.leaders(self._store, self._keys.trending, LEADERS)
            rows = {*items, *map(self._items.find, leaders)} - scored - {UNKNOWN}
            if not rows:
                return
            trends = self._engine.popularity.trends(np.array(list(rows), np.int32)).tolist()
            charted = zip(map(self._listing, rows), trends, strict=True)
            self._store.batch(lists.put_trends(self._keys, charted))
            scored |= rows

    def _listing(self, item: int) -> Listing:
        catalogue = self._engine.catalogue
        entry, withdrawn = catalogue[item], catalogue.withdrawn(item, self._ranker.clock())
        return Listing(self._items.values[item], entry.title, entry.categories, bool(withdrawn))

    def _named(self, ranked: Ranked) -> tuple[list[Id], list[float]]:
        return self._ids(ranked.items), ranked.scores.astype(float).round(7).tolist()

    def _ids(self, items: np.ndarray) -> list[Id]:
        return list(map(self._items.values.__getitem__, items.tolist()))
