"""The recommender behind Kafka and Redis, as an application sees it. It loads no model."""

import contextlib
import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import msgspec
import numpy as np

from stream_rec.events import Event, checks, frames
from stream_rec.events.checks import Id
from stream_rec.ranking import request as requests
from stream_rec.results import figures
from stream_rec.results.totals import Totals
from stream_rec.runtime.status import Status
from stream_rec.settings import Settings
from stream_rec.state.cells import to_rating
from stream_rec.storage.deployment import Deployment
from stream_rec.storage.kafka import producer
from stream_rec.storage.kafka.broker import Broker, Offsets
from stream_rec.storage.kafka.writer import Writer
from stream_rec.storage.redis import activity, checkpoints, histories, meta
from stream_rec.storage.redis.connection import Store, until
from stream_rec.storage.redis.reader import ListRequest, Reader
from stream_rec.verbs import Entry, Item, Page, Rated, Verbs

RECENT = 10  # of a visitor's items, those whose neighbours make the list
RECENCY = 0.8  # of such an item's weight, for each step back
META_SECONDS = 1.0  # for which the stored settings are taken on trust

log = logging.getLogger(__name__)


class Client(Verbs):
    """Writes to Kafka and answers from Redis. Thread-safe; connects on first use.

    A read first waits until the lists reflect this object's writes, for at most `timeout` seconds.
    Addresses that are not given come from the environment. A service that is down raises
    `ConnectionError`.
    """

    def __init__(
        self,
        kafka: str | None = None,
        redis: str | None = None,
        topic: str | None = None,
        prefix: str | None = None,
        timeout: float = 10.0,
    ) -> None:
        self.deployment = Deployment.of(kafka=kafka, redis=redis, topic=topic, prefix=prefix)
        self.timeout = timeout
        self._broker, self._store = Broker(self.deployment), Store(self.deployment)
        self._reader = Reader(self._store)
        self._writer = Writer(self._broker, self._store)
        self._meta: meta.Meta | None = None
        self._meta_read_at = -math.inf
        self._unreflected: Offsets = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._broker.close()
        self._store.close()

    @property
    def settings(self) -> Settings:  # type: ignore[override]
        """The learner's; until one has started, the environment's."""
        return self._writer.settings

    def apply(self, events: Iterable[Event]) -> str:
        """Return, once Kafka holds the events, a token for `wait`."""
        reached = self._writer.write(events)
        with self._lock:
            before = self._unreflected
            self._unreflected = before | {p: max(at, before.get(p, 0)) for p, at in reached.items()}
        return producer.token_of(reached)

    def learn_many(self, frame: object) -> None:
        self.apply(frames.ratings(frame, self.settings.scale).events())

    def wait(self, token: str, timeout: float | None = None) -> bool:
        """Whether the lists come to reflect a write, which may be another process's, in time."""
        return self._wait(producer.offsets_of(token), self.timeout if timeout is None else timeout)

    def page(self, request: requests.ListRequest) -> Page:
        wanted = ListRequest(request.n, set(map(str, request.exclude)), request.category)  # type: ignore[arg-type]
        reader = self._caught_up(catalogue=request.user is None)
        if request.user is not None:
            visit = reader.visit(request.user)
            entries = reader.fill(reader.top(visit, wanted), wanted, visit.seen)
            personal = visit.profile.personal
        elif request.item is not None:
            entries, personal = reader.sift(reader.similar([str(request.item)])[0], wanted), False
        else:
            entries = self._after(list(map(str, request.recent))[::-1], wanted)
            personal = any(entry.because for entry in entries)
        items = self.items([entry.item for entry in entries], cached=True)
        return Page(entries, [item.title for item in items], personal)

    def _after(self, latest_first: list[str], request: ListRequest) -> list[Entry]:
        reader = self._reader
        if self.settings.exclude_seen == "all":
            request.excluded.update(latest_first)
        sources = list(dict.fromkeys(latest_first))[:RECENT]
        listings = zip(sources, reader.listings(sources), strict=True)
        ids = [listing.item if listing else source for source, listing in listings]
        return reader.fill(reader.sift(_pooled(ids, reader.similar(sources)), request), request)

    def rank(self, user: Id, items: Iterable[Id]) -> list[Id]:
        user = checks.check_id("user", user)
        given = {str(item): item for item in checks.check_ids("items", items)}
        reader = self._caught_up()
        profile = reader.visit(user).profile
        listed = [given.pop(text) for text in map(str, profile.items) if text in given]
        rest = list(given)
        scores = reader.predictions(profile, rest) if profile.personal else reader.trends(rest)
        return listed + [given[rest[at]] for at in np.argsort(-scores, kind="stable")]  # NaN last

    def predict_one(self, user: Id, item: Id) -> float:
        user, item = checks.check_id("user", user), checks.check_id("item", item)
        reader = self._caught_up()
        return to_rating(reader.predict(reader.visit(user).profile, item), self.settings.scale)

    def history(self, user: Id) -> list[Rated]:
        """This comes from the checkpoint, so after a write it takes a moment longer than a list."""
        user = checks.check_id("user", user)
        self._caught_up()
        stored = self._stored()
        return histories.read(self._store, stored, user) if stored else []

    def items(self, items: Iterable[Id], cached: bool = False) -> list[Item]:
        """`cached` is for the items of a list just read, and saves a round trip."""
        texts = list(map(str, items)) if cached else _texts("items", items)
        listings = (self._reader if cached else self._caught_up(catalogue=True)).listings(texts)
        return [Item(it.title, it.categories, it.hidden) if it else Item() for it in listings]

    def users(self) -> Iterator[str]:
        """Everyone who has a list."""
        self._caught_up()
        return self._store.suffixes(self._store.keys.profile(""))

    def results(self) -> figures.Results:
        """As of the last checkpoint."""
        items = checkpoints.Checkpoint(self._store, producer.ITEM_SHARD)
        [row] = items.peek([checkpoints.row_field("results.totals", 0)])
        totals = msgspec.json.decode(row or b"null", type=Totals | None)
        return figures.summarise(totals or Totals(), self.settings.control)

    def status(self) -> Status:
        stored, held = self._stored(), None
        with contextlib.suppress(ConnectionError):
            held = self._broker.held(self.deployment.topic)
        return activity.status(self._store, stored.shards if stored else 0, held)

    def ping(self) -> None:
        """Raise `ConnectionError` unless both services answer."""
        self._store.call("EXISTS", self._store.keys.meta)
        self._broker.topic(self.deployment.topic)

    def _stored(self) -> meta.Meta | None:
        if self._meta is None:
            self._meta = meta.read(self._store)
        elif time.monotonic() > self._meta_read_at + META_SECONDS:
            self._meta_read_at = time.monotonic()
            with contextlib.suppress(ConnectionError):  # writes go on without Redis
                self._meta = meta.read(self._store) or self._meta
        return self._meta

    def _caught_up(self, catalogue: bool = False) -> Reader:
        """The reader, after waiting for own writes. `catalogue`: check its cache as well."""
        if self.timeout and (unreflected := self._unreflected):
            if not self._wait(unreflected, self.timeout):
                log.warning(
                    "the lists lack this client's writes after %g s: is a learner running?",
                    self.timeout,
                )
            else:
                with self._lock:
                    if self._unreflected is unreflected:
                        self._unreflected = {}
        if catalogue:
            self._reader.refresh()
        return self._reader

    def _wait(self, offsets: Offsets, timeout: float) -> bool:
        return until(lambda: checkpoints.published(self._store, offsets), timeout)


def _texts(field: str, ids: Iterable[Id]) -> list[str]:
    return list(map(str, checks.check_ids(field, ids)))


def _pooled(sources: Sequence[Id], neighbours: list[list[Entry]]) -> list[Entry]:
    """Add up the sources' similar items, the latest source counting most."""
    votes: defaultdict[Id, list[tuple[float, int]]] = defaultdict(list)
    for back, entries in enumerate(neighbours):
        for item, score, _ in entries:
            votes[item].append((score * RECENCY**back, back))
    pooled = [
        Entry(item, sum(vote for vote, _ in cast), (sources[max(cast)[1]],))
        for item, cast in votes.items()
    ]
    return sorted(pooled, key=lambda entry: -entry.score)
