"""What the API needs from the place where the model lives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TypeVar

from stream_rec.events import Event
from stream_rec.events.checks import Id
from stream_rec.runtime.status import Status
from stream_rec.verbs import Rated, Reads

T = TypeVar("T")


class Backend(ABC):
    """Every method raises `OSError` while its storage cannot be reached or written."""

    verbs: Reads

    @abstractmethod
    def running(self) -> AbstractAsyncContextManager[None]:
        """Encloses all requests."""

    @abstractmethod
    async def write(self, events: Sequence[Event]) -> str:
        """Make checked events durable, and return a token for `wait`."""

    @abstractmethod
    async def wait(self, token: str, timeout: float) -> bool:
        """Whether answers came to reflect the token's events in time."""

    @abstractmethod
    async def read(self, question: Callable[[], T]) -> T:
        """Call a function that uses `verbs`, wherever it is safe to."""

    @abstractmethod
    async def history(self, user: Id) -> list[Rated]: ...

    @abstractmethod
    async def status(self) -> Status: ...

    @abstractmethod
    async def ping(self) -> None: ...

    def some_users(self) -> list[Id]:
        """A few users for the dashboard to offer, where they can be had cheaply."""
        return []
