"""What a `Client` needs from either way of reaching a deployment."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeVar

from stream_rec.events import Event
from stream_rec.runtime.status import Status
from stream_rec.settings import Settings
from stream_rec.verbs import Reads

T = TypeVar("T")


class Link(Protocol):
    @property
    def settings(self) -> Settings: ...

    def write(self, events: Iterable[Event]) -> str:
        """Make checked events durable, and return their token."""

    def wait(self, token: str, timeout: float, stored_lists: bool) -> bool: ...

    def ask(self, question: Callable[[Reads], T]) -> T: ...

    def users(self) -> Iterator[str]: ...

    def status(self) -> Status: ...

    def ping(self) -> None: ...

    def close(self) -> None: ...
