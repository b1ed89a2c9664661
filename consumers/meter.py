"""Live measurements: recall of the published lists, and the time from event to list."""

import random
import time
from collections import deque
from typing import Any

import numpy as np

from stream_rec.events import Event
from stream_rec.ranking.ranker import Selection
from stream_rec.runtime.core import Core
from stream_rec.runtime.status import Window
from stream_rec.runtime.tally import TOP, Tally, is_liked
from stream_rec.storage.redis import activity, reader
from stream_rec.storage.redis.connection import Store

CHECKS_A_SECOND = 30  # at most; a random sample stands for the other events
SAMPLE = 64  # records of one batch that are checked or timed, at most


class Meter:
    def __init__(self, model: Core, store: Store) -> None:
        self._model, self._store = model, store
        self.tally = Tally(self._keep)
        self._unlisted: deque[tuple[int, list[float]]] = deque(maxlen=10_000)  # round, record times
        self._share = 1.0  # of the events that are checked

    def check(self, events: list[Event]) -> None:
        """Call before learning: was each liked item in the list that its user could have seen?"""
        sample = random.sample(events, min(np.random.binomial(len(events), self._share), SAMPLE))
        if liked := [event for event in sample if is_liked(self._model, event)]:
            keys = (self._store.keys.top(event.user) for event in liked)
            for event, top in zip(liked, reader.leaders(self._store, keys, TOP), strict=True):
                trending_hit = self._is_trending(event)
                self.tally.checked(str(event.item) in top if top else trending_hit, trending_hit)

    def count(self, events: int, records: list[Any], round: int) -> None:
        """The records will be in the lists once this round is finished."""
        self.tally.learned(events)
        timed = records[:: len(records) // SAMPLE + 1]
        self._unlisted.append((round, [record.timestamp / 1000 for record in timed]))

    def listed(self, round: int) -> None:
        now = time.time()
        while self._unlisted and self._unlisted[0][0] <= round:
            self.tally.listed(max(now - sent, 0) for sent in self._unlisted.popleft()[1])

    def _keep(self, window: Window) -> None:
        self._share = min(CHECKS_A_SECOND * window.seconds / max(window.events, 1), 1)
        activity.add_window(self._store, window)

    def _is_trending(self, event: Event) -> bool:
        engine = self._model.engine
        query = engine.history.query(engine.state.users.find(event.user))
        trending = self._model.ranker.trending(query, Selection(TOP))
        return engine.state.items.find(event.item) in trending.items
