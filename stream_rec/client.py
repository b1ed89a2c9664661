"""The recommender of a deployment, as an application sees it."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self, TypeVar

from stream_rec.events import Event, frames
from stream_rec.events.checks import Id, check_ids
from stream_rec.links import tokens
from stream_rec.links.link import Link
from stream_rec.ranking.request import ListRequest
from stream_rec.results.figures import Results
from stream_rec.runtime.status import Status
from stream_rec.settings import Settings
from stream_rec.verbs import Item, Page, Rated, Reads, Verbs

T = TypeVar("T")

log = logging.getLogger(__name__)


class Client(Verbs):
    """Answers as a `Recommender` does. It may be shared between threads, and across a fork.

    It writes to Kafka, and at its first read it loads a replica of the items from Redis. Addresses
    that are not given come from the environment. With `url`, and `key` if the server has one, it
    calls the HTTP API and loads no model.

    A read first waits, for at most `timeout` seconds, until it reflects this object's writes. A
    service that is down raises `ConnectionError`.
    """

    def __init__(
        self,
        kafka: str | None = None,
        redis: str | None = None,
        topic: str | None = None,
        prefix: str | None = None,
        timeout: float = 10.0,
        *,
        url: str | None = None,
        key: str | None = None,
    ) -> None:
        self.timeout = timeout
        self._link = _link(url, key, kafka=kafka, redis=redis, topic=topic, prefix=prefix)
        self._unreflected = ""  # a token for all writes that no read has waited for
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._link.close()

    @property
    def settings(self) -> Settings:  # type: ignore[override]
        """The learner's; until one has started, the environment's."""
        return self._link.settings

    def apply(self, events: Iterable[Event]) -> str:
        """Return, once the events are durable, a token for `wait`."""
        token = self._link.write(events)
        with self._lock:
            self._unreflected = tokens.merged(self._unreflected, token)
        return token

    def learn_many(self, frame: object) -> None:
        self.apply(frames.ratings(frame, self.settings.scale).events())

    def wait(self, token: str, timeout: float | None = None, stored_lists: bool = True) -> bool:
        """Whether answers come to reflect a write, which may be another process's, in time.

        Over Redis it also waits for the `stored_lists`, which take longer.
        """
        return self._link.wait(token, self.timeout if timeout is None else timeout, stored_lists)

    def page(self, request: ListRequest) -> Page:
        return self._ask(lambda reads: reads.page(request))

    def pages(self, requests: Sequence[ListRequest]) -> list[Page]:
        return self._ask(lambda reads: reads.pages(requests))

    def rank(self, user: Id, items: Iterable[Id]) -> list[Id]:
        ids = check_ids("items", items)  # the question may be asked twice
        return self._ask(lambda reads: reads.rank(user, ids))

    def predict_one(self, user: Id, item: Id) -> float:
        return self._ask(lambda reads: reads.predict_one(user, item))

    def history(self, user: Id) -> list[Rated]:
        return self._ask(lambda reads: reads.history(user))

    def items(self, items: Iterable[Id]) -> list[Item]:
        ids = check_ids("items", items)
        return self._ask(lambda reads: reads.items(ids))

    def search(self, text: str, n: int = 10) -> list[Id]:
        return self._ask(lambda reads: reads.search(text, n))

    def categories(self) -> dict[str, int]:
        return self._ask(lambda reads: reads.categories())

    def results(self) -> Results:
        return self._ask(lambda reads: reads.results())

    def users(self) -> Iterator[str]:
        self._wait_for_own_writes()
        return self._link.users()

    def status(self) -> Status:
        return self._link.status()

    def ping(self) -> None:
        """Raise `ConnectionError` unless events can be stored and lists read."""
        self._link.ping()

    def _ask(self, question: Callable[[Reads], T]) -> T:
        self._wait_for_own_writes()
        return self._link.ask(question)

    def _wait_for_own_writes(self) -> None:
        if not (self.timeout and (token := self._unreflected)):
            return
        if not self.wait(token, stored_lists=False):
            log.warning(
                "the lists lack this client's writes after %g s: is a learner running?",
                self.timeout,
            )
            return
        with self._lock:
            if self._unreflected == token:
                self._unreflected = ""


def _link(url: str | None, key: str | None, **addresses: str | None) -> Link:
    """Each kind imports only the libraries that it needs."""
    if url is None and key is None:
        from stream_rec.links.direct import DirectLink
        from stream_rec.storage.deployment import Deployment

        return DirectLink(Deployment.of(**addresses))
    if url is None or any(addresses.values()):
        raise ValueError("give a Client either `url` with its `key`, or Kafka's and Redis's names")
    from stream_rec.links.http import HttpLink

    return HttpLink(url, key)
