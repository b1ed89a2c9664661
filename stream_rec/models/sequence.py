"""The sequence model: a small network reads the latest visits in order, and scores the next item.

Each fit goes on from the last, on runs of the window: half from the sequences that have changed
since, and half from all. It reads a bounded number of visits, which fixes its cost. A user has no
stored state: their latest visits are read when a list is asked for. `recurrence` has the formulas.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from stream_rec.kernels.jit import Record, f32, inner, kernel, numbered
from stream_rec.kernels.simd import combine, dot, mix, multiply_add, prefetch_rows
from stream_rec.models import recurrence
from stream_rec.models.base import Candidates, Context
from stream_rec.models.compiled import Compiled
from stream_rec.models.fits import Job
from stream_rec.models.recurrence import DIRECT, MOODS, PACES, WIDTH, Runs, Weights
from stream_rec.state.history import Query
from stream_rec.state.tables import Fixed
from stream_rec.state.worth import counts_for

PASSES = 8  # visits that a fit reads for each event since the last,
MOST_VISITS = 400_000  # up to so many
PANEL = 1_000_000  # visits from which they are drawn
READ = 24  # of a user's latest visits
UNVALUED = 0.3  # the weight of a next item that is worth less than a view

ITEM = np.dtype([("vector", "f4", WIDTH), ("bias", "f4")])
STREAM = np.dtype(
    [
        ("steps", "i8"),  # at the last fit; 0 before the first
        ("shares", "f4", (PACES, WIDTH)),  # σ(keep)
        ("keep", "f4", (PACES, WIDTH)),
        ("signs", "f4", (MOODS + PACES, WIDTH)),
        ("hidden", "f4", (WIDTH + 1, WIDTH)),
        ("output", "f4", (WIDTH, WIDTH)),
    ]
)


class Sequence(Compiled):
    name = "sequence"
    features = ("affinity", "likeness")
    formula = {"affinity": 0.2}  # noqa: RUF012

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.items = self.table("items", Fixed("item", ITEM), fitted=True)
        self.stream = self.table("stream", Fixed("stream", STREAM), fitted=True)

    def fit_job(self) -> Job:
        context = self.context
        tables = self.items.rows[: context.state.items.count].copy(), self.stream.rows.copy()
        panel, steps = context.window.latest_visits(PANEL), context.history.steps
        return partial(
            _fit, *panel, *tables, steps, context.settings.seed, context.settings.kinds["view"]
        )

    def kernels(self) -> "SequenceKernels":
        return SequenceKernels(self.items.rows, self.stream.rows, self.context.history.tariff)


class SequenceKernels(NamedTuple):
    items: np.ndarray
    streams: np.ndarray
    tariffs: np.ndarray

    @kernel
    def consider(self, query: Query) -> np.ndarray:
        """The network's output after the latest visits, and the last item's vector."""
        (items, streams, tariffs), log = self, query.log
        chosen, count = np.empty(READ + 1, np.int64), 0  # latest first
        for at in range(len(log) - 1, max(len(log) - 8 * READ, 0) - 1, -1):
            repeats = count and log[chosen[count - 1]].item == log[at].item
            if count <= READ and not repeats and counts_for(tariffs[0], log[at], query.least_stars):
                chosen[count] = at
                count += 1
        vectors: Record = np.zeros(4, ITEM)
        output, latest, state, active = (
            vectors[0].vector, vectors[1].vector, vectors[2].vector, vectors[3].vector,
        )  # fmt: skip
        stream = streams[0]
        for k in range(min(count, READ) - 1, -1, -1):
            entry = log[chosen[k]]
            pace = _pace(entry.time - log[chosen[k + 1]].time if k + 1 < count else np.inf)
            mix(0, latest, 1, items[entry.item].vector)
            multiply_add(state, state, stream.shares[pace], latest)
            mix(1, state, 1, stream.signs[_mood(entry.stars)])
            mix(1, state, 1, stream.signs[MOODS + pace])
        combine(active, state, stream.hidden[:WIDTH], 0)
        for at in range(WIDTH):
            active[at] = max(active[at] + stream.hidden[WIDTH, at], f32(0))
        combine(output, active, stream.output, 0)
        mix(1, output, DIRECT, state)
        return vectors

    @kernel
    def describe(self, vectors: np.ndarray, candidates: Candidates, out: np.ndarray) -> None:
        rows, items = self.items, candidates.items
        affinity, likeness = out
        prefetch_rows(rows, items)
        for at, item in enumerate(items):
            affinity[at] = dot(vectors[0].vector, rows[item].vector) + rows[item].bias
            likeness[at] = dot(vectors[1].vector, rows[item].vector)


def _fit(
    visits: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    stream: np.ndarray,
    steps: int,
    seed: int,
    view_worth: float,
) -> dict[str, np.ndarray]:
    firsts = np.zeros(len(visits) + 1, bool)
    firsts[starts] = True
    wanted = visits["worth"] >= 0
    users, visits = np.cumsum(firsts[:-1])[wanted], visits[wanted]
    if len(visits) < recurrence.LENGTH:
        return {}
    numbers, count = numbered(visits["item"].copy())
    items = np.empty(count, np.int32)
    items[numbers] = visits["item"]
    rng, table = np.random.default_rng([seed, steps]), rows.view(np.float32).reshape(len(rows), -1)
    weights = Weights.random(count, rng)
    known = table[items].any(axis=1)
    weights.items[known] = table[items[known]]
    if stream["steps"][0]:
        weights = Weights(weights.items, *(stream[name][0].copy() for name in Weights._fields[1:]))
    news = min(max(steps - int(stream["steps"][0]), 1), len(visits))
    tokens = _tokens(visits, numbers, users, view_worth)
    recurrence.train(weights, tokens, _starts(visits["time"], news, rng), rng)
    table[items], stream[0] = weights.items, (steps, weights.shares, *weights[1:])
    return {"items": rows, "stream": stream}


def _tokens(visits: np.ndarray, items: np.ndarray, users: np.ndarray, view_worth: float) -> Runs:
    goes_on = np.diff(users, prepend=0) == 0
    moods, paces = _signs(visits["stars"].copy(), visits["time"].astype(float), goes_on)
    weights = goes_on * np.where(visits["worth"] < view_worth, f32(UNVALUED), f32(1))
    return Runs(items, moods, paces, goes_on, np.roll(items, -1), np.roll(weights, -1))


def _starts(times: np.ndarray, news: int, rng: np.random.Generator) -> np.ndarray:
    """Where the runs of each batch begin. Half of them lie around the latest `news` visits."""
    batches = min(PASSES * news, MOST_VISITS) // (recurrence.LENGTH * recurrence.BATCH) + 1
    shape = batches, recurrence.BATCH // 2
    latest = np.flatnonzero(times >= np.partition(times, -news)[-news])
    fresh = rng.choice(latest, shape) - recurrence.LENGTH // 2
    return np.hstack([fresh, rng.integers(len(times), size=shape)])


@kernel
def _signs(stars: np.ndarray, times: np.ndarray, goes_on: np.ndarray) -> np.ndarray:
    signs = np.empty((2, len(stars)), np.int32)
    for at in range(len(stars)):
        signs[0, at] = _mood(stars[at])
        signs[1, at] = _pace(times[at] - times[at - 1] if goes_on[at] else np.inf)
    return signs


@inner
def _mood(stars: float) -> int:
    return MOODS - 1 if np.isnan(stars) else int(stars + 0.5)


@inner
def _pace(seconds: float) -> int:
    """Up to 0, 7 and 63 seconds, and so on to three days; then longer, or a first visit."""
    return int(min(np.ceil(np.log2(1 + np.floor(seconds)) / 3), PACES - 1))
