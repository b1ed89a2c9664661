"""The recommender in one process."""

import io
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from stream_rec.events import Event, checks, frames
from stream_rec.events.checks import Id
from stream_rec.ranking.answers import Answers
from stream_rec.ranking.training import Retrain
from stream_rec.runtime import training
from stream_rec.runtime.core import Core
from stream_rec.runtime.erasure import clock_after
from stream_rec.runtime.locks import ReadWriteLock
from stream_rec.settings import Settings
from stream_rec.state.history import CHUNK, Query
from stream_rec.state.vocabulary import UNKNOWN
from stream_rec.storage import model_file
from stream_rec.verbs import Verbs


class Recommender(Answers, Verbs):
    """Learns from each event at once, and answers from memory.

    Threads may share one. They read side by side, and go on reading while a blender is fitted.

    >>> rec = Recommender()
    >>> rec.learn_one("ann", "heat", 4.5)
    >>> rec.learn_one("bo", "heat", 5)
    >>> rec.learn_one("bo", "alien", 4)
    >>> [(entry.item, entry.because) for entry in rec.recommend("ann")]
    [('alien', ('heat',))]
    """

    # Single events wait here until an answer is needed: kernels are far faster in batches.
    _waiting: list[Event]

    def __init__(self, **settings: Any) -> None:
        self._adopt(Core(Settings.of(**settings)))

    @classmethod
    def of(cls, core: Core) -> "Recommender":
        recommender = cls.__new__(cls)
        recommender._adopt(core)
        return recommender

    @classmethod
    def load(cls, path: str | Path) -> "Recommender":
        return cls.of(model_file.load(path))

    def save(self, path: str | Path) -> None:
        """Write one file, whole or not at all."""
        self.flush()
        with self._lock.reading():
            model_file.save(self.core, path)

    def __getstate__(self) -> tuple[bytes, list[type]]:
        """The model file's bytes, and the models' classes so that unpickling imports them."""
        self.flush()
        with self._lock.reading():
            model_file.write(self.core, file := io.BytesIO())
        return file.getvalue(), [type(model) for model in self.engine.models]

    def __setstate__(self, state: tuple[bytes, list[type]]) -> None:
        self._adopt(model_file.read(io.BytesIO(state[0]), "the pickle"))

    def learn_one(
        self,
        user: Id,
        item: Id,
        rating: Any = None,
        timestamp: Any = None,
        kind: str | None = None,
        **others: Any,
    ) -> None:
        if others:
            return super().learn_one(user, item, rating, timestamp, kind, **others)
        event = Event(
            checks.check_id("user", user),
            checks.check_id("item", item),
            None if rating is None else checks.check_rating(rating, self.settings.scale),
            None if timestamp is None else checks.check_time(timestamp),
            kind=None if kind is None else checks.check_kind(kind),
        )
        return self._queue(self._clock.dated(event, time.time()))

    def apply(self, events: Sequence[Event]) -> None:
        now = time.time()
        for event in events:
            self._queue(self._clock.dated(event, now))

    def learn_many(self, frame: Any) -> None:
        ratings = self._clock.dated_columns(frames.ratings(frame, self.settings.scale), time.time())
        self.flush()
        with self._lock.writing():
            self.core.learn_columns(ratings)
        self._retrain_if_due()

    def flush(self) -> None:
        """Learn the events that are waiting. Every verb that reads does this first."""
        if self._waiting:
            with self._lock.writing():
                events = self._waiting.copy()
                del self._waiting[: len(events)]  # other threads may be appending
                self.core.apply(events)
            self._retrain_if_due()

    def users(self) -> list[Id]:
        with self._reading(None):
            return [user for user in self.engine.state.users.values if user is not None]

    def retrain(self) -> Retrain | None:
        """Fit a blender, and serve it if it is better. None if there is too little to fit to."""
        self.flush()
        with self._training:
            return self._retrain()

    def rollback(self) -> None:
        """Go back to the blender before the one that serves."""
        self.flush()
        with self._training, self._lock.writing():
            self.ranker.versions.rollback()

    @property
    def retrains(self) -> list[Retrain]:
        return self.ranker.versions.retrains

    def importance(self) -> dict[str, float]:
        """How much each feature moves the blender's scores, as shares, greatest first."""
        shares = self.ranker.versions.current.importance.tolist()
        named = zip(self.ranker.builder.names, shares, strict=True)
        return {name: share for name, share in sorted(named, key=lambda pair: -pair[1]) if share}

    def _adopt(self, core: Core) -> None:
        super().__init__(core.ranker)
        self.core = core
        self._lock, self._training = ReadWriteLock(), threading.Lock()
        self._clock, self._waiting = clock_after(core.engine, core.redated), []
        self._most_waiting = 1

    def _queue(self, event: Event) -> None:
        self._waiting.append(event)
        if len(self._waiting) >= self._most_waiting:
            self.flush()

    def _retrain(self) -> Retrain | None:
        with self._lock.writing():
            fit = training.job(self.core)
        if (outcome := fit()) is None:
            return None
        with self._lock.writing():
            self.ranker.versions.record(outcome)
        return outcome.retrain

    def _retrain_if_due(self) -> None:
        """Batches of single events end where a retrain is due, whether or not anyone asks."""
        if training.is_due(self.core) and not training.has_news(self.core):
            self.ranker.versions.schedule_after(self.engine.history.steps)
        if training.is_due(self.core) and not self._training.locked():
            with self._training:
                self._retrain()
        until_due = self.ranker.versions.due - self.engine.history.steps
        self._most_waiting = until_due if 0 < until_due < CHUNK else CHUNK

    @contextmanager
    def _reading(self, user: Id | None) -> Iterator[Query]:
        self.flush()
        with self._lock.reading():
            row = UNKNOWN if user is None else self.engine.state.users.find(user)
            yield self.engine.history.query(row)
