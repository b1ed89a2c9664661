"""A lock that many readers may hold at once, or one writer."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class ReadWriteLock:
    """Readers who come after a waiting writer queue behind it. Neither side is reentrant."""

    def __init__(self) -> None:
        self._turn = threading.Lock()  # a writer keeps it, and a reader only passes through
        self._readers: set[int] = set()
        self._reader_left = threading.Condition()

    @contextmanager
    def reading(self) -> Iterator[None]:
        thread = threading.get_ident()
        try:
            with self._turn:
                self._readers.add(thread)
            yield
        finally:
            self._readers.discard(thread)
            if self._turn.locked():
                with self._reader_left:
                    self._reader_left.notify()

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._turn:
            if self._readers:
                with self._reader_left:
                    self._reader_left.wait_for(lambda: not self._readers)
            yield
