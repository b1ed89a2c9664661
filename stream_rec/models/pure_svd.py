"""PureSVD (Cremonesi et al., 2010): what someone with the user's whole history tends to have met.

With X the users × items matrix of who met what, and V and s the leading eigenvectors and
eigenvalues of XᵀX, a history x is completed by

    x̂ = x · V · diag(s / (s + λ)) · Vᵀ

which is a ridge regression of each item on all the others, kept to a low rank. V follows the
stream by one step of subspace iteration every so often, on the users who were active last. A
history is folded in when a list is asked for, so an event counts for its user at once.

Of several learners, each has too few users for a good V while the stream is small, and so borrows.
"""

import numpy as np
from scipy.sparse import csr_array

from stream_rec.kernels.jit import Record, f32, kernel, numbered, one_thread
from stream_rec.kernels.simd import dot, mix
from stream_rec.models.base import Candidates, Context, Model
from stream_rec.state.cells import MET
from stream_rec.state.history import CHUNK, Query
from stream_rec.state.ragged import Pool, cells_of
from stream_rec.state.tables import Fixed

RANK = 32
RIDGE = 300.0  # λ
GROWTH = 0.2  # of the stream between two steps,
LONGEST_WAIT = 100_000  # up to so many events
PANEL = 500_000  # cells that one step reads
DEPTH = 1_000  # the latest items of a history that count
RECENCY = 0.95  # for the second view, of the latest items
JITTER = 0.03  # lets directions that had no weight come to life
LEAST_SHARE = 0.05

ITEM = np.dtype([("vector", "f4", RANK)])
STREAM = np.dtype([("due", "i8"), ("shrinkage", "f4", RANK)])


class PureSVD(Model):
    name = "puresvd"
    features = ("whole", "lately", "liked")
    relative = ("whole",)
    formula = {"whole": 0.2, "lately": 0.3}  # noqa: RUF012

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.items = self.table("items", Fixed("item", ITEM))
        self.stream = self.table("stream", Fixed("stream", STREAM))

    def learn(self, steps: np.ndarray, notes: np.ndarray) -> None:
        """However batches are cut, one ends at each multiple of CHUNK."""
        count, stream = self.context.history.steps, self.stream.rows
        if count % CHUNK == 0 and count >= max(stream["due"][0], CHUNK):
            users = self._iterate(np.random.default_rng([self.context.settings.seed, count]))
            stream["due"] = count + max(min(GROWTH * count, LONGEST_WAIT), users / 4)

    def describe(self, view: Query, candidates: Candidates, out: np.ndarray) -> None:
        _describe(self.items.rows, self.stream.rows, view.cells, view.mean, candidates.items, out)

    def _iterate(self, rng: np.random.Generator) -> int:
        """Take one step, and return how many users there were to choose from."""
        histories, vectors = self.context.history.cells.pool, self.items.rows["vector"]
        users = np.flatnonzero(histories.spans["size"])
        spans = histories.spans[users]
        last_active = histories.cells["time"][spans["start"] + spans["size"] - 1]
        ends, met = _panel(histories, users[np.argsort(-last_active, kind="stable")])
        ends, met = self._with_borrowed(ends, met)
        if len(met):
            columns, count = numbered(met)
            items = np.empty(count, np.int32)
            items[columns] = met
            panel = csr_array((np.ones(len(met), np.float32), columns, ends))
            noise = rng.standard_normal((len(items), RANK), np.float32)
            start = vectors[items] + noise * f32(JITTER / np.sqrt(len(items)))
            with one_thread():  # or the sums would depend on the number of cores
                basis, strengths = subspace_step(panel, start)
            self.items.mark(np.append(np.flatnonzero(vectors.any(axis=1)), items))
            vectors[:] = 0  # what the panel has not met would be left in an older basis
            vectors[items] = basis
            self.stream.rows["shrinkage"] = strengths / (strengths + RIDGE)
        return len(users)

    def _with_borrowed(self, ends: np.ndarray, met: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A learner with few users fills its panel with others', whose items may be news to it."""
        more, room, known = [], PANEL - len(met), self.context.state.items.count
        for cells in self.context.history.borrow() if room > 0 else ():
            items = cells["item"][cells["flags"] & MET > 0][-DEPTH:]
            more.append(items[items < known])
            if (room := room - len(items)) <= 0:
                break
        more_ends = len(met) + np.cumsum(list(map(len, more)), dtype=np.int32)
        return np.append(ends, more_ends), np.concatenate([met, *more])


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


@kernel
def _panel(histories: Pool, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first users' items end to end, and where each user's begin."""
    ends, items = np.zeros(len(users) + 1, np.int32), np.empty(PANEL + DEPTH, np.int32)
    taken = count = 0
    while taken < len(users) and count < PANEL:
        for cell in cells_of(histories, users[taken])[-DEPTH:]:
            items[count] = cell.item
            count += cell.flags & MET != 0
        taken += 1
        ends[taken] = count
    return ends[: taken + 1], items[:count]


@kernel
def _describe(
    rows: np.ndarray,
    streams: np.ndarray,
    cells: np.ndarray,
    mean: float,
    items: np.ndarray,
    out: np.ndarray,
) -> None:
    scratch: Record = np.zeros(3, ITEM)
    whole, lately, liked = scratch
    for cell in cells[-DEPTH:]:
        vector, met = rows[cell.item].vector, f32(cell.flags & MET != 0)
        mix(1, whole.vector, met, vector)
        mix(RECENCY, lately.vector, met, vector)
        mix(1, liked.vector, 0 if np.isnan(cell.stars) else cell.stars - mean, vector)
    for row, folded in enumerate(scratch):
        for k in range(RANK):
            folded.vector[k] *= streams[0].shrinkage[k]
        for at, item in enumerate(items):
            out[row, at] = dot(folded.vector, rows[item].vector)
    for at in range(len(items)):
        out[0, at] = np.log(max(out[0, at], f32(0)) + f32(LEAST_SHARE))
        out[1, at] = np.log(max(out[1, at], f32(0)) + f32(LEAST_SHARE / 2))
