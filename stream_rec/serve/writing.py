"""Journalling posts. Those that arrive while the disk is busy share its next write."""

import asyncio
import time
from collections.abc import Sequence

from stream_rec.events import Event
from stream_rec.events.clock import Clock
from stream_rec.serve.learning import Learner
from stream_rec.storage.journal import Journal

MOST_LAG = 20_000  # events; posts wait for the learner beyond this


class Writer:
    def __init__(self, journal: Journal, learner: Learner) -> None:
        self._journal, self._learner = journal, learner
        self._turn = asyncio.Lock()  # at the journal
        self._clock = Clock()
        self._group: list[Event] = []
        self._commit: asyncio.Task[int] | None = None
        #: The position after the latest erasure.
        self.erased_at = 0

    async def write(self, events: Sequence[Event]) -> int:
        """Return the position after the events, once they are on disk."""
        if self._learner.lag > MOST_LAG:
            await self._learner.until(lambda: self._learner.lag <= MOST_LAG)
        now = time.time()
        self._group += (self._clock.dated(event, now) for event in events)
        self._commit = self._commit or asyncio.create_task(self._commit_group(now))
        return await asyncio.shield(self._commit)

    async def begin_file(self) -> int:
        async with self._turn:
            return await asyncio.to_thread(self._journal.begin_file)

    async def ping(self) -> None:
        try:
            await asyncio.to_thread(self._journal.check)
        except OSError as error:
            raise _unwritable(error) from error

    async def _commit_group(self, arrived: float) -> int:
        async with self._turn:
            events, self._group, self._commit = self._group, [], None
            try:
                await asyncio.to_thread(self._journal.append, events)
            except OSError as error:
                raise _unwritable(error) from error
            self._learner.add(events, arrived)
            if any(event.type == "forget" for event in events):
                self.erased_at = self._journal.end
            return self._journal.end


def _unwritable(error: OSError) -> OSError:
    return OSError(f"the journal cannot be written: {error.strerror}")
