"""Candidates and their features. Lists and training examples both come from here."""

import threading
from typing import Any, NamedTuple

import numpy as np

from stream_rec.kernels.jit import distinct, f32, inner, kernel
from stream_rec.models import Candidates, Model
from stream_rec.models.engine import Engine
from stream_rec.models.places import Places
from stream_rec.ranking.blender import Blender
from stream_rec.ranking.candidates import NO_ITEMS, Filter, VoteTotals, ranking, sift, tally
from stream_rec.state.cells import SEEN_FLAGS
from stream_rec.state.history import Query

CANDIDATES = 96  # a multiple of 32, for SIMD
LARGEST_FEATURE = 60_000.0  # examples are stored as float16
FARTHEST = f32(20)  # standard deviations from the mean of a list
Views = list[Any]  # what each model made of a query


class Served(NamedTuple):
    state: tuple[float, ...]
    views: Views
    usual: np.ndarray
    features: np.ndarray


class Scratch(threading.local):
    totals = VoteTotals.for_items(0)


class FeatureBuilder:
    """Features are a float32 matrix with a row a feature and a column a candidate:

    the models' own, then the fixed formula, some of those again relative to the list, and the
    penalty. The features that make up the penalty are left at zero.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.seen = SEEN_FLAGS[engine.settings.exclude_seen]
        models = engine.models
        own = [f"{model.name}.{feature}" for model in models for feature in model.features]
        relative = [f"{model.name}.{feature}" for model in models for feature in model.relative]
        self.names = [*own, "formula", *(f"{name}.relative" for name in [*relative, "formula"])]
        self.names.append("penalty")
        self.formula, self.penalty = len(own), len(self.names) - 1
        #: The rating that stands without a blender comes from the last model that predicts one.
        predictor = next(model for model in reversed(models) if model.prediction)
        self.prediction = own.index(f"{predictor.name}.{predictor.prediction}")
        self._weights = np.array(
            [
                (m.formula.get(name, 0), m.penalties.get(name, 0))
                for m in models
                for name in m.features
            ],
            np.float32,
        )
        self._relative = np.array([*map(own.index, relative), self.formula])
        ends = np.cumsum([len(model.features) for model in models]).tolist()
        self._rows = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        self.fixed = Blender.fixed(len(self.names), self.formula, self.prediction, self.penalty)
        self._scratch, self._places = Scratch(), Places(engine.state)
        self._latest: Served | None = None

    def filter(self, query: Query, seen: int | None = None) -> Filter:
        """`seen` is the flags that keep a user's item out, if not those of the settings."""
        seen = self.seen if seen is None else seen
        catalogue = self.engine.catalogue  # examples are logged by this, so by the stream's clock
        return Filter(
            catalogue.status.rows, query.cells, seen, 0, NO_ITEMS, catalogue.expiries, query.now
        )

    def consider(self, query: Query) -> Views:
        return [model.consider(query) for model in self.engine.models]

    def proposals(self, views: Views, only: Model | None = None) -> np.ndarray:
        """Every item that a model votes for, roughly best first."""
        if len(self._scratch.totals.totals) != (capacity := len(self.engine.state.items.values)):
            self._scratch.totals = VoteTotals.for_items(capacity)
        votes = [
            (model.propose(view), model.say)
            for model, view in zip(self.engine.models, views, strict=True)
            if model.say and only in (None, model)
        ]
        count = 0
        for (items, weights), say in votes:
            count = tally(self._scratch.totals, count, items, weights, say)
        return ranking(self._scratch.totals, count)

    def shortlist(
        self, query: Query, seen: int | None = None
    ) -> tuple[Views, np.ndarray, np.ndarray]:
        """The models' views, their proposals, and the usual candidates among those."""
        views = self.consider(query)
        proposals = self.proposals(views)
        return views, proposals, sift(self.filter(query, seen), proposals, CANDIDATES)

    def describe(
        self, views: Views, usual: np.ndarray, more: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The items and their features. Relative features take the usual candidates as their
        yardstick, so an item's score does not depend on what else was asked for."""
        items = usual if more is None else distinct(np.concatenate([usual, more]))
        features = np.zeros((len(self.names), len(items)), np.float32)
        self._fill(items, zip(self.engine.models, views, self._rows, strict=True), features)
        _complete(features, self._weights, self._relative, len(usual) or len(items))
        return items, features

    def describe_list(
        self, query: Query, views: Views, usual: np.ndarray, seen: int | None = None
    ) -> np.ndarray:
        """The usual candidates' features. They are kept, as the user often acts on this list."""
        _, features = self.describe(views, usual)
        self._latest = Served(
            self._state(query, self.seen if seen is None else seen), views, usual, features
        )
        return features

    def describe_choice(
        self, query: Query, item: int, seen: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The usual candidates, their features, and the features of the item that was chosen."""
        chosen, latest = np.array([item], np.int32), self._latest
        if latest and latest.state == self._state(query, seen):
            _, views, usual, features = latest
            items, own = (usual, features) if item in usual else self.describe(views, chosen)
        else:
            views, _, usual = self.shortlist(query, seen)
            items, own = self.describe(views, usual, chosen)
            features = own[:, : len(usual)]
        return usual, features, own[:, (items == item).argmax()]

    def opinion(self, model: Model, view: Any, items: np.ndarray) -> np.ndarray:
        """One model's own score for each item."""
        features = np.zeros((len(model.features), len(items)), np.float32)
        self._fill(items, [(model, view, slice(None))], features)
        return features[0]

    def _state(self, query: Query, seen: int) -> tuple[float, ...]:
        """While this stays the same, so do a user's views and features."""
        return query.user, query.now, seen, self.engine.changes, self.engine.state.items.count

    def _fill(self, items: np.ndarray, parts: Any, features: np.ndarray) -> None:
        with self._places.of(items) as place:
            candidates = Candidates(items, place)
            for model, view, rows in parts:
                model.describe(view, candidates, features[rows])


@kernel
def _complete(features: np.ndarray, weights: np.ndarray, relative: np.ndarray, usual: int) -> None:
    """Add the formula, the relative features and the penalty to the models' own."""
    formula, largest = features[len(weights)], f32(LARGEST_FEATURE)
    for row in range(len(weights)):
        values, (weight, penalty) = features[row], weights[row]
        for at in range(len(values)):
            value = values[at]
            values[at] = min(max(value, -largest), largest) if value == value else 0
            formula[at] += weight * values[at]
        for at in range(len(values) if penalty else 0):
            features[-1, at] += penalty * values[at]
            values[at] = 0
    for k, row in enumerate(relative):
        _standardise(features[row], usual, features[len(weights) + 1 + k])


@inner
def _standardise(values: np.ndarray, usual: int, out: np.ndarray) -> None:
    mean = variance = f32(0)
    for at in range(usual):
        mean += values[at]
    mean /= f32(max(usual, 1))
    for at in range(usual):
        variance += (values[at] - mean) ** 2
    scale = f32(1 / (np.sqrt(variance / max(usual, 1)) + 1e-4))
    for at in range(len(values)):
        out[at] = min(max((values[at] - mean) * scale, -FARTHEST), FARTHEST)
