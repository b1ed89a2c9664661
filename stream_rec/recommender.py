"""The recommender in one process: ids and checks outside, rows and kernels inside."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from stream_rec.events import Event, checks, frames
from stream_rec.events.checks import Id
from stream_rec.models.engine import Engine
from stream_rec.ranking.candidates import NO_ITEMS
from stream_rec.ranking.examples import Examples
from stream_rec.ranking.ranker import ListRequest, Ranked, Ranker
from stream_rec.ranking.training import Outcome, Retrain, train
from stream_rec.settings import Settings, stored
from stream_rec.state.cells import RATE, UNRATE, VIEW, read_cells, to_rating, to_stars
from stream_rec.state.history import CHUNK, EVENT, Query, as_events
from stream_rec.state.vocabulary import UNKNOWN
from stream_rec.storage import model_file
from stream_rec.verbs import Entry, Item, Rated, Verbs

SLICE = 1 << 18  # rows of a frame that are turned into events at a time


class Recommender(Verbs):
    """Learns from each event at once, and answers from memory. Not safe across threads.

    >>> rec = Recommender()
    >>> rec.learn_one("ann", "heat", 4.5)
    >>> rec.learn_one("bo", "heat", 5)
    >>> rec.learn_one("bo", "alien", 4)
    >>> [(entry.item, entry.because) for entry in rec.recommend("ann")]
    [('alien', ('heat',))]
    """

    def __init__(self, **settings: Any) -> None:
        self.settings = Settings.of(**settings)
        self.engine = Engine(self.settings)
        self.ranker = Ranker(self.engine)
        self.examples = Examples(self.ranker.builder)
        #: Off where another thread or process does the training.
        self.retrains_itself = True
        #: Events known to be waiting. Examples that they would push out are not logged.
        self.backlog = 0
        #: Plain JSON that is saved with the model, such as Kafka offsets.
        self.extras: dict[str, Any] = {}
        self._users, self._items = self.engine.state.users, self.engine.state.items
        # Single events wait here until an answer is needed: kernels are far faster in batches.
        self._waiting: list[tuple[int, int, float, int, float]] = []
        self._most_waiting = 1

    def learn_one(self, user: Id, item: Id, rating: Any = None, timestamp: Any = None) -> None:
        self._wait(
            checks.check_id("user", user),
            checks.check_id("item", item),
            None if rating is None else checks.check_rating(rating, self.settings.scale),
            None if timestamp is None else checks.check_time(timestamp),
        )

    def apply(self, events: Sequence[Event]) -> None:
        for event in events:
            if event.type == "rating":
                self._wait(event.user, event.item, event.rating, event.timestamp)
            elif event.type == "unrate":
                self._wait(event.user, event.item, None, event.timestamp, UNRATE)
            elif event.type == "item":
                self.flush()
                row = self._items.add(event.item)
                self.engine.describe_item(row, event.title, event.categories, event.hidden)
            elif (user := self._users.find(event.user)) != UNKNOWN:
                self.flush()
                self.examples.forget(user)
                self.engine.forget(user)

    def learn_many(self, frame: Any) -> None:
        self._learn_columns(frames.ratings(frame, self.settings.scale))
        self._retrain_if_due()

    def flush(self) -> None:
        """Learn the events that are waiting. Every verb that reads does this first."""
        if self._waiting:
            events, self._waiting = np.array(self._waiting, EVENT), []
            self._learn(events)
            self._retrain_if_due()

    def recommend(
        self, user: Id, n: int = 10, exclude: Iterable[Id] = (), category: str | None = None
    ) -> list[Entry]:
        request, query = self._request(n, exclude, category), self._query(user)
        return self._entries(self.ranker.top(query, request), query)

    def recommend_after(
        self,
        recent: Iterable[Id],
        n: int = 10,
        exclude: Iterable[Id] = (),
        category: str | None = None,
    ) -> list[Entry]:
        request, rows = self._request(n, exclude, category), self._known("recent", recent)
        self.flush()
        query = self.engine.history.visitor(list(dict.fromkeys(rows[::-1]))[::-1])
        return self._entries(self.ranker.top(query, request), query)

    def similar(
        self, item: Id, n: int = 10, exclude: Iterable[Id] = (), category: str | None = None
    ) -> list[Entry]:
        request, row = self._request(n, exclude, category), self._find_item(item)
        self.flush()
        return [] if row == UNKNOWN else self._entries(self.ranker.similar(row, request))

    def rank(self, user: Id, items: Iterable[Id]) -> list[Id]:
        given = {str(item): item for item in checks.check_ids("items", items)}
        rows = np.array(self._known("items", given.values()), np.int32)
        ranked = self.ranker.rank(self._query(user), rows).items.tolist()
        return [given.pop(str(self._items.values[row])) for row in ranked] + list(given.values())

    def predict_one(self, user: Id, item: Id) -> float:
        stars = self.ranker.predict(self._query(user), self._find_item(item))
        return to_rating(stars, self.settings.scale)

    def history(self, user: Id) -> list[Rated]:
        cells = read_cells(self._query(user).cells, self.settings.scale)
        return [Rated(self._items.values[item], rating, when) for item, rating, when in cells]

    def items(self, items: Iterable[Id]) -> list[Item]:
        return [
            self.engine.catalogue[self._items.find(id)] for id in checks.check_ids("items", items)
        ]

    def users(self) -> list[Id]:
        return [user for user in self._users.values if user is not None]

    def single_lists(self, user: Id, n: int = 10) -> dict[str, list[Id]]:
        """What each model would recommend alone, and popularity and trending."""
        lists = self.ranker.single_lists(self._query(user), checks.check_length(n))
        ids = self._items.values
        return {name: [ids[row] for row in top.items.tolist()] for name, top in lists.items()}

    def retrain(self) -> Retrain | None:
        """Fit a blender, and serve it if it is better. None if there is too little to fit to."""
        outcome = self.training_job()()
        if outcome is None:
            return None
        self.ranker.versions.record(outcome)
        return outcome.retrain

    def training_job(self) -> Callable[[], Outcome | None]:
        """The slow part of `retrain`, which may run in another thread or process."""
        self.flush()
        versions = self.ranker.versions
        versions.schedule_after(self.engine.history.steps)
        blenders = versions.current, versions.fixed, versions.next_version
        return partial(train, self.examples.latest(), *blenders, self.settings.seed)

    @property
    def retrain_is_due(self) -> bool:
        return self.settings.blend and self.engine.history.steps >= self.ranker.versions.due

    def rollback(self) -> None:
        """Go back to the blender before the one that serves."""
        self.flush()
        self.ranker.versions.rollback()

    @property
    def retrains(self) -> list[Retrain]:
        return self.ranker.versions.retrains

    def importance(self) -> dict[str, float]:
        """How much each feature moves the blender's scores, as shares, greatest first."""
        shares = self.ranker.versions.current.importance.tolist()
        named = zip(self.ranker.builder.names, shares, strict=True)
        return {name: share for name, share in sorted(named, key=lambda pair: -pair[1]) if share}

    def save(self, path: str | Path) -> None:
        """Write one file, whole or not at all."""
        self.flush()
        state, settings = self.engine.state, msgspec.to_builtins(self.settings)
        header = {"settings": settings, "tables": model_file.layouts(state), "extras": self.extras}
        parts = model_file.dump_tables(state), self.examples.dump(), self.ranker.versions.dump()
        model_file.write(path, header, (array for part in parts for array in part))

    @classmethod
    def load(cls, path: str | Path) -> "Recommender":
        with model_file.read(path) as (header, arrays):
            loaded = cls(**stored(header["settings"]))
            if header["tables"] != model_file.layouts(loaded.engine.state):
                raise ValueError("its tables are not those of the models that it names")
            model_file.restore_tables(loaded.engine.state, arrays)
            loaded.examples.restore(arrays)
            loaded.ranker.versions.restore(arrays)
            loaded.extras = header["extras"]
        return loaded

    def _wait(
        self, user: Id, item: Id, rating: float | None, when: float | None, action: int = VIEW
    ) -> None:
        stars = math.nan
        if rating is not None:
            stars, action = to_stars(rating, self.settings.scale), RATE
        when = time.time() if when is None else when
        self._waiting.append((self._users.add(user), self._items.add(item), stars, action, when))
        if len(self._waiting) >= self._most_waiting:
            self.flush()

    def _learn_columns(self, ratings: frames.Ratings) -> None:
        self.flush()
        users, items = self._users.add_all(*ratings.users), self._items.add_all(*ratings.items)
        for start in range(0, len(ratings.times), SLICE):
            part = slice(start, start + SLICE)
            rows = users[ratings.users.codes[part]], items[ratings.items.codes[part]]
            stars = to_stars(ratings.ratings[part], self.settings.scale)
            events = as_events(*rows, stars, ratings.times[part])
            self._learn(events, following=len(ratings.times) - start - len(events))

    def _learn(self, events: np.ndarray, following: int = 0) -> None:
        if self.settings.blend:
            self.examples.learn(events, self.backlog + following)
        else:
            self.engine.learn(events)

    def _retrain_if_due(self) -> None:
        """Batches of single events end where a retrain is due, whether or not anyone asks."""
        if self.retrains_itself and self.retrain_is_due:
            self.retrain()
        until_due = self.ranker.versions.due - self.engine.history.steps
        self._most_waiting = until_due if 0 < until_due < CHUNK else CHUNK

    def _query(self, user: Id) -> Query:
        row = self._users.find(checks.check_id("user", user))
        self.flush()
        return self.engine.history.query(row)

    def _find_item(self, item: Id) -> int:
        return self._items.find(checks.check_id("item", item))

    def _known(self, field: str, items: Iterable[Id]) -> list[int]:
        rows = map(self._items.find, checks.check_ids(field, items))
        return [row for row in rows if row != UNKNOWN]

    def _request(self, n: int, exclude: Iterable[Id], category: str | None) -> ListRequest:
        excluded = self._known("exclude", exclude)
        return ListRequest(
            checks.check_length(n),
            np.array(sorted(excluded), np.int32) if excluded else NO_ITEMS,
            None if category is None else checks.check_category(category),
        )

    def _entries(self, top: Ranked, query: Query | None = None) -> list[Entry]:
        id_of = self._items.values.__getitem__
        reasons = self.ranker.reasons(query, top.items) if query else [()] * len(top.items)
        return list(map(Entry, map(id_of, top.items.tolist()), top.scores.tolist(), reasons))
