"""Counting live measurements into windows, and summing windows up, wherever the learner runs."""

import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from stream_rec.events import Event
from stream_rec.runtime.status import Status, Window

if TYPE_CHECKING:
    from stream_rec.runtime.core import Core

SECONDS = 5.0  # of a window
TOP = 10  # places of a list that live recall looks at
RECALL_SAMPLE = 5_000  # live recall is over the latest windows that hold so many checked events


class Tally:
    """Hands each finished window to `on_window`. No window is made while nothing happens."""

    def __init__(self, on_window: Callable[[Window], None]) -> None:
        self._on_window = on_window
        self._window: Window | None = None
        self._delays: list[float] = []

    def learned(self, events: int) -> None:
        self._current().events += events

    def checked(self, hit: bool, trending_hit: bool) -> None:
        window = self._current()
        window.asked += 1
        window.hits += hit
        window.trending_hits += trending_hit

    def listed(self, delays: Iterable[float]) -> None:
        """Seconds that some events took to reach the lists."""
        self._current()
        self._delays += delays

    def flush(self, unfinished: bool = False) -> None:
        window = self._window
        if window and (unfinished or time.time() >= window.time + SECONDS):
            if self._delays:
                delays = np.percentile(self._delays, [50, 99]).tolist()
                window.event_to_list_p50, window.event_to_list_p99 = delays
            self._window, self._delays = None, []
            self._on_window(window)

    def _current(self) -> Window:
        self.flush()
        self._window = self._window or Window(time.time() // SECONDS * SECONDS, SECONDS)
        return self._window


def is_liked(model: "Core", event: Event) -> bool:
    if event.type != "rating":
        return False
    if event.rating is None:
        return not model.engine.popularity.has_ratings
    return event.rating >= model.settings.liked_from


def summarise(status: Status) -> Status:
    """Fill in the fields that follow from `blenders` and `windows`."""
    if status.blenders:
        status.blenders[-1] = live = replace(status.blenders[-1], live=True)
        status.blender, status.blender_age = live.version, time.time() - live.trained_at
    asked = hits = trending_hits = 0
    for window in reversed(status.windows):
        if status.event_to_list_p99 is None:
            status.event_to_list_p50 = window.event_to_list_p50
            status.event_to_list_p99 = window.event_to_list_p99
        if asked < RECALL_SAMPLE:
            asked, hits = asked + window.asked, hits + window.hits
            trending_hits += window.trending_hits
    if asked:
        status.recall, status.trending_recall = hits / asked, trending_hits / asked
    return status
