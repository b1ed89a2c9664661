"""KNN-GBDT (Wang and Li): several neighbour sets speak of each item, and boosted trees decide."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from stream_rec.models.optional.refitted import with_values
from stream_rec.ranking import training
from stream_rec.ranking.trees import Forest

from .data import Dataset
from .measures import Scorer, best_unknown, judged_users
from .neighbours import Sparse, arrays, as_matrix, nearest, products

BLEND = "knn-gbdt"
HOLD_OUT = 0.2  # of the training part, on which the trees are fitted
ENOUGH_LISTS, MOST_HOLD_OUTS = 1_500, 2  # with few users, one hold-out gives too few lists
CANDIDATES = 100
EPSILON = 1e-6


class Design(NamedTuple):
    k: int = 200
    one_sided: float = 1.0  # 0 for the plain similarities
    whole: bool = True  # sets of K and of K / 8, from whole vectors
    reduced: bool = True  # sets of K / 2, from SVD-shortened ones


class Evidence(NamedTuple):
    """Of one neighbour set, each as users × items."""

    deviation: np.ndarray  # Σ sim·d / Σ sim: the predicted rating less the user's mean
    support: np.ndarray  # Σ sim, over the neighbours with a rating
    votes: np.ndarray  # Σ sim, over those with a liked rating


class NeighbourSets:
    def __init__(self, known: Dataset, design: Design) -> None:
        self.known, stars = known, known.matrix
        counts = np.diff(stars.indptr)
        means = stars.sum(axis=1) / np.maximum(counts, 1)
        deviations = with_values(stars, stars.data - np.repeat(means, counts).astype("f4"))
        self._cells = arrays(
            stars, deviations.data, stars.data >= 0, stars.data >= known.liked_from
        )
        self._sets: dict[str, tuple[Sparse, Sparse]] = {}  # their product is the evidence
        for name, vectors, of_users in (
            ("user Pearson", deviations, True),
            ("user cosine", stars, True),
            ("item adjusted cosine", deviations.T.tocsr(), False),
            ("item cosine", stars.T.tocsr(), False),
        ):
            if design.whole:
                found = nearest(vectors, design.k, design.one_sided)
                for k in (max(design.k // 8, 1), design.k):
                    self._add(f"{name}, K={k}", as_matrix(*found, k), of_users)
            if design.reduced:
                found = nearest(vectors, k := design.k // 2, reduced=True)
                self._add(f"{name}, reduced, K={k}", as_matrix(*found, k), of_users)

    def _add(self, name: str, weights: csr_array, of_users: bool) -> None:
        weights = weights if of_users else weights.T.tocsr()
        layers = arrays(weights, *[weights.data] * len(Evidence._fields))
        self._sets[name] = (layers, self._cells) if of_users else (self._cells, layers)

    def evidence(self, users: np.ndarray) -> dict[str, Evidence]:
        found = {}
        for name, sides in self._sets.items():
            total, support, votes = np.moveaxis(products(*sides, users, self.known.shape[1]), 2, 0)
            found[name] = Evidence(total / (support + EPSILON), support, votes)
        return found

    def describe(
        self, users: np.ndarray, evidence: dict[str, Evidence]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Candidates by all votes together, and users × candidates × features, that sum first."""
        together: Any = sum(
            each.votes / (each.votes.std(1)[:, None] + EPSILON) for each in evidence.values()
        )
        items = best_unknown(together, self.known, users, CANDIDATES)
        features = np.stack(list(self._features(users, items, together, evidence)), axis=-1)
        return items, features.astype(np.float32)

    def _features(
        self,
        users: np.ndarray,
        items: np.ndarray,
        together: np.ndarray,
        evidence: dict[str, Evidence],
    ) -> Iterator[np.ndarray]:
        at = np.arange(len(users))[:, None], items
        yield np.log(together[at] + 1)
        for deviation, support, votes in evidence.values():
            usual = support[at].mean(axis=1, keepdims=True) + EPSILON
            yield deviation[at]
            yield np.log(support[at] / usual + 0.1)
            yield np.log(votes[at] / usual + 0.1)
        raters = np.bincount(self.known.items, minlength=self.known.shape[1])
        yield np.log1p(raters)[items]
        yield ((self.known.liked.sum(axis=0) + 1) / (raters + 2))[items]
        yield np.broadcast_to(np.log1p(np.diff(self.known.matrix.indptr))[users, None], items.shape)


def fit(known: Dataset, design: Design, rng: np.random.Generator, singles: bool = False) -> Scorer:
    """With `singles`, the scorer also ranks by each set's predicted rating and by its votes."""
    forest = _fit_trees(known, design, rng)
    sets = NeighbourSets(known, design)

    def score(users: np.ndarray) -> dict[str, np.ndarray]:
        evidence = sets.evidence(users)
        items, features = sets.describe(users, evidence)
        blended = forest.score(features.reshape(items.size, -1).T.copy()).reshape(items.shape)
        scores = {BLEND: np.full((len(users), known.shape[1]), -np.inf, np.float32)}
        np.put_along_axis(scores[BLEND], items, blended, axis=1)
        for name, each in evidence.items() if singles else ():
            scores[f"by rating/{name}"] = np.where(each.support, each.deviation, -np.inf)
            scores[f"by votes/{name}"] = each.votes
        return scores

    return score


def _fit_trees(known: Dataset, design: Design, rng: np.random.Generator) -> Forest:
    hold_outs = min(math.ceil(ENOUGH_LISTS / known.shape[0]), MOST_HOLD_OUTS)
    examples = np.concatenate(
        [part for _ in range(hold_outs) for part in _examples(*known.split(HOLD_OUT, rng), design)]
    )
    by_votes = Forest.linear(np.eye(examples["features"].shape[-1])[0])
    return training.fit_ranking(examples, by_votes, 0)


def _examples(rest: Dataset, held_out: Dataset, design: Design) -> Iterator[np.ndarray]:
    """The sets never see the ratings that label their candidates."""
    sets = NeighbourSets(rest, design)
    for users in judged_users(held_out):
        items, features = sets.describe(users, sets.evidence(users))
        liked = held_out.liked[users].toarray()
        labels = np.take_along_axis(liked, items, 1) / np.sqrt(liked.sum(axis=1, keepdims=True))
        yield as_records(features=features, labels=labels, weights=np.ones_like(labels))


def as_records(**columns: np.ndarray) -> np.ndarray:
    """Examples in the form that the blender trains on."""
    fields = [(name, "f4", column.shape[1:]) for name, column in columns.items()]
    return np.asarray(np.rec.fromarrays(list(columns.values()), np.dtype(fields)))
