"""Test, then learn: the loop that docs/evaluation.md describes."""

import inspect
import random
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from math import log2
from typing import Any, NamedTuple

from stream_rec.events.checks import Id

from .rules import ScoringRules, User
from .streams import Row

SAMPLE_SEED = 1
HISTORY_FROM = (0, 1, 2, 5, 10, 20, 50, 100, 200)  # the bands of history length
USER_GROUPS = 32  # a user's events are alike, so margins of error compare groups of users
EXAMPLES = 3  # users whose lists are kept
MEAN = "running mean"


class Slice(NamedTuple):
    """Where a scored event falls."""

    window: int
    history: int
    group: int


class ExampleList(NamedTuple):
    """One list of the subject's, between what its user did before and after."""

    user: Id
    before: tuple[Id, ...]
    listed: list[Id]
    after: list[Id]


@dataclass
class Tally:
    """What one source of lists has got right."""

    liked_hits: Counter[Slice] = field(default_factory=Counter)
    gain: float = 0.0
    hits: Counter[str] = field(default_factory=Counter)  # by the labels of `ScoringRules.labels`
    hit_ratings: int = 0
    hit_rating_sum: float = 0.0
    listed: set[Id] = field(default_factory=set)

    def add_hit(self, place: int, rating: float | None, labels: set[str], where: Slice) -> None:
        self.hits.update(labels)
        if rating is not None:
            self.hit_ratings += 1
            self.hit_rating_sum += rating
        if "liked" in labels:
            self.liked_hits[where] += 1
            self.gain += 1 / log2(place + 2)


@dataclass
class WindowTally:
    """A part of the stream: whole moments, up to so many events and this time."""

    events: int
    timestamp: float
    predicted: int = 0
    squared_errors: dict[str, float] = field(default_factory=lambda: defaultdict(float))


