"""PureSVD (Cremonesi et al., 2010): what someone with the user's whole history tends to have met.

With X the users × items matrix of who met what, and V and s the leading eigenvectors and
eigenvalues of XᵀX, a history x is completed by

    x̂ = x · V · diag(s / (s + λ)) · Vᵀ

which is a ridge regression of each item on all the others, kept to a low rank. Each fit moves V by
one step of subspace iteration, on the window's latest sequences. A history is folded in when a list
is asked for, so an event counts for its user at once. Disliked items count as not met.

The vectors also make item neighbours of the user's whole history, to predict a rating from. With
e a rating less its item's mean and the user's mean of those, and w = max(0, cos(i, j))²:

    residual(i) = Σⱼ w · eⱼ / (Σⱼ w + 1)
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from stream_rec.kernels.jit import Record, f32, inner, kernel, numbered
from stream_rec.kernels.simd import dot, mix
from stream_rec.models.base import Candidates, Context, Votes
from stream_rec.models.compiled import Compiled
from stream_rec.models.fits import Job
from stream_rec.models.popularity import PRIOR_RATINGS
from stream_rec.state.cells import MET
from stream_rec.state.history import Query
from stream_rec.state.tables import Fixed
from stream_rec.state.worth import counts_for

RANK = 32
RIDGE = 150.0  # λ
HEAVY = 0.3  # a sequence's weight falls with its length, to this power
PRIOR_LENGTH = 10  # added to each length first
PANEL = 500_000  # visits that one step reads
DEPTH = 1_000  # the latest cells of a history that count
RECENCY = 0.95  # for the second view, of the latest items
JITTER = 0.03  # lets directions that had no weight come to life
LEAST_SHARE = 0.05
PRIOR_SHARE = 0.15  # shrinks the mean rating of the items that lead to a candidate
LEADERS = 1_024  # the items with the longest vectors, among which it proposes
PROPOSED = 0.3  # of the best score, the least that gets a vote
RATED = 192  # the latest cells whose ratings are compared with a candidate
PRIOR_ERRORS = 3  # the user's mean of e starts as so many zeros

ITEM = np.dtype([("vector", "f4", RANK), ("scale", "f4"), ("mean", "f4")])  # scale: 1 / length
STREAM = np.dtype([("shrinkage", "f4", RANK), ("count", "i4"), ("leaders", "i4", LEADERS)])


class PureSVD(Compiled):
    name = "puresvd"
    features = ("whole", "lately", "liked", "residual", "support")
    formula = {"whole": 0.2, "lately": 0.3}  # noqa: RUF012
    say = 0.3

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.items = self.table("items", Fixed("item", ITEM), fitted=True)
        self.stream = self.table("stream", Fixed("stream", STREAM), fitted=True)

    def fit_job(self) -> Job:
        context = self.context
        vectors = self.items.rows["vector"][: context.state.items.count].copy()
        seed = [context.settings.seed, context.history.steps]
        return partial(_fit, *context.window.latest_visits(PANEL), vectors, seed)

    def kernels(self) -> "BasisKernels":
        return BasisKernels(self.items.rows, self.stream.rows, self.context.history.tariff)


class Folded(NamedTuple):
    vectors: np.ndarray
    cells: np.ndarray


class BasisKernels(NamedTuple):
    rows: np.ndarray
    streams: np.ndarray
    tariffs: np.ndarray

    @kernel
    def consider(self, query: Query) -> Folded:
        """The history folded in three ways, one for each of the first features."""
        (rows, streams, tariffs), log, least_stars = self, query.log, query.least_stars
        folded: Record = np.zeros(3, ITEM)
        whole, lately, liked = folded[0].vector, folded[1].vector, folded[2].vector
        for cell in query.cells[-DEPTH:]:
            if cell.flags & MET and counts_for(tariffs[0], cell, least_stars):
                mix(1, whole, np.sqrt(f32(cell.count)), rows[cell.item].vector)
            if not np.isnan(cell.stars):
                mix(1, liked, cell.stars - query.mean, rows[cell.item].vector)
        weight = later = f32(1)
        for at in range(len(log) - 1, -1, -1):
            entry = log[at]
            if counts_for(tariffs[0], entry, least_stars):
                mix(1, lately, weight, rows[entry.item].vector)
                later *= f32(RECENCY)
            weight = weight if log[at - 1].time == entry.time else later  # a moment has no order
        for each in folded:
            for k in range(RANK):
                each.vector[k] *= streams[0].shrinkage[k]
        return Folded(folded, query.cells)

    @kernel
    def propose(self, view: Folded) -> Votes:
        rows, streams, _ = self
        items, scores = np.empty(LEADERS, np.int32), np.empty(LEADERS, np.float32)
        leaders, best, count = streams[0].leaders[: streams[0].count], f32(0), 0
        for at, item in enumerate(leaders):  # a fit may know more items than this process does
            scores[at] = dot(view.vectors[1].vector, rows[item].vector) if item < len(rows) else 0
            best = max(best, scores[at])
        for at, item in enumerate(leaders):
            score = scores[at]
            items[count], scores[count] = item, score * score
            count += score > PROPOSED * best
        return Votes(items[:count], scores[:count])

    @kernel
    def describe(self, view: Folded, candidates: Candidates, out: np.ndarray) -> None:
        whole, lately, liked, residual, support = out
        direction = np.empty(RANK, np.float32)
        for at, row in enumerate(candidates.items):
            item = self.rows[row]
            share = max(dot(view.vectors[0].vector, item.vector), f32(0))
            recent_share = max(dot(view.vectors[1].vector, item.vector), f32(0))
            whole[at] = np.log(share + f32(LEAST_SHARE))
            lately[at] = np.log(recent_share + f32(LEAST_SHARE / 2))
            liked[at] = dot(view.vectors[2].vector, item.vector) / (share + f32(PRIOR_SHARE))
            if candidates.for_rating:
                for k in range(RANK):
                    direction[k] = item.vector[k] * self.streams[0].shrinkage[k] * item.scale
                residual[at], support[at] = _residual(self.rows, view.cells[-RATED:], direction)


@inner
def _residual(rows: np.ndarray, cells: np.ndarray, direction: np.ndarray) -> tuple[float, float]:
    """And its support. The direction's product with an item's vector and scale is their cosine."""
    total = weighted = errors = count = f32(0)
    for cell in cells:
        item = rows[cell.item]
        if not np.isnan(cell.stars) and item.scale:
            weight = max(dot(item.vector, direction) * item.scale, f32(0)) ** 2
            error = cell.stars - item.mean
            total, weighted = total + weight, weighted + weight * error
            errors, count = errors + error, count + f32(1)
    return (weighted - total * errors / (count + PRIOR_ERRORS)) / (total + 1), np.sqrt(total)


def _fit(
    visits: np.ndarray, starts: np.ndarray, vectors: np.ndarray, seed: list[int]
) -> dict[str, np.ndarray]:
    """Items that the panel has not met get no vector: theirs would be in an older basis."""
    if not len(visits):
        return {}
    columns, count = numbered(visits["item"].copy())
    items = np.empty(count, np.int32)
    items[columns] = visits["item"]
    panel = csr_array((_entries(columns, count, starts, visits["worth"] >= 0), columns, starts))
    noise = np.random.default_rng(seed).standard_normal((count, RANK), np.float32)
    basis, strengths = subspace_step(panel, vectors[items] + noise * f32(JITTER / np.sqrt(count)))
    rows, stream = np.zeros(len(vectors), ITEM), np.zeros(1, STREAM)
    rows["vector"][items] = basis
    stream["shrinkage"] = shrinkage = strengths / (strengths + RIDGE)
    lengths = np.sqrt(np.square(basis) @ shrinkage)
    rows["scale"][items] = 1 / (lengths + 1e-6)
    rows["mean"][items] = _means(columns, visits["stars"])
    leaders = items[np.argsort(-lengths, stable=True)[:LEADERS]]
    stream["count"], stream["leaders"][0, : len(leaders)] = len(leaders), np.sort(leaders)
    return {"items": rows, "stream": stream}


def _means(columns: np.ndarray, stars: np.ndarray) -> np.ndarray:
    """Each item's mean rating, shrunk towards that of all."""
    sums = np.bincount(columns, np.nan_to_num(stars))
    counts = np.bincount(columns, ~np.isnan(stars))
    return (sums + PRIOR_RATINGS * sums.sum() / max(counts.sum(), 1)) / (counts + PRIOR_RATINGS)


