"""Writing to Kafka, and answering from a replica of what is in Redis."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from stream_rec.events import Event
from stream_rec.links import tokens
from stream_rec.links.link import T
from stream_rec.runtime.status import Status
from stream_rec.settings import Settings
from stream_rec.storage.deployment import Deployment
from stream_rec.storage.kafka.broker import Broker
from stream_rec.storage.kafka.writer import Writer
from stream_rec.storage.outages import until
from stream_rec.storage.redis import activity, checkpoints, users
from stream_rec.storage.redis import meta as metas
from stream_rec.storage.redis.connection import Store
from stream_rec.storage.redis.meta import Meta
from stream_rec.verbs import Reads

if TYPE_CHECKING:  # they load numba, for which a client that only writes has no use
    from stream_rec.recommender import Recommender
    from stream_rec.runtime.follower import Follower


class DirectLink:
    def __init__(self, deployment: Deployment) -> None:
        self._broker, self._store = Broker(deployment), Store(deployment)
        self._writer = Writer(self._broker, self._store)
        self._followers: dict[int, Follower] = {}  # by process id: a thread does not fork

    @property
    def settings(self) -> Settings:
        return self._writer.settings

    @property
    def has_replica(self) -> bool:
        follower = self._followers.get(os.getpid())
        return bool(follower and follower.is_ready)

    def write(self, events: Iterable[Event]) -> str:
        return tokens.token_of(self._writer.write(events))

    def wait(self, token: str, timeout: float, stored_lists: bool) -> bool:
        offsets = tokens.offsets_of(token)

        def is_reflected() -> bool:
            meta, follower = metas.read(self._store), self._followers.get(os.getpid())
            if not (meta and checkpoints.reflected(self._store, meta, offsets, stored_lists)):
                return False
            return follower is None or follower.is_fresh()

        return not offsets or until(is_reflected, timeout)

    def ask(self, question: Callable[[Reads], T]) -> T:
        if (follower := self._followers.get(os.getpid())) is None:
            from stream_rec.runtime.follower import Follower

            made = Follower(self._store, self._open_outdated)
            follower = self._followers.setdefault(os.getpid(), made)
        return follower.ask(question)

    def users(self) -> Iterator[str]:
        meta = metas.read(self._store)
        if meta and meta.format < metas.FORMAT:
            return map(str, self.ask(lambda whole: whole.users()))  # type: ignore[attr-defined]
        return users.everyone(self._store, meta) if meta else iter(())

    def status(self) -> Status:
        meta, held = metas.read(self._store), None
        with suppress(ConnectionError):
            held = self._broker.held(self._broker.deployment.topic)
        return activity.status(self._store, meta, held)

    def ping(self) -> None:
        self._store.call("EXISTS", self._store.keys.meta)
        self._broker.topic(self._broker.deployment.topic)

    def close(self) -> None:
        if follower := self._followers.pop(os.getpid(), None):
            follower.close()
        self._broker.close()
        self._store.close()

    def _open_outdated(self, meta: Meta) -> "Recommender | None":
        opened = resolve_name("stream_rec.consumers.upgrade:opened_if_outdated")
        return opened(self._store, self._broker, meta)
