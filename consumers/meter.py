"""Live measurements: recall of the published lists, and the time from event to list."""

import random
import time
from collections import deque
from typing import Any

import numpy as np

from stream_rec.events import Event
from stream_rec.ranker import Wish
from stream_rec.recommender import Recommender
from stream_rec.status import Window
from stream_rec.store import activity, reader
from stream_rec.store.connection import Store

SECONDS = 5.0  # of a window
TOP = 10
CHECKS_A_SECOND = 100  # at most; a random sample stands for the other events
TIMED = 64  # records of a batch, at most


class Meter:
    def __init__(self, model: Recommender, store: Store) -> None:
        self._model, self._store = model, store
        self._window: Window | None = None
        self._unlisted: deque[tuple[int, list[float]]] = deque(maxlen=10_000)  # round, record times
        self._delays: list[float] = []
        self._share = 1.0  # of the events that are checked

    def check(self, events: list[Event]) -> None:
        """Call before learning: was each liked item in the list that its user could have seen?"""
        sample = random.sample(events, min(np.random.binomial(len(events), self._share), TIMED))
        liked = [event for event in sample if self._is_liked(event)]
        keys = (self._store.keys.top(event.user) for event in liked)
        for event, top in zip(liked, reader.leaders(self._store, keys, TOP), strict=True):
            trending_hit = self._is_trending(event)
            window = self._current()
            window.asked += 1
            window.trending_hits += trending_hit
            window.hits += str(event.item) in top if top else trending_hit

    def count(self, events: int, records: list[Any], round: int) -> None:
        """The records will be in the lists once this round is finished."""
        self._current().events += events
        timed = records[:: len(records) // TIMED + 1]
        self._unlisted.append((round, [record.timestamp / 1000 for record in timed]))

    def listed(self, round: int) -> None:
        now = time.time()
        while self._unlisted and self._unlisted[0][0] <= round:
            self._current()
            self._delays += (max(now - sent, 0) for sent in self._unlisted.popleft()[1])

    def flush(self, unfinished: bool = False) -> None:
        window = self._window
        if window and (unfinished or time.time() >= window.time + SECONDS):
            if self._delays:
                delays = np.percentile(self._delays, [50, 99]).tolist()
                window.event_to_list_p50, window.event_to_list_p99 = delays
            self._share = min(CHECKS_A_SECOND * SECONDS / max(window.events, 1), 1)
            self._window, self._delays = None, []
            activity.add_window(self._store, window)

    def _current(self) -> Window:
        self.flush()
        self._window = self._window or Window(time.time() // SECONDS * SECONDS, SECONDS)
        return self._window

    def _is_liked(self, event: Event) -> bool:
        if event.type != "rating":
            return False
        if event.rating is None:
            return not self._model.engine.popularity.has_ratings
        return event.rating >= self._model.settings.liked_from

    def _is_trending(self, event: Event) -> bool:
        engine = self._model.engine
        query = engine.history.query(engine.state.users.find(event.user))
        trending = self._model.ranker.trending(query, Wish(TOP))
        return engine.state.items.find(event.item) in trending.items
