"""Test, then learn: the loop that docs/evaluation.md describes."""

import random
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import log2
from typing import Any, NamedTuple

from stream_rec.events.checks import Id

from .streams import Row

SAMPLE_SEED = 1
HISTORY_FROM = (0, 1, 2, 5, 10, 20, 50, 100, 200)  # the bands of history length
USER_GROUPS = 32  # a user's events are alike, so margins of error compare groups of users
MEAN = "running mean"


class Rules(NamedTuple):
    n: int
    every: int
    liked_from: float | None  # None where the stream has no ratings: its views count as liked
    exclude_seen: str
    window: int  # events


class Slice(NamedTuple):
    """Where a scored event falls."""

    window: int
    history: int
    group: int


@dataclass
class Tally:
    """What one source of lists has got right."""

    liked_hits: Counter[Slice] = field(default_factory=Counter)
    gain: float = 0.0
    hits: int = 0
    hit_ratings: int = 0
    hit_rating_sum: float = 0.0
    listed: set[Id] = field(default_factory=set)

    def add_hit(self, place: int, rating: float | None, liked_in: Slice | None) -> None:
        self.hits += 1
        if rating is not None:
            self.hit_ratings += 1
            self.hit_rating_sum += rating
        if liked_in:
            self.liked_hits[liked_in] += 1
            self.gain += 1 / log2(place + 2)


@dataclass
class User:
    group: int
    events: int = 0
    seen: set[Id] = field(default_factory=set)  # what may not be in their list


class Run:
    """Scores models side by side. The first is the subject.

    A model gives a list by `recommend`, more by `single_lists`, and ratings by `predict_one`.
    """

    def __init__(self, models: dict[str, Any], rules: Rules) -> None:
        self.models, self.rules = models, rules
        self.subject = next(iter(models))
        self.events = self.lists = self.short_lists = self.scored = self.repeats = 0
        self.users: dict[Id, User] = {}
        self.known: dict[Id, Id] = {}  # to itself, so that histories share one copy of an id
        self.liked: Counter[Slice] = Counter()
        self.tallies: dict[str, Tally] = defaultdict(Tally)
        self.predicted: Counter[int] = Counter()  # by window, as are the next two
        self.squared_errors: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        self.window_times: dict[int, float] = {}
        self._ratings, self._rating_sum = 0, 0.0
        self._sample = random.Random(SAMPLE_SEED)
        self._listers = _methods(models, "recommend")
        self._single_listers = _methods(models, "single_lists").values()
        self._predictors = _methods(models, "predict_one")
        self._learners = _methods(models, "learn_one").values()

    def step(self, moment: list[Row]) -> None:
        """Ask for every list before teaching any event of the moment."""
        by_user: dict[Id, list[Row]] = {}
        for row in moment:
            by_user.setdefault(row[0], []).append(row)
        for user in by_user:
            if user not in self.users:
                self.users[user] = User(len(self.users) % USER_GROUPS)
        sampled = {user for user in by_user if not self._sample.randrange(self.rules.every)}
        window = self.events // self.rules.window
        for user, rows in by_user.items():
            if user in sampled:
                self._score(self.users[user], self._ask(user), rows, window)
        for row in moment:
            self._teach(row, predict=row[0] in sampled)

    def _ask(self, user: Id) -> dict[str, list[Id]]:
        n = self.rules.n
        lists = {name: _ids(recommend(user, n))[:n] for name, recommend in self._listers.items()}
        for single_lists in self._single_listers:
            lists = lists | single_lists(user, n) | lists
        self.lists += 1
        possible = min(n, len(self.known) - len(self.users[user].seen))
        self.short_lists += len(lists[self.subject]) < possible
        return lists

    def _score(self, user: User, lists: dict[str, list[Id]], rows: list[Row], window: int) -> None:
        for name, top in lists.items():
            self.tallies[name].listed.update(top)
        where = Slice(window, bisect_right(HISTORY_FROM, user.events) - 1, user.group)
        for _, item, rating, _ in rows:
            if item in user.seen:
                self.repeats += 1
                continue
            self.scored += 1
            liked = self._is_liked(rating)
            if liked:
                self.liked[where] += 1
            if item in self.known:  # an item's first event is a miss, whatever a model knows
                for name, top in lists.items():
                    if item in top:
                        self.tallies[name].add_hit(
                            top.index(item), rating, where if liked else None
                        )

    def _is_liked(self, rating: float | None) -> bool:
        liked_from = self.rules.liked_from
        return liked_from is None or (rating is not None and rating >= liked_from)

    def _teach(self, row: Row, predict: bool) -> None:
        user, item, rating, timestamp = row
        window = self.events // self.rules.window
        if rating is not None:
            if predict and self._ratings:
                self._predict(user, item, rating, window)
            self._ratings += 1
            self._rating_sum += rating
        for learn_one in self._learners:
            learn_one(*row)
        self.events += 1
        self.window_times[window] = timestamp
        state, item = self.users[user], self.known.setdefault(item, item)
        state.events += 1
        exclude = self.rules.exclude_seen
        if exclude == "all" or (exclude == "rated" and rating is not None):
            state.seen.add(item)

    def _predict(self, user: Id, item: Id, rating: float, window: int) -> None:
        self.predicted[window] += 1
        for name, predict_one in self._predictors.items():
            self.squared_errors[name][window] += (float(predict_one(user, item)) - rating) ** 2
        self.squared_errors[MEAN][window] += (self._rating_sum / self._ratings - rating) ** 2


def _methods(models: dict[str, Any], verb: str) -> dict[str, Any]:
    return {name: getattr(model, verb) for name, model in models.items() if hasattr(model, verb)}


def _ids(entries: Iterable[Any]) -> list[Id]:
    """An entry is an id or has one as `.item`. A NumPy id's `.item` is a method."""
    found = [getattr(entry, "item", entry) for entry in entries]
    return [id() if callable(id) else id for id in found]
