"""The API over Kafka and Redis. It keeps nothing, so any number of workers can run."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial

from stream_rec.client import Client
from stream_rec.events import Event
from stream_rec.events.checks import Id
from stream_rec.runtime.status import Status
from stream_rec.serve.backend import Backend, T
from stream_rec.verbs import Rated

THREADS = 64  # for each service, so that one which hangs holds up no call to the other
SHORTEST_POLL, LONGEST_POLL = 0.003, 0.05  # seconds


class Remote(Backend):
    verbs: Client

    def __init__(self, client: Client) -> None:
        self.verbs = client
        self._kafka, self._redis = _Lane(), _Lane()
        self._redis_answers = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        with self.verbs:
            yield

    async def write(self, events: Sequence[Event]) -> str:
        return await self._kafka.call(partial(self.verbs.apply, events))

    async def wait(self, token: str, timeout: float) -> bool:
        deadline, pause = time.monotonic() + timeout, SHORTEST_POLL
        while not await self.read(partial(self.verbs.wait, token, 0)):
            if time.monotonic() >= deadline:
                return False
            await asyncio.sleep(pause)
            pause = min(1.2 * pause, LONGEST_POLL)
        return True

    async def read(self, question: Callable[[], T]) -> T:
        """Redis answers in less time than a hop to a thread takes, until it hangs."""
        try:
            answer = question() if self._redis_answers else await self._redis.call(question)
        except ConnectionError:
            self._redis_answers = False
            raise
        self._redis_answers = True
        return answer

    async def history(self, user: Id) -> list[Rated]:
        return await self._redis.call(partial(self.verbs.history, user))

    async def status(self) -> Status:
        return await self._kafka.call(self.verbs.status)

    async def ping(self) -> None:
        await self._kafka.call(self.verbs.ping)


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
