"""The article's rivals, and their tuning. The first of each option's values is where it starts."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from stream_rec.kernels.jit import kernel
from stream_rec.models.optional.refitted import with_values
from stream_rec.models.optional.svd import less_biases, strongest_directions
from stream_rec.recommender import Recommender
from stream_rec.state.cells import STARS

from .data import Dataset
from .measures import HEADLINE, LENGTHS, Scorer, measure

CMF_SWEEPS, CONJUGATE_STEPS = 10, 3

Factors = tuple[np.ndarray, np.ndarray]  # of users and items; a score is their dot product
Options = dict[str, Any]


def lda(known: Dataset, topics: int, cells: str, prior: float) -> Factors:
    """A user is a document and an item a word. The score is the item's probability."""
    from sklearn.decomposition import LatentDirichletAllocation

    model = LatentDirichletAllocation(
        topics, doc_topic_prior=prior, max_iter=30, max_doc_update_iter=20, random_state=0
    )
    mixtures = model.fit_transform(_cells(known, cells).astype(float))
    return mixtures, (model.components_ / model.components_.sum(axis=1, keepdims=True)).T


def svd(known: Dataset, rank: int, cells: str) -> Factors:
    """Gaps are zeros, but with `cells="deviations"` they are means, as in the model `svd`."""
    if cells != "deviations":
        matrix, biases = _cells(known, cells), np.zeros(known.shape[1])
    else:
        matrix, _, biases = less_biases(_cells(known, cells))
    items = strongest_directions(matrix, rank, seed=0)
    return np.column_stack([matrix @ items, np.ones(known.shape[0])]), np.c_[items, biases]


def cmf(known: Dataset, rank: int, cells: str, gaps: float, l2: float, side: float) -> Factors:
    """Users × items and categories × items share the items' factors (Singh and Gordon, 2008).

    A gap counts as a zero of weight `gaps`, and `side` scales the categories' cells.
    """
    both = vstack([_cells(known, cells), side * _categories(known)], "csr", np.float32)
    turned, rng = both.T.tocsr(), np.random.default_rng(0)
    rows, items = (0.1 * rng.standard_normal((n, rank), np.float32) for n in both.shape)
    for _ in range(CMF_SWEEPS):
        improve(rows, both, items, gaps, l2)
        improve(items, turned, rows, gaps, l2)
    return rows[: known.shape[0]], items


class Baseline(NamedTuple):
    factorise: Callable[..., Factors]
    choices: dict[str, tuple[Any, ...]]


BASELINES = {
    "lda": Baseline(
        lda, {"cells": ("stars", "liked"), "topics": (12, 6, 24, 48), "prior": (0.1, 0.5)}
    ),
    "svd": Baseline(
        svd, {"cells": ("stars", "liked", "deviations"), "rank": (12, 4, 8, 16, 24, 32, 48)}
    ),
    "cmf": Baseline(
        cmf,
        {
            "cells": ("stars", "liked"),
            "gaps": (0.1, 0.03, 0.3, 1.0),
            "l2": (5.0, 2.5, 10.0, 20.0),
            "rank": (32, 16, 64, 128),
            "side": (1.0, 0.0, 2.0),
        },
    ),
    # As CMF is usually fitted: to the ratings alone, with no word from the gaps.
    "cmf-observed": Baseline(
        partial(cmf, gaps=0.0, side=1.0),
        {"cells": ("stars", "deviations"), "l2": (5.0, 1.0, 20.0, 50.0), "rank": (16, 64)},
    ),
}


def fit(name: str, known: Dataset, options: Options) -> Scorer:
    users, items = BASELINES[name].factorise(known, **options)
    return lambda some: {name: users[some] @ items.T}


def tune(name: str, rest: Dataset, held_out: Dataset) -> list[tuple[Options, float]]:
    """Try each option's values in turn, keeping the best so far. Returns the trials, best first."""
    choices = BASELINES[name].choices
    trials: list[tuple[Options, float]] = []
    best = {option: values[0] for option, values in choices.items()}
    for option, values in choices.items():
        for options in [best | {option: value} for value in values]:
            if all(options != tried for tried, _ in trials):
                quality = measure(fit(name, rest, options), rest, held_out)[name]
                trials.append((options, quality["recall"][HEADLINE]))
        trials.sort(key=lambda trial: -trial[1])
        best = trials[0][0]
    return trials


def streaming(known: Dataset, chosen: dict[str, Any]) -> Scorer:
    """The recommender itself, fed the ratings once, in their random order."""
    rec = Recommender(**chosen | {"scale": (0, STARS), "liked_from": known.liked_from})
    for item in np.unique(known.items).tolist():
        rec.set_item(item, categories=known.categories[item])
    columns = {"user": known.users, "item": known.items, "rating": known.stars}
    rec.learn_many(columns | {"timestamp": np.arange(len(known))})

    def score(users: np.ndarray) -> dict[str, np.ndarray]:
        scores = np.full((len(users), known.shape[1]), -np.inf, np.float32)
        for row, user in zip(scores, users.tolist(), strict=True):
            for entry in rec.recommend(user, max(LENGTHS)):
                row[int(entry.item)] = entry.score
        return {"streaming": scores}

    return score


def improve(rows: np.ndarray, cells: csr_array, held: np.ndarray, gaps: float, l2: float) -> None:
    """A few conjugate-gradient steps on every row's least squares. Exact solves, which cost the
    cube of the rank, would make CMF look slower than it need be."""
    everywhere = gaps * held.T @ held + l2 * np.eye(held.shape[1], dtype=np.float32)

    def curvature(vectors: np.ndarray) -> np.ndarray:
        dots = _dots(cells.indptr.astype(np.int64), cells.indices.astype(np.int64), vectors, held)
        return vectors @ everywhere + with_values(cells, (1 - gaps) * dots) @ held

    direction = residual = cells @ held - curvature(rows)
    for _ in range(CONJUGATE_STEPS):
        bent, size = curvature(direction), _inner(residual, residual)
        step = size / _inner(direction, bent)
        rows += step * direction
        residual = residual - step * bent
        direction = residual + _inner(residual, residual) / size * direction


def _inner(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a * b).sum(axis=1, keepdims=True) + 1e-20


@kernel
def _dots(starts: np.ndarray, columns: np.ndarray, rows: np.ndarray, held: np.ndarray) -> Any:
    """rows · heldᵀ, in the stored cells alone."""
    found = np.empty(len(columns), np.float32)
    for row in range(len(rows)):
        for cell in range(starts[row], starts[row + 1]):
            found[cell] = rows[row] @ held[columns[cell]]
    return found


def _cells(known: Dataset, kind: str) -> csr_array:
    """Ratings from 0 to 1, those less their mean, or 1 for a liked item."""
    if kind == "liked":
        return known.liked
    values = known.matrix.data / STARS
    return with_values(known.matrix, values - values.mean() * (kind == "deviations"))


def _categories(known: Dataset) -> csr_array:
    rows: dict[str, int] = {}
    pairs = [
        (rows.setdefault(name, len(rows)), item)
        for item, names in enumerate(known.categories)
        for name in names
    ]
    places = tuple(np.array(pairs, np.int32).reshape(-1, 2).T)
    return csr_array((np.ones(len(pairs)), places), (len(rows), known.shape[1]))
