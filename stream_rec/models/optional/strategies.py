"""Four ways from factors to a list. Each reads another model's tables and keeps none of its own.

They propose by scoring the whole catalogue, so a list costs time in proportion to it.
"""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array

from stream_rec.models.base import Candidates, Model, Votes
from stream_rec.models.factored import LATENT, Factored
from stream_rec.state.cells import SEEN_FLAGS
from stream_rec.state.history import Query
from stream_rec.state.window import RATER, VISIT

PROPOSED = 100
NEIGHBOURS = 50
COMPARED = 400  # users, among whom the neighbours are found
RECENCY = 0.8  # of an item's weight, for each step back in the user's history
TOPICS = 3
TINY = 1e-9


class Strategy(Model):
    way: ClassVar[str]
    features = ("score",)
    formula = {"score": 0.3}  # noqa: RUF012
    say = 0.5

    def __init__(self, factors: Factored) -> None:
        super().__init__(factors.context)
        self.factors = factors
        self.name = f"{factors.name}/{self.way}"  # type: ignore[misc]

    @abstractmethod
    def scores(self, query: Query, items: np.ndarray) -> np.ndarray:
        """For the items, which are all that have a row and the spare one."""

    def consider(self, query: Query) -> tuple[Query, np.ndarray]:
        return query, self.scores(query, np.arange(self.context.state.items.count + 1, dtype="i4"))

    def propose(self, view: tuple[Query, np.ndarray]) -> Votes:
        query, scores = view
        status = self.context.catalogue.status.rows[: len(scores)]
        allowed = status["listed"] & ~status["hidden"]
        seen = query.cells["flags"] & SEEN_FLAGS[self.context.settings.exclude_seen] > 0
        allowed[query.cells["item"][seen]] = False
        items = _highest(np.flatnonzero(allowed), scores, PROPOSED).astype(np.int32)
        return Votes(items, 1 / np.arange(10, 10 + len(items), dtype=np.float32))

    def describe(
        self, view: tuple[Query, np.ndarray], candidates: Candidates, out: np.ndarray
    ) -> None:
        out[0] = view[1][candidates.items]

    def liking(self, stars: np.ndarray) -> np.ndarray:
        """1 for a view or a liked item, falling to 0 for the lowest rating."""
        return np.fmin(stars / max(self.context.liked_from, TINY), 1) ** 2


class Direct(Strategy):
    """By predicted rating."""

    way = "direct"

    def scores(self, query: Query, items: np.ndarray) -> np.ndarray:
        return _dots(self.factors.item_terms(items), self.factors.user_terms(query))


class ThroughUsers(Strategy):
    """What is liked by the closest of the users who lately met the user's latest items.

    A user is the sum of their items' vectors, each times its rating less their mean, and users are
    compared by cosine. On the model `svd` this is user similarity on SVD-shortened rating vectors.
    """

    way = "users"

    def scores(self, query: Query, items: np.ndarray) -> np.ndarray:
        window, vectors = self.context.window, self.factors.item_terms(items)[:, LATENT]
        raters = dict.fromkeys(
            window.raters.dump(query.recent).data.view(RATER)["sequence"].tolist()
        )
        others = np.array(list(raters)[:COMPARED], int)
        others = others[window.heads.rows["pseudonym"][others] != query.pseudonym]
        heads, packed = window.heads.rows[others], window.visits.dump(others)
        visits, lengths = packed.data.view(VISIT), packed.lengths // VISIT.itemsize

        def by_user(values: np.ndarray) -> csr_array:
            starts = np.append(0, np.cumsum(lengths))
            return csr_array((values, visits["item"], starts), (len(others), len(items)))

        means = np.repeat(heads["stars"] / np.maximum(heads["ratings"], 1), lengths)
        tastes = by_user(np.nan_to_num(visits["stars"] - means)) @ vectors
        own = np.nan_to_num(query.cells["stars"] - query.mean) @ vectors[query.cells["item"]]
        cosines = _dots(_unit(tastes), _unit(own))
        closest = _highest(np.flatnonzero(cosines > 0), cosines, NEIGHBOURS)
        liking = by_user(self.liking(visits["stars"]) * (visits["worth"] >= 0))
        return cosines[closest] @ liking[closest] / (cosines[closest].sum() + TINY)


class ThroughItems(Strategy):
    """The items whose vectors are closest by cosine to those that the user has lately liked."""

    way = "items"

    def scores(self, query: Query, items: np.ndarray) -> np.ndarray:
        vectors = _unit(self.factors.item_terms(items)[:, LATENT])
        weights = self.liking(query.recent_stars) * RECENCY ** np.arange(len(query.recent))
        weights *= ~query.against
        return _dots(vectors, weights @ vectors[query.recent] / (weights.sum() + TINY))


class ByTopic(Strategy):
    """By the few latent dimensions that are strongest in the user's vector."""

    way = "topics"

    def scores(self, query: Query, items: np.ndarray) -> np.ndarray:
        taste = self.factors.user_terms(query)[LATENT]
        topics = np.argsort(-abs(taste))[:TOPICS]
        return _dots(self.factors.item_terms(items)[:, LATENT][:, topics], taste[topics])


def _dots(rows: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Not BLAS, whose rounding of a row depends on how many rows there are."""
    return np.einsum("ik,k->i", rows, vector.astype(np.float32))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.sqrt(np.einsum("...k,...k", vectors, vectors))[..., None] + TINY)


def _highest(rows: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    if len(rows) > count:
        rows = rows[np.argpartition(-scores[rows], count)[:count]]
    return rows[np.argsort(-scores[rows], stable=True)]
