"""Precision, recall and F1 of top-N lists, against the liked items of a held-out part."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from .data import Dataset

LENGTHS = (5, 10, 15, 20, 25)
HEADLINE = 10
BLOCK = 1 << 20  # users × items that are scored together

#: For some users, a users × items matrix of scores by each of some methods.
Scorer = Callable[[np.ndarray], dict[str, np.ndarray]]
#: By measure, then by N.
Quality = dict[str, dict[int, float]]


def measure(scorer: Scorer, known: Dataset, held_out: Dataset) -> dict[str, Quality]:
    """Means over the users who liked something held out. Lists leave out what is known of them."""
    hits, wanted = defaultdict(list), []
    for users in judged_users(held_out):
        liked = held_out.liked[users].toarray()
        wanted.append(liked.sum(axis=1))
        for name, scores in scorer(users).items():
            lists = best_unknown(scores, known, users, max(LENGTHS))
            hits[name].append(np.take_along_axis(liked, lists, axis=1))
    return {name: _quality(np.vstack(found), np.hstack(wanted)) for name, found in hits.items()}


def judged_users(held_out: Dataset) -> Iterator[np.ndarray]:
    users = np.flatnonzero(np.diff(held_out.liked.indptr))
    if not len(users):
        raise ValueError("too few ratings count as liked to measure lists: lower --liked-from")
    size = max(BLOCK // held_out.shape[1], 1)
    yield from np.split(users, range(size, len(users), size))


def best_unknown(scores: np.ndarray, known: Dataset, users: np.ndarray, n: int) -> np.ndarray:
    """Each user's best items among those that they have not rated, best first."""
    costs, rated, n = -scores, known.matrix[users].tocoo(), min(n, scores.shape[1])
    costs[rated.coords] = np.nan  # sorts last
    leaders = np.argpartition(costs, n - 1, axis=1)[:, :n]
    return np.take_along_axis(leaders, np.take_along_axis(costs, leaders, 1).argsort(axis=1), 1)


def _quality(hits: np.ndarray, wanted: np.ndarray) -> Quality:
    found = {n: hits[:, :n].sum(axis=1, dtype=float) for n in LENGTHS}
    precision = {n: float(found[n].mean() / n) for n in LENGTHS}
    recall = {n: float((found[n] / wanted).mean()) for n in LENGTHS}
    f1 = {n: 2 * precision[n] * recall[n] / (precision[n] + recall[n] or 1) for n in LENGTHS}
    return {"precision": precision, "recall": recall, "f1": f1}
