"""Live measurements: recall of the lists, and the time from an event to its list."""

import random
import time
from collections.abc import Callable, Sequence

import numpy as np

from stream_rec.events import Event
from stream_rec.ranking.ranker import Selection
from stream_rec.runtime.budget import Budget
from stream_rec.runtime.core import Core
from stream_rec.runtime.status import Window

SECONDS = 5.0  # of a window
TOP = 10  # places of a list that live recall looks at
CHECKS_A_SECOND, CHECKS_AT_ONCE = 15, 8  # a random sample stands for the other events


class Meter:
    """Hands each finished window to `keep`. No window is made while nothing happens."""

    def __init__(self, core: Core, keep: Callable[[Window], None]) -> None:
        self._core, self._keep = core, keep
        self._budget = Budget(CHECKS_A_SECOND, CHECKS_AT_ONCE)
        self._window: Window | None = None
        self._delays: list[float] = []

    def check(self, events: Sequence[Event]) -> None:
        """Call before learning: was each liked item in the list that its user could have seen?"""
        if (allowed := int(self._budget.left())) <= 0:
            return
        liked = [event for event in events if self._is_liked(event)]
        for event in random.sample(liked, min(len(liked), allowed)):
            self._budget.spend(1)
            self._check(event)

    def count(self, events: int, arrivals: Sequence[float]) -> None:
        """Call once lists reflect the events, some of which were written at these times."""
        if arrivals:
            self._current().events += events
            self._delays += (max(time.time() - arrived, 0) for arrived in arrivals)

    def flush(self, unfinished: bool = False) -> None:
        window = self._window
        if window and (unfinished or time.time() >= window.time + SECONDS):
            if self._delays:
                delays = np.percentile(self._delays, [50, 99]).tolist()
                window.event_to_list_p50, window.event_to_list_p99 = delays
            self._window, self._delays = None, []
            self._keep(window)

    def _current(self) -> Window:
        self._window = self._window or Window(time.time() // SECONDS * SECONDS, SECONDS)
        return self._window

    def _check(self, event: Event) -> None:
        state, ranker, window = self._core.state, self._core.ranker, self._current()
        query = self._core.engine.history.query(state.users.find(event.user))
        item = state.items.find(event.item)
        window.asked += 1
        window.hits += item in ranker.top(query, Selection(TOP)).items
        window.trending_hits += item in ranker.trending(query, Selection(TOP)).items

    def _is_liked(self, event: Event) -> bool:
        """As a replay has it: a view counts only in a stream that has no ratings."""
        settings = self._core.settings
        if event.type != "rating" or settings.worth(event.kind) <= 0:
            return False
        if event.rating is not None:
            return event.rating >= settings.liked_from
        return event.kind not in (None, "view") or not self._core.engine.popularity.has_ratings
