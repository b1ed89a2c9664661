"""Candidates and their features. Lists and training examples both come from here."""

import numpy as np

from stream_rec.kernels.jit import brief_kernel, f32
from stream_rec.models.engine import Engine
from stream_rec.ranking.blender import Blender
from stream_rec.ranking.candidates import NO_ITEMS, Filter
from stream_rec.ranking.pipeline import Pipeline, Shortlist, Wanted
from stream_rec.state.cells import SEEN_FLAGS
from stream_rec.state.history import Query

LARGEST_FEATURE = 60_000.0  # examples are stored as float16


class FeatureBuilder:
    """Features are a float32 matrix with a row a feature and a column a candidate:

    the models' own, then the fixed formula, then the penalty. The features that make up the
    penalty are left at zero.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.seen = SEEN_FLAGS[engine.settings.exclude_seen]
        models = engine.models
        own = [f"{model.name}.{feature}" for model in models for feature in model.features]
        self.names = [*own, "formula", "penalty"]
        self.formula, self.penalty = len(own), len(own) + 1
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
        self.pipeline = Pipeline(engine, len(self.names))
        self.fixed = Blender.fixed(len(self.names), self.formula, self.prediction, self.penalty)
        self._latest: tuple[object, Shortlist] | None = None

    def filter(self, query: Query, seen: int | None = None) -> Filter:
        """`seen` is the flags that keep a user's item out, if not those of the settings."""
        seen = self.seen if seen is None else seen
        catalogue = self.engine.catalogue  # examples are logged by this, so by the stream's clock
        return Filter(
            catalogue.status.rows, query.cells, seen, 0, NO_ITEMS, catalogue.expiries, query.now
        )

    def shortlist(self, query: Query, seen: int | None = None) -> Shortlist:
        """The latest one is kept, as the user often acts on the list that was made from it."""
        shortlist = self.pipeline.shortlist(query, self.filter(query, seen))
        _complete(shortlist.features, self._weights)
        self._latest = self._state(query, seen), shortlist
        return shortlist

    def served(self, query: Query, seen: int) -> Shortlist:
        """The shortlist of a user whose query comes from their history alone."""
        if (latest := self._latest) and latest[0] == self._state(query, seen):
            return latest[1]
        return self.shortlist(query, seen)

    def describe(
        self,
        query: Query,
        items: np.ndarray,
        earlier: Shortlist | None = None,
        for_rating: bool = False,
    ) -> np.ndarray:
        """The features of distinct items. An item's do not depend on what else was asked for."""
        wanted = Wanted(self.filter(query), False, np.array(items, np.int32), for_rating)
        features = self.pipeline.describe(query, wanted, earlier)
        _complete(features, self._weights)
        return features

    def describe_rating(self, query: Query, item: int) -> np.ndarray:
        """One item's column, with the features that only predict ratings."""
        return self.describe(query, np.array([item], np.int32), for_rating=True)

    def _state(self, query: Query, seen: int | None) -> tuple[float, ...]:
        """While this stays the same, so does a user's shortlist. Unlearned items move `now`."""
        seen = self.seen if seen is None else seen
        return query.user, query.now, seen, self.engine.changes, self.engine.state.items.count


@brief_kernel
def _complete(features: np.ndarray, weights: np.ndarray) -> None:
    """Add the formula and the penalty to the models' own."""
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