class ReplayRun:
    """Scores models side by side. The first is the subject.

    A model gives a list by `recommend`, more by `single_lists`, and ratings by `predict_one`.
    """

    def __init__(self, models: dict[str, Any], rules: ScoringRules) -> None:
        self.models, self.rules = models, rules
        self.subject = next(iter(models))
        self.events = self.lists = self.short_lists = self.repeats = 0
        self.users: dict[Id, User] = {}
        self.known: Counter[Id] = Counter()  # each item's events
        self.kinds: Counter[str] = Counter()
        self.scored: Counter[str] = Counter()  # by label
        self.liked: Counter[Slice] = Counter()
        self.tallies: dict[str, Tally] = defaultdict(Tally)
        self.windows: list[WindowTally] = []
        self.examples: dict[Id, ExampleList] = {}
        self.retrains: list[tuple[int, Any]] = []  # the subject's, each after so many events
        self._ratings, self._rating_sum = 0, 0.0
        self._sample = random.Random(SAMPLE_SEED)
        self._listers = _methods(models, "recommend")
        self._single_listers = _methods(models, "single_lists").values()
        self._predictors = _methods(models, "predict_one")
        self._learners = [(f, _takes_kind(f)) for f in _methods(models, "learn_one").values()]
        self._last_retrain = self._latest_retrain()

    def ask(self, moment: list[Row]) -> set[Id]:
        """Score the lists of a sample of the moment's users, and return those users."""
        if not self.windows or self._is_full(self.windows[-1]):
            self.windows.append(WindowTally(self.events, moment[0].timestamp))
        by_user = _by_user(moment)
        for user in by_user:
            if user not in self.users:
                self.users[user] = User(len(self.users) % USER_GROUPS)
        sampled = [user for user in by_user if not self._sample.randrange(self.rules.every)]
        for user in sampled:
            self._score(self.users[user], self._lists(user), by_user[user])
        return set(sampled)

    def teach(self, moment: list[Row], sampled: set[Id]) -> None:
        for row in moment:
            self._teach(row, predict=row.user in sampled)
        for user, rows in _by_user(moment).items():
            self.users[user].remember(rows, self.rules)
        self.windows[-1].events, self.windows[-1].timestamp = self.events, moment[-1].timestamp

    def _is_full(self, window: WindowTally) -> bool:
        start = self.windows[-2].events if len(self.windows) > 1 else 0
        return window.events // self.rules.window > start // self.rules.window

    def _lists(self, user: Id) -> dict[str, list[Id]]:
        n = self.rules.n
        lists = {name: _ids(recommend(user, n))[:n] for name, recommend in self._listers.items()}
        for single_lists in self._single_listers:
            lists = lists | single_lists(user, n) | lists
        self.lists += 1
        possible = min(n, len(self.known) - len(self.users[user].excluded))
        self.short_lists += len(lists[self.subject]) < possible
        return lists

    def _score(self, user: User, lists: dict[str, list[Id]], rows: list[Row]) -> None:
        for name, top in lists.items():
            self.tallies[name].listed.update(top)
        band = bisect_right(HISTORY_FROM, user.events) - 1
        where = Slice(len(self.windows) - 1, band, user.group)
        chosen, ratings = self._chosen(user, rows), {row.item: row.rating for row in rows}
        for item, labels in chosen.items():
            self.scored.update(labels)
            if "liked" in labels:
                self.liked[where] += 1
            if item in self.known:  # an item's first event is a miss, whatever a model knows
                for name, top in lists.items():
                    if item in top:
                        self.tallies[name].add_hit(top.index(item), ratings[item], labels, where)
        liked = [item for item, labels in chosen.items() if "liked" in labels]
        if liked and len(user.recent) > 1:
            self._keep(ExampleList(rows[0].user, user.recent, lists[self.subject], liked))

    def _chosen(self, user: User, rows: list[Row]) -> dict[Id, set[str]]:
        """The items of a user's moment that are scored, each once, with their labels."""
        chosen: dict[Id, set[str]] = {}
        for row in rows:
            if self.rules.is_unscored_repeat(user, row):
                self.repeats += 1
            elif labels := self.rules.labels(user, row, self.known[row.item]):
                chosen.setdefault(row.item, set()).update(labels)
        return chosen

    def _keep(self, example: ExampleList) -> None:
        """The latest, whether they hit or not."""
        self.examples.pop(example.user, None)
        self.examples[example.user] = example
        if len(self.examples) > EXAMPLES:
            del self.examples[next(iter(self.examples))]

    def _teach(self, row: Row, predict: bool) -> None:
        user, item, rating, timestamp, kind = row
        if rating is not None:
            if predict and self._ratings:
                self._predict(user, item, rating)
            self._ratings += 1
            self._rating_sum += rating
        for learn_one, takes_kind in self._learners:
            if kind and takes_kind:
                learn_one(user, item, rating, timestamp, kind=kind)
            else:
                learn_one(user, item, rating, timestamp)
        self.events += 1
        self.known[item] += 1
        self.kinds[kind or ("view" if rating is None else "rating")] += 1
        if (retrain := self._latest_retrain()) is not self._last_retrain:
            self.retrains.append((self.events, retrain))
            self._last_retrain = retrain

    def _predict(self, user: Id, item: Id, rating: float) -> None:
        window = self.windows[-1]
        window.predicted += 1
        for name, predict_one in self._predictors.items():
            window.squared_errors[name] += (float(predict_one(user, item)) - rating) ** 2
        window.squared_errors[MEAN] += (self._rating_sum / self._ratings - rating) ** 2

    def _latest_retrain(self) -> Any:
        retrains = getattr(self.models[self.subject], "retrains", None)
        return retrains[-1] if retrains else None


def _by_user(moment: list[Row]) -> dict[Id, list[Row]]:
    by_user: dict[Id, list[Row]] = {}
    for row in moment:
        by_user.setdefault(row.user, []).append(row)
    return by_user


def _methods(models: dict[str, Any], verb: str) -> dict[str, Any]:
    return {name: getattr(model, verb) for name, model in models.items() if hasattr(model, verb)}


def _takes_kind(learn_one: Callable[..., Any]) -> bool:
    parameters = inspect.signature(learn_one).parameters.values()
    return any(p.name == "kind" or p.kind is p.VAR_KEYWORD for p in parameters)


def _ids(entries: Iterable[Any]) -> list[Id]:
    """An entry is an id or has one as `.item`. A NumPy id's `.item` is a method."""
    found = [getattr(entry, "item", entry) for entry in entries]
    return [id() if callable(id) else id for id in found]
