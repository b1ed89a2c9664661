"""The API over Kafka and Redis. Each worker holds a replica, so any number of them can run."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial

from stream_rec.events import Event
from stream_rec.events.checks import Id
from stream_rec.links.direct import DirectLink
from stream_rec.ranking.request import ListRequest
from stream_rec.runtime.status import Status
from stream_rec.serve.backend import Backend, T
from stream_rec.settings import Settings
from stream_rec.storage.deployment import Deployment
from stream_rec.verbs import Page, Reads

THREADS = 64  # for each service, so that one which hangs holds up no call to the other
LOADING_SECONDS = 1.0  # that a health check waits for the replica


class Remote(Backend):
    def __init__(self, deployment: Deployment) -> None:
        self._link = DirectLink(deployment)
        self._kafka, self._redis = _Lane(), _Lane()
        self._redis_answers = False
        self._requests: list[ListRequest] = []

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._loading = asyncio.create_task(self._load())
        try:
            yield
        finally:
            self._loading.cancel()
            self._link.close()

    async def settings(self) -> Settings:
        return await self._read(lambda: self._link.settings)

    async def write(self, events: Sequence[Event]) -> str:
        return await self._kafka.call(partial(self._link.write, events))

    async def reflects(self, token: str) -> bool:
        return await self._read(partial(self._link.wait, token, 0, stored_lists=False))

    async def ask(self, question: Callable[[Reads], T]) -> T:
        return await self._read(partial(self._link.ask, question))

    async def page(self, request: ListRequest) -> Page:
        """Requests that arrive in one turn of the event loop share one round trip to Redis."""
        if not self._requests:
            self._pages = asyncio.create_task(self._answer_requests())
        place = len(self._requests)
        self._requests.append(request)
        return (await asyncio.shield(self._pages))[place]

    async def users(self) -> list[Id]:
        return await self._redis.call(lambda: list(self._link.users()))

    async def status(self) -> Status:
        return await self._kafka.call(self._link.status)

    async def ping(self) -> None:
        await self._kafka.call(self._link.ping)
        if self._loading.done() and not self._link.has_replica:
            self._loading = asyncio.create_task(self._load())
        if not (await asyncio.wait([self._loading], timeout=LOADING_SECONDS))[0]:
            raise ConnectionError("the replica is loading the items from Redis")

    async def _load(self) -> None:
        with suppress(ConnectionError, ValueError):  # the first request will say what is wrong
            await self.ask(lambda _: None)

    async def _read(self, call: Callable[[], T]) -> T:
        """Redis answers in less time than a hop to a thread takes, until it hangs."""
        at_once = self._redis_answers and self._link.has_replica
        try:
            answer = call() if at_once else await self._redis.call(call)
        except ConnectionError:
            self._redis_answers = False
            raise
        self._redis_answers = True
        return answer

    async def _answer_requests(self) -> list[Page]:
        requests, self._requests = self._requests, []
        return await self.ask(lambda reads: reads.pages(requests))


class _Lane:
    """Threads for blocking calls. Calls that queued behind a failure share it without trying."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(THREADS)
        self._failure = (0.0, "")

    async def call(self, function: Callable[[], T]) -> T:
        return await asyncio.wrap_future(
            self._threads.submit(self._run, function, time.monotonic())
        )

    def _run(self, function: Callable[[], T], queued_at: float) -> T:
        failed_at, reason = self._failure
        if failed_at > queued_at:
            raise ConnectionError(reason)
        try:
            return function()
        except ConnectionError as error:
            self._failure = time.monotonic(), str(error)
            raise
