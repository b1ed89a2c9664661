"""What the API needs from the place where the model lives."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TypeVar

from stream_rec.events import Event
from stream_rec.events.checks import Id
from stream_rec.ranking.request import ListRequest
from stream_rec.runtime.status import Status
from stream_rec.settings import Settings
from stream_rec.verbs import Page, Reads

T = TypeVar("T")
SHORTEST_POLL, LONGEST_POLL = 0.001, 0.05  # seconds


class Backend(ABC):
    """Every method raises `OSError` while its storage cannot be reached or written."""

    @abstractmethod
    def running(self) -> AbstractAsyncContextManager[None]:
        """Encloses all requests."""

    @abstractmethod
    async def settings(self) -> Settings: ...

    @abstractmethod
    async def write(self, events: Sequence[Event]) -> str:
        """Make checked events durable, and return a token for `wait`."""

    @abstractmethod
    async def reflects(self, token: str) -> bool: ...

    async def wait(self, token: str, timeout: float) -> bool:
        """Whether answers came to reflect the token's events in time."""
        deadline, pause = time.monotonic() + timeout, SHORTEST_POLL
        while not await self.reflects(token):
            if time.monotonic() >= deadline:
                return False
            await asyncio.sleep(pause)
            pause = min(1.2 * pause, LONGEST_POLL)
        return True

    @abstractmethod
    async def ask(self, question: Callable[[Reads], T]) -> T: ...

    async def page(self, request: ListRequest) -> Page:
        return await self.ask(lambda reads: reads.page(request))

    @abstractmethod
    async def users(self) -> Iterable[Id]: ...

    def some_users(self) -> list[Id]:
        """A few users for the dashboard to offer, where they can be had cheaply."""
        return []

    @abstractmethod
    async def status(self) -> Status: ...

    @abstractmethod
    async def ping(self) -> None: ...
