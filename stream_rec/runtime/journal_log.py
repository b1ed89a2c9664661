"""A folder's journal as the learning loop's log."""

import threading
from collections import deque
from collections.abc import Sequence

from stream_rec.events import Event
from stream_rec.runtime.loop import Batch
from stream_rec.storage.journal import Journal

BATCH = 512  # events
MOST_BACKLOG = 20_000  # events; beyond this, writers wait for the loop


class JournalLog:
    """Writers and the loop are different threads."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._writing = journal, threading.Lock()
        self._waiting: deque[Batch] = deque()
        self._moved = threading.Condition()
        self.backlog = 0

    def append(self, events: Sequence[Event], arrived: float) -> int:
        """Return the position after the events, once they are on disk."""
        with self._moved:
            self._moved.wait_for(lambda: self.backlog <= MOST_BACKLOG)
        with self._writing:
            self._journal.append(events)
            end = self._journal.end
            offsets = range(end - len(events), end)
            parts = [slice(at, at + BATCH) for at in range(0, len(events), BATCH)]
            with self._moved:
                for part in parts:
                    own = offsets[part]
                    self._waiting.append(Batch(0, events[part], own, own.stop, [arrived]))
                self.backlog += len(events)
                self._moved.notify_all()
        return end

    def begin_file(self) -> int:
        with self._writing:
            return self._journal.begin_file()

    def read(self, seconds: float) -> list[Batch]:
        batches: list[Batch] = []
        with self._moved:
            if not self._waiting:
                self._moved.wait(seconds)
            enough = self.backlog - BATCH
            while self._waiting and self.backlog > enough:
                batches.append(self._waiting.popleft())
                self.backlog -= len(batches[-1].events)
            self._moved.notify_all()
        return batches

    def wake(self) -> None:
        with self._moved:
            self._moved.notify_all()
