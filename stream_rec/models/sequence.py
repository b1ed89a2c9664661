"""The sequence model: a GRU reads the user's latest visits in order, and scores what comes next.

Each fit goes on from the last, on runs of the window: half from the sequences that have changed
since, and half from all. It reads a bounded number of visits, which fixes its cost. A user has no
stored state: their latest visits are read when a list is asked for. See `gru` for the formulas.
"""

from functools import partial

import numpy as np

from stream_rec.kernels.jit import Record, f32, inner, kernel, numbered
from stream_rec.kernels.simd import combine, dot, mix, prefetch_rows
from stream_rec.models import gru
from stream_rec.models.base import Candidates, Context, Model
from stream_rec.models.fits import Job
from stream_rec.models.gru import MOODS, PACES, WIDTH, Runs, Weights
from stream_rec.state.history import Query
from stream_rec.state.tables import Fixed
from stream_rec.state.worth import counts_for

PASSES = 4  # visits that a fit reads for each event since the last,
MOST_VISITS = 200_000  # up to so many
PANEL = 1_000_000  # visits from which they are drawn
READ = 16  # of a user's latest visits
UNVALUED = 0.3  # the weight of a next item that is worth less than a view

ITEM = np.dtype([("vector", "f4", WIDTH), ("bias", "f4")])
SUMS = np.dtype([("gates", "f4", 3 * WIDTH)])  # r, z and c before their squashing
STREAM = np.dtype(
    [
        ("steps", "i8"),  # at the last fit; 0 before the first
        ("signs", "f4", (MOODS + PACES, WIDTH)),
        ("inputs", "f4", (WIDTH, 3 * WIDTH)),
        ("recurrent", "f4", (WIDTH, 3 * WIDTH)),
    ]
)


class Sequence(Model):
    name = "sequence"
    features = ("affinity", "likeness")
    relative = ("affinity",)
    formula = {"affinity": 0.2}  # noqa: RUF012

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.items = self.table("items", Fixed("item", ITEM), fitted=True)
        self.stream = self.table("stream", Fixed("stream", STREAM), fitted=True)

    def learn(self, steps: np.ndarray, notes: np.ndarray) -> None:
        pass

    def fit_job(self) -> Job:
        context = self.context
        tables = self.items.rows[: context.state.items.count].copy(), self.stream.rows.copy()
        panel, steps = context.window.latest_visits(PANEL), context.history.steps
        return partial(
            _fit, *panel, *tables, steps, context.settings.seed, context.settings.kinds["view"]
        )

    def consider(self, query: Query) -> np.ndarray:
        tables = self.items.rows, self.stream.rows, self.context.history.tariff
        return _read(*tables, query.log, query.least_stars)

    def describe(self, view: np.ndarray, candidates: Candidates, out: np.ndarray) -> None:
        _describe(self.items.rows, view, candidates.items, out)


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
    if len(visits) < gru.LENGTH:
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
    gru.train(weights, tokens, _starts(visits["time"], news, rng), rng)
    table[items], stream[0] = weights.items, (steps, *weights[1:])
    return {"items": rows, "stream": stream}


def _tokens(visits: np.ndarray, items: np.ndarray, users: np.ndarray, view_worth: float) -> Runs:
    goes_on = f32(np.diff(users, prepend=0) == 0)
    moods, paces = _signs(visits["stars"].copy(), visits["time"].astype(float), goes_on)
    weights = goes_on * np.where(visits["worth"] < view_worth, f32(UNVALUED), f32(1))
    return Runs(items, moods, paces, goes_on, np.roll(items, -1), np.roll(weights, -1))


def _starts(times: np.ndarray, news: int, rng: np.random.Generator) -> np.ndarray:
    """Where the runs of each batch begin. Half of them lie around the latest `news` visits."""
    batches = min(PASSES * news, MOST_VISITS) // (gru.LENGTH * gru.BATCH) + 1
    shape = batches, gru.BATCH // 2
    latest = np.flatnonzero(times >= np.partition(times, -news)[-news])
    fresh = rng.choice(latest, shape) - gru.LENGTH // 2
    return np.hstack([fresh, rng.integers(len(times), size=shape)])


@kernel
def _signs(stars: np.ndarray, times: np.ndarray, goes_on: np.ndarray) -> np.ndarray:
    signs = np.empty((2, len(stars)), np.int8)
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


@kernel
def _read(
    items: np.ndarray, streams: np.ndarray, tariffs: np.ndarray, log: np.ndarray, least_stars: float
) -> np.ndarray:
    """The GRU's state after the latest visits, and the last of its inputs."""
    chosen, count = np.empty(READ + 1, np.int64), 0  # latest first
    for at in range(len(log) - 1, max(len(log) - 8 * READ, 0) - 1, -1):
        repeats = count and log[chosen[count - 1]].item == log[at].item
        if count <= READ and not repeats and counts_for(tariffs[0], log[at], least_stars):
            chosen[count] = at
            count += 1
    vectors: Record = np.zeros(2, ITEM)
    sums: Record = np.zeros(2, SUMS)
    for k in range(min(count, READ) - 1, -1, -1):
        entry, signs = log[chosen[k]], streams[0].signs
        pace = _pace(entry.time - log[chosen[k + 1]].time if k + 1 < count else np.inf)
        mix(0, vectors[1].vector, 1, items[entry.item].vector)
        mix(1, vectors[1].vector, 1, signs[_mood(entry.stars)])
        mix(1, vectors[1].vector, 1, signs[MOODS + pace])
        _advance(streams[0], vectors[1].vector, vectors[0].vector, sums[0].gates, sums[1].gates)
        mix(0, vectors[1].vector, 1, items[entry.item].vector)
    return vectors


@inner
def _advance(
    stream: Record, x: np.ndarray, state: np.ndarray, sums: np.ndarray, recurrent: np.ndarray
) -> None:
    combine(sums, x, stream.inputs, 0)
    combine(recurrent, state, stream.recurrent, 0)
    for k in range(2 * WIDTH):
        sums[k] = f32(0.5) + f32(0.5) * _tanh(f32(0.5) * (sums[k] + recurrent[k]))
    for k in range(WIDTH):
        candidate = _tanh(sums[2 * WIDTH + k] + sums[k] * recurrent[2 * WIDTH + k])
        state[k] = candidate + sums[WIDTH + k] * (state[k] - candidate)


@inner
def _tanh(x: float) -> float:
    """Lambert's continued fraction, within 0.002. Unlike the library's, it runs as SIMD."""
    x = min(max(x, f32(-3.6)), f32(3.6))
    square = x * x
    above = f32(945) + square * (f32(105) + square)
    return x * above / (f32(945) + square * (f32(420) + f32(15) * square))


@kernel
def _describe(rows: np.ndarray, vectors: np.ndarray, items: np.ndarray, out: np.ndarray) -> None:
    affinity, likeness = out
    prefetch_rows(rows, items)
    for at, item in enumerate(items):
        affinity[at] = dot(vectors[0].vector, rows[item].vector) + rows[item].bias
        likeness[at] = dot(vectors[1].vector, rows[item].vector)
