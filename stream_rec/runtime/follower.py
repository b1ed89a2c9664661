"""Keeping one process's replica current: loading it, following the feed, and replacing it."""

import logging
import threading
import weakref
from collections.abc import Callable
from typing import TypeVar

from stream_rec.ranking.answers import Answers
from stream_rec.recommender import Recommender
from stream_rec.runtime.replica import Replaced, Replica
from stream_rec.runtime.warming import load_kernels
from stream_rec.storage.redis import meta as metas
from stream_rec.storage.redis.checkpoints import Checkpoint
from stream_rec.storage.redis.connection import Store
from stream_rec.storage.redis.meta import Meta

T = TypeVar("T")
FOLLOW_SECONDS = 0.1  # between two looks at the feed while nobody asks

log = logging.getLogger(__name__)


class Follower:
    def __init__(self, store: Store, open_outdated: Callable[[Meta], Answers | None]) -> None:
        """`open_outdated` answers for a state that a learner has yet to upgrade."""
        self._store, self._open_outdated = store, open_outdated
        self._replica: Replica | None = None
        self._stand_in: tuple[object, Answers] | None = None
        self._loading, self._closed = threading.Lock(), threading.Event()
        arguments = weakref.ref(self), self._closed
        threading.Thread(target=_keep_following, args=arguments, daemon=True).start()

    @property
    def is_ready(self) -> bool:
        """Whether a question needs nothing to be loaded first."""
        return self._replica is not None

    def ask(self, question: Callable[[Answers], T]) -> T:
        answers = self._replica or self._load()
        try:
            return question(answers)
        except Replaced:
            self._drop(answers)
            return question(self._load())

    def is_fresh(self) -> bool:
        """Whether answers would reflect all that is in Redis now."""
        self.follow()
        return not (self._replica and self._replica.is_stale)

    def follow(self) -> None:
        if replica := self._replica:
            try:
                replica.fetch([])
            except Replaced:
                self._drop(replica)

    def renew(self) -> None:
        """A stale replica goes on answering while the next one loads."""
        if (replica := self._replica) and replica.is_stale:
            with self._loading:
                self._replica = Replica(self._store, replica.meta)

    def close(self) -> None:
        self._closed.set()

    def _drop(self, replica: Answers) -> None:
        if self._replica is replica:
            self._replica = None

    def _versions(self, meta: Meta) -> list[int]:
        return [Checkpoint(self._store, meta, p).head().version for p in range(meta.shards)]

    def _load(self) -> Answers:
        meta = metas.read(self._store)  # under no lock, or callers would time out one by one
        stamp = meta and (meta.stamp, self._versions(meta))
        with self._loading:
            if self._replica:
                return self._replica
            if self._stand_in and self._stand_in[0] == stamp:
                return self._stand_in[1]
            if stand_in := self._open_outdated(meta) if meta else Recommender():
                self._stand_in = stamp, stand_in
                return stand_in
            assert meta
            load_kernels(meta.settings)
            self._replica, self._stand_in = Replica(self._store, meta), None
            return self._replica


def _keep_following(reference: "weakref.ref[Follower]", closed: threading.Event) -> None:
    while not closed.wait(FOLLOW_SECONDS) and (follower := reference()):
        try:
            follower.follow()
            follower.renew()
        except (ConnectionError, ValueError) as error:  # the next question raises it
            log.debug("the replica cannot follow: %s", error)
        del follower
