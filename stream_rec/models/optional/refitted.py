"""Models that are batch by nature. They fit their items afresh as the stream grows, and solve for
a user whenever a list is asked for, so a rating counts for its user at once."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from stream_rec.models.base import Context
from stream_rec.models.factored import USUAL_STARS, Factored, join_item_terms, join_user_terms
from stream_rec.state.history import CHUNK, Query
from stream_rec.state.tables import Fixed

GROWTH = 0.25  # of the stream between two fits, so all fits together cost five times the last
FOLDED_IN = 1_000  # the latest items of a user's history

STREAM = np.dtype([("fitted_at", "i8"), ("mean", "f8")])


class Side(NamedTuple):
    """Of some users, or of some items."""

    biases: np.ndarray
    vectors: np.ndarray


class Refitted(Factored):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        vector = ("vector", "f4", (context.settings.factors,))
        self.users = self.table("users", Fixed("user", np.dtype([vector])))
        self.items = self.table("items", Fixed("item", np.dtype([vector, ("bias", "f4")])))
        self.stream = self.table("stream", Fixed("stream", STREAM))
        self.stream.rows["mean"] = USUAL_STARS

    @abstractmethod
    def factorise(self, ratings: csr_array) -> tuple[np.ndarray, Side]:
        """The users' vectors and the items' side, from users × items of stars less their mean."""

    @abstractmethod
    def fold_in(self, ratings: np.ndarray, items: Side) -> tuple[float, np.ndarray]:
        """One user's bias and vector, from their stars less the mean and the items' biases."""

    def learn(self, steps: np.ndarray, notes: np.ndarray) -> None:
        """Every way of cutting batches ends one at a multiple of CHUNK."""
        count = self.context.history.steps
        if count % CHUNK == 0 and count > (1 + GROWTH) * self.stream.rows["fitted_at"][0]:
            self.refit()

    def refit(self) -> None:
        self.stream.rows["fitted_at"] = self.context.history.steps
        owners, cells = self.context.history.every_cell()
        rated = ~np.isnan(cells["stars"])
        if not rated.any():
            return
        users, user_at = np.unique(owners[rated], return_inverse=True)
        items, item_at = np.unique(cells["item"][rated], return_inverse=True)
        stars = cells["stars"][rated]
        self.stream.rows["mean"] = mean = float(stars.mean(dtype=float))
        tastes, found = self.factorise(csr_array((stars - mean, (user_at, item_at))))
        for table in (self.users, self.items):
            everyone = np.arange(self.context.state.count(table.owner))
            table.clear(everyone)
            table.mark(everyone)
        self.users.rows["vector"][users] = tastes
        self.items.rows["bias"][items], self.items.rows["vector"][items] = found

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
