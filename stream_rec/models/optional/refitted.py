"""Models that are batch by nature. They fit their items afresh to the window, and solve for
a user whenever a list is asked for, so a rating counts for its user at once."""

from abc import abstractmethod
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from stream_rec.models.base import Context
from stream_rec.models.factored import USUAL_STARS, Factored, join_item_terms, join_user_terms
from stream_rec.models.fits import Job
from stream_rec.settings import Settings
from stream_rec.state.history import Query
from stream_rec.state.tables import Fixed

FOLDED_IN = 1_000  # the latest items of a user's history

STREAM = np.dtype([("mean", "f8")])


class Side(NamedTuple):
    """Of some users, or of some items."""

    biases: np.ndarray
    vectors: np.ndarray


class Refitted(Factored):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        vector = ("vector", "f4", (context.settings.factors,))
        item = np.dtype([vector, ("bias", "f4")])
        self.items = self.table("items", Fixed("item", item), fitted=True)
        self.stream = self.table("stream", Fixed("stream", STREAM), fitted=True)
        self.stream.rows["mean"] = USUAL_STARS

    @staticmethod
    @abstractmethod
    def factorise(ratings: csr_array, settings: Settings) -> Side:
        """The items' side, from users × items of stars less their mean."""

    @abstractmethod
    def fold_in(self, ratings: np.ndarray, items: Side) -> tuple[float, np.ndarray]:
        """One user's bias and vector, from their stars less the mean and the items' biases."""

    def fit_job(self) -> Job:
        blank = np.zeros(self.context.state.items.count, self.items.rows.dtype)
        return partial(
            self._fit, *self.context.window.latest_visits(), blank, self.context.settings
        )

    @classmethod
    def _fit(
        cls, visits: np.ndarray, starts: np.ndarray, rows: np.ndarray, settings: Settings
    ) -> dict[str, np.ndarray]:
        rated = np.flatnonzero(~np.isnan(visits["stars"]))
        if not len(rated):
            return {}
        _, user_at = np.unique(np.searchsorted(starts, rated, "right"), return_inverse=True)
        items, item_at = np.unique(visits["item"][rated], return_inverse=True)
        stars = visits["stars"][rated]
        mean = float(stars.mean(dtype=float))
        found = cls.factorise(csr_array((stars - mean, (user_at, item_at))), settings)
        rows["bias"][items], rows["vector"][items] = found
        return {"items": rows, "stream": np.array([(mean,)], STREAM)}

    def user_terms(self, query: Query) -> np.ndarray:
        cells, mean = query.cells[-FOLDED_IN:], float(self.stream.rows["mean"][0])
        rated = ~np.isnan(cells["stars"])
        items = self._side(cells["item"][rated])
        bias, taste = self.fold_in(cells["stars"][rated] - mean - items.biases, items)
        return join_user_terms(mean + bias, taste)

    def item_terms(self, items: np.ndarray) -> np.ndarray:
        return join_item_terms(*self._side(items))

    def _side(self, items: np.ndarray) -> Side:
        return Side(self.items.rows["bias"][items], self.items.rows["vector"][items])


def with_values(matrix: csr_array, values: np.ndarray) -> csr_array:
    """The same cells, holding other values."""
    return csr_array((values, matrix.indices, matrix.indptr), matrix.shape)
