"""Teaching the model its journalled events, in turns short enough to answer requests between."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from itertools import islice

from stream_rec.events import Event
from stream_rec.ranking.ranker import Selection
from stream_rec.runtime.status import Window
from stream_rec.runtime.tally import TOP, Tally, is_liked
from stream_rec.storage.folder import Folder

# A careful turn checks one list and logs training examples, which costs far more than learning.
# So while events pile up, a hurried turn that does neither follows each careful one.
CAREFUL_TURN, HURRIED_TURN = 8, 512  # events
HURRY_FROM = 2_000  # events waiting
LONGEST_RUN = 0.02  # seconds
KEPT_WINDOWS = 720


class Learner:
    def __init__(self, folder: Folder) -> None:
        self._model, self._notes = folder.core, folder.notes
        self._waiting: deque[Event] = deque()
        self._arrivals: deque[tuple[int, float]] = deque()  # where a write ends, and when it came
        self._moved = asyncio.Event()
        self._may_run_until = 0.0
        self._windows: deque[Window] = deque(maxlen=KEPT_WINDOWS)
        self._tally = Tally(self._windows.append)
        #: While this is held the model stands still, and another thread may read it.
        self.pause = asyncio.Lock()

    @property
    def position(self) -> int:
        return self._notes.position

    @property
    def lag(self) -> int:
        return len(self._waiting)

    def windows(self) -> list[Window]:
        self._tally.flush()
        return list(self._windows)

    def add(self, events: Sequence[Event], arrived: float) -> None:
        self._waiting.extend(events)
        self._arrivals.append((self.position + self.lag, arrived))
        self._announce()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._moved.wait()

    async def run(self) -> None:
        while True:
            await self.until(lambda: self._waiting)
            await self._turn(careful=True)
            if self.lag >= HURRY_FROM:
                await self._turn(careful=False)

    async def _turn(self, careful: bool) -> None:
        async with self.pause:
            events = list(islice(self._waiting, CAREFUL_TURN if careful else HURRIED_TURN))
            if careful and is_liked(self._model, events[0]):
                self._check_list(events[0])
            self._model.apply(events, backlog=0 if careful else None)
            self._advance(len(events))
        await self._give_way()

    async def _give_way(self) -> None:
        """Learning may run as long as requests just did, so that a flood cannot starve it."""
        if (now := time.monotonic()) >= self._may_run_until:
            await asyncio.sleep(0)
            self._may_run_until = time.monotonic() + min(time.monotonic() - now, LONGEST_RUN)

    def _advance(self, count: int) -> None:
        for _ in range(count):
            self._waiting.popleft()
        self._notes.position += count
        self._tally.learned(count)
        while self._arrivals and self._arrivals[0][0] <= self.position:
            self._tally.listed([time.time() - self._arrivals.popleft()[1]])
        self._announce()

    def _check_list(self, event: Event) -> None:
        """Did the user's list, as it stands before a liked event, hold that event's item?"""
        engine, ranker = self._model.engine, self._model.ranker
        query = engine.history.query(engine.state.users.find(event.user))
        item = engine.state.items.find(event.item)
        lists = ranker.top(query, Selection(TOP)), ranker.trending(query, Selection(TOP))
        self._tally.checked(*(item in top.items for top in lists))

    def _announce(self) -> None:
        self._moved.set()
        self._moved.clear()