@kernel
def _entries(columns: np.ndarray, count: int, starts: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Each visit's part of X. A user's n visits to an item add up to √n."""
    entries, times = np.zeros(len(columns), np.float32), np.zeros(count, np.float32)
    usual = 0.0
    for row in range(len(starts) - 1):
        length = starts[row + 1] - starts[row]
        usual += (length + PRIOR_LENGTH) * length / len(columns)
    for row in range(len(starts) - 1):
        start, stop = starts[row], starts[row + 1]
        weight = f32((usual / (stop - start + PRIOR_LENGTH)) ** HEAVY)
        for at in range(start, stop):
            before = times[columns[at]]
            times[columns[at]] += wanted[at]
            entries[at] = weight * (np.sqrt(times[columns[at]]) - np.sqrt(before))
        for column in columns[start:stop]:
            times[column] = 0
    return entries


def subspace_step(matrix: csr_array, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvectors and eigenvalues of the Nyström approximation of XᵀX on the span of `start`."""
    users = matrix @ start
    items = matrix.T @ users
    whitening, _ = _whitening(users.T @ users)
    rotation, strengths = _whitening(whitening.T @ (items.T @ items) @ whitening)
    return items @ (whitening @ rotation).astype(np.float32), strengths


def _whitening(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """W with WᵀGW = I, and G's eigenvalues. Directions lost in rounding are dropped."""
    values, vectors = np.linalg.eigh(gram.astype(np.float64))
    kept = values > 1e-5 * values[-1]
    return vectors * kept / np.sqrt(np.where(kept, values, 1)), values * kept
