"""A replica: the item tables and the ranker, in a process that learns nothing.

It restores the items from the checkpoint and then follows the feed. For each request it reads the
user's rows from Redis into a scratch row. It only ever reads from Redis, and needs no Kafka.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec
import numpy as np

from stream_rec.events.checks import Id
from stream_rec.models import updates
from stream_rec.ranking.answers import Answers
from stream_rec.ranking.request import ListRequest
from stream_rec.runtime.core import Core
from stream_rec.runtime.locks import ReadWriteLock
from stream_rec.runtime.trained import Trained
from stream_rec.state.history import EVENT, Query
from stream_rec.state.tables import Packed
from stream_rec.state.vocabulary import UNKNOWN
from stream_rec.storage.kafka.producer import ITEM_SHARD, home
from stream_rec.storage.redis import feed, items, users
from stream_rec.storage.redis import meta as metas
from stream_rec.storage.redis.checkpoints import Checkpoint, Fenced
from stream_rec.storage.redis.connection import Store
from stream_rec.storage.redis.meta import Meta
from stream_rec.storage.redis.training import REVISION, Training
from stream_rec.storage.redis.users import LIVE, STORED, LiveUser
from stream_rec.verbs import Page

CACHED_PAGES = 10_000
CACHED_ENTRIES, CACHED_BYTES = 100, 1_000  # a longer list, or a longer request, is not kept
UNREAD = ("ids.users", "results.users")  # tables of users that no answer needs

UserRows = list[bytes | None]  # their stored row and their live one, as Redis has them
_NOBODY: UserRows = [None, None]


class Replaced(Fenced):
    """The state that this replica was loaded from is gone."""


class Replica(Answers):
    def __init__(self, store: Store, meta: Meta) -> None:
        self._store, self.meta = store, meta
        self.core = Core(meta.settings, fits_inline=False)
        super().__init__(self.core.ranker)
        self._keeper = Checkpoint(store, meta, ITEM_SHARD)
        self._hashes = [store.keys.shard(meta, p).users for p in range(meta.shards)]
        self._training = Training(store, meta)
        self.trained = Trained(self.core, self._training)
        self._lock, self._following = ReadWriteLock(), threading.Lock()
        self._scratch: list[int] = []  # user rows that no request is using
        self._read_tables = [
            (at, self.core.state.tables[name])
            for at, name in enumerate(meta.user_tables)
            if not name.startswith(UNREAD)
        ]
        self._pages: dict[ListRequest, tuple[object, Page]] = {}
        #: The feed no longer goes on from here. Lists stay as they are, until a new replica loads.
        self.is_stale = False
        self.engine.erasures.is_needed = False
        state = self.core.state
        skipped = {name for name, table in state.tables.items() if table.owner == "erasure"}
        position = items.restore(store, self._keeper, state, skipped).position
        self._cursor = position.feed if position else b""
        self.fetch([])

    def fetch(self, asked: Sequence[Id | None]) -> list[UserRows]:
        """These users' rows in one round trip, after which the items are no older than they."""
        named = [user for user in asked if user is not None]
        reads = [
            ("HMGET", self._hash(user), users.field(STORED, user), users.field(LIVE, user))
            for user in named
        ]
        head = "HMGET", self._keeper.keys.head, "feed", REVISION, "owner"
        *found, (cursor, revision, owner) = self._store.batch([*reads, head])
        if owner is None and getattr(metas.read(self._store), "stamp", None) != self.meta.stamp:
            raise Replaced(f"the state under {self._store.keys.prefix!r} has been replaced")
        if (cursor or b"") != self._cursor or int(revision or 0) != self.trained.revision:
            self._catch_up(cursor or b"", int(revision or 0))
        rows = iter(found)
        return [_NOBODY if user is None else next(rows) for user in asked]

    def page(self, request: ListRequest) -> Page:
        return self.pages([request])[0]

    def pages(self, requests: Sequence[ListRequest]) -> list[Page]:
        """A list that is asked for again, while nothing has changed, is not computed again."""
        fetched = self.fetch([request.user for request in requests])
        return list(map(self._cached_page, requests, fetched))

    def _cached_page(self, request: ListRequest, rows: UserRows) -> Page:
        expiry = self.engine.catalogue.next_expiry(self.ranker.clock())
        version = self.engine.changes, self.trained.revision, expiry, hash(tuple(rows))
        cached_at, page = self._pages.get(request, (None, None))
        if page is None or cached_at != version:
            with self._holding(rows) as query:
                page = self._page(request, query)
            if len(self._pages) >= CACHED_PAGES:
                self._pages.clear()
            if request.n <= CACHED_ENTRIES and len(msgspec.json.encode(request)) <= CACHED_BYTES:
                self._pages[request] = version, page
        return Page([*page.entries], *page[1:])

    def _hash(self, user: Id) -> str:
        return self._hashes[home(user, self.meta.shards)]

    def _catch_up(self, cursor: bytes, revision: int) -> None:
        with self._following:
            if not self.is_stale:
                try:
                    self._follow(cursor)
                except feed.Gap:  # or another thread has passed the cursor already
                    self._follow_to_the_end()
            if revision != self.trained.revision:
                revision, parts = self._training.revision(), self._training.parts()
                with self._lock.writing():
                    self.trained.install(revision, parts)

    def _follow_to_the_end(self) -> None:
        try:
            self._follow(self._store.call("HGET", self._keeper.keys.head, "feed") or b"")
        except feed.Gap:
            self.is_stale = True

    def _follow(self, end: bytes) -> None:
        for cursor, packed in feed.read(self._store, self._keeper.keys.feed, self._cursor, end):
            with self._lock.writing():
                self._pages.clear()  # they are out of date, and may name a user who is erased
                for update in packed:
                    self.engine.follow(updates.unpack(update, self.engine.wire))
                self._cursor = cursor

    @contextmanager
    def _reading(self, user: Id | None) -> Iterator[Query]:
        with self._holding(self.fetch([user])[0]) as query:
            yield query

    @contextmanager
    def _holding(self, rows: UserRows) -> Iterator[Query]:
        """Requests run side by side. They wait only while a user's rows are given more room."""
        user = users.present(*rows)
        if not user.tables:
            with self._lock.reading():
                yield self.engine.history.query(UNKNOWN)
            return
        row = self._take_scratch_row()
        try:
            with self._lock.reading():
                if self._overwrite(user, row):
                    yield self._query(row)
                    return
            with self._lock.writing():
                self._restore(user, row)
            with self._lock.reading():
                yield self._query(row)
        finally:
            self._scratch.append(row)

    def _query(self, row: int) -> Query:
        self.engine.turnover.catch_up(np.array([row]))
        return self.engine.history.query(row)

    def _take_scratch_row(self) -> int:
        try:
            return self._scratch.pop()
        except IndexError:
            with self._lock.writing():
                self.core.state.users.reserve(self.core.state.users.count + 1)
                return self.core.state.users.count - 1

    def _overwrite(self, user: LiveUser, row: int) -> bool:
        if user.events or user.item_rows >= len(self._items.values):
            return False
        return all(table.overwrite(row, user.tables[at] or b"") for at, table in self._read_tables)

    def _restore(self, user: LiveUser, row: int) -> None:
        self._items.make_room(user.item_rows)
        for at, table in self._read_tables:
            if (data := user.tables[at]) is None:
                table.clear(np.array([row]))
            elif not table.overwrite(row, data):
                table.restore(np.array([row]), Packed.join([data]))
        events = np.frombuffer(user.events, EVENT).copy()
        events["user"] = row
        while len(events):
            events = events[self.engine.history.record(events)[0] :]
