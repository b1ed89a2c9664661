"""Popularity and trending: counts and means, and each item's share of recent events.

Time is counted in events, so nothing depends on a stream's pace. An item's share is kept at
several half-lives, and its trend is their mixture

    trend(i) = Σₕ wₕ · shareₕ(i)

with weights w fitted online (by EM) to whichever half-lives predict this stream's next events.
"""

import numpy as np

from stream_rec.jit import Record, distinct, f32, inner, kernel, roughly_descending
from stream_rec.models.base import Candidates, Context, Model, Votes
from stream_rec.state.cells import STARS
from stream_rec.state.history import Query
from stream_rec.state.tables import Fixed

HALF_LIVES = np.array([2.0**6, 2.0**9, 2.0**12, 2.0**15, 2.0**19])
HORIZONS = len(HALF_LIVES)
RATES = (np.log(2) / HALF_LIVES).astype(np.float32)
MIXTURE_MEMORY = 5_000  # events
CHART = 1024  # items kept in order of trend, so that no list scans the catalogue
CHART_EVERY = 256  # events between two orderings
PRIOR_RATINGS = 4  # an item's mean starts as so many ratings at the global mean
LEAST_SHARE = 1e-7
TRAITS = ("trend", "mean", "age", "stage")
LEAST_SPREAD = np.array([0.3, 0.1, 0.03, 0.15])
USUAL = 10
RECENCY = 0.75

ITEM = np.dtype(
    [
        ("met", "i8"),  # by how many users
        ("ratings", "i8"),
        ("liked", "i8"),
        ("stars", "f8"),
        ("born", "i8"),  # when it was first and last met
        ("touched", "i8"),
        ("recent", "f4", HORIZONS),  # decayed counts, as of `touched`
        ("stage", "f4"),  # how deep into their history (log) users lately meet it
    ]
)
STREAM = np.dtype(
    [
        ("met", "i8"),
        ("ratings", "i8"),
        ("liked", "i8"),
        ("stars", "f8"),
        ("recent", "f8", HORIZONS),
        ("mixture", "f8", HORIZONS),
        ("charted", "i8"),
        ("chart", "i4", CHART + CHART_EVERY),  # the leaders, then the events since
        ("chart_trends", "f4", CHART + CHART_EVERY),
    ]
)


class Popularity(Model):
    name = "popularity"
    features = (
        "trend",
        "count",
        *(f"share_{half_life:.0f}" for half_life in HALF_LIVES[:-1]),
        "mean",
        "liked",
        "age",
        "stage",
        "stage_ahead",
        *(f"{trait}_{kind}" for trait in TRAITS for kind in ("gap", "oddness", "spread")),
    )
    relative = ("trend",)
    formula = {"trend": 0.25}  # noqa: RUF012
    prediction = "mean"
    say = 0.15

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.items = self.table("items", Fixed("item", ITEM))
        self.stream = self.table("stream", Fixed("stream", STREAM))
        self.stream.rows["mixture"] = 1 / HORIZONS
        self._listed = context.catalogue.status

    def learn(self, steps: np.ndarray, notes: np.ndarray) -> None:
        _learn(self.items.rows, self.stream.rows, self._listed.rows, steps, self.context.liked_from)

    def propose(self, view: Query) -> Votes:
        stream = self.stream.rows[0]
        length = stream["charted"]
        return Votes(stream["chart"][:length], stream["chart_trends"][:length])

    @property
    def has_ratings(self) -> bool:
        return bool(self.stream.rows["ratings"][0])

    def trends(self, items: np.ndarray) -> np.ndarray:
        return _trends(self.items.rows, self.stream.rows[0], items)

    def describe(self, view: Query, candidates: Candidates, out: np.ndarray) -> None:
        _describe(self.items.rows, self.stream.rows, view, candidates.items, out)


@kernel
def _learn(
    items: np.ndarray, streams: np.ndarray, status: np.ndarray, steps: np.ndarray, liked_from: float
) -> None:
    stream = streams[0]
    for step in steps:
        if not step.item_side:
            continue
        item = items[step.item]
        _count_rating(item, step, liked_from)
        _count_rating(stream, step, liked_from)
        if step.first:
            status[step.item].listed = True
            _count_meeting(item, stream, step)
            _enter_chart(stream, step.item)
            if stream.met % CHART_EVERY == 0:
                _order_chart(items, stream)


@inner
def _count_rating(totals: Record, step: Record, liked_from: float) -> None:
    for stars, sign in ((step.replaced, -1), (step.stars, 1)):
        if not np.isnan(stars):
            totals.ratings += sign
            totals.liked += sign * (stars >= liked_from)
            totals.stars += sign * np.float64(stars)


@inner
def _count_meeting(item: Record, stream: Record, step: Record) -> None:
    if not item.met:
        item.born = stream.met
    expected = 0.0
    for h in range(HORIZONS):
        item.recent[h] = _decayed(item, stream, h)
        expected += stream.mixture[h] * (_share(item.recent[h], stream, h) + LEAST_SHARE)
    for h in range(HORIZONS):
        credit = stream.mixture[h] * (_share(item.recent[h], stream, h) + LEAST_SHARE) / expected
        credit = 0.999 * credit + 0.001 / HORIZONS  # so that no half-life dies out for good
        stream.mixture[h] += (credit - stream.mixture[h]) / min(stream.met + 100, MIXTURE_MEMORY)
        stream.recent[h] = stream.recent[h] * (1 - RATES[h]) + 1
        item.recent[h] += 1
    stream.met += 1
    item.met += 1
    item.touched = stream.met
    item.stage += (np.log(f32(step.position + 1)) - item.stage) / min(item.met, 30)


@inner
def _decayed(item: Record, stream: Record, horizon: int) -> float:
    exponent = RATES[horizon] * f32(stream.met - item.touched)
    return item.recent[horizon] * np.exp(-exponent) if exponent < 20 else f32(0)


@inner
def _share(count: float, stream: Record, horizon: int) -> float:
    return count / (stream.recent[horizon] + 1)


@inner
def _trend(item: Record, stream: Record) -> float:
    trend = 0.0
    for h in range(HORIZONS):
        trend += stream.mixture[h] * _share(_decayed(item, stream, h), stream, h)
    return trend


@kernel
def _trends(items: np.ndarray, stream: Record, rows: np.ndarray) -> np.ndarray:
    trends = np.empty(len(rows), np.float32)
    for at, row in enumerate(rows):
        trends[at] = _trend(items[row], stream)
    return trends


@inner
def _enter_chart(stream: Record, row: int) -> None:
    stream.chart[stream.charted] = row
    stream.chart_trends[stream.charted] = 1 / (stream.recent[HORIZONS // 2] + 1)  # roughly
    stream.charted += 1


@kernel
def _order_chart(items: np.ndarray, stream: Record) -> None:
    rows = distinct(stream.chart[: stream.charted])
    trends = _trends(items, stream, rows)
    order = roughly_descending(trends)[:CHART]
    for place, at in enumerate(order):
        stream.chart[place], stream.chart_trends[place] = rows[at], trends[at]
    stream.charted = len(order)


@kernel
def _describe(
    items: np.ndarray, streams: np.ndarray, query: Query, rows: np.ndarray, out: np.ndarray
) -> None:
    own = len(out) - 3 * len(TRAITS)
    _traits(items, streams[0], rows, len(query.cells), out)
    if len(query.recent):
        recent = np.empty((own, min(len(query.recent), USUAL)), np.float32)
        _traits(items, streams[0], query.recent[:USUAL], 0, recent)
        for k, trait in enumerate((0, HORIZONS + 1, HORIZONS + 3, HORIZONS + 4)):
            _compare(
                out[trait], recent[trait], query.distances, LEAST_SPREAD[k], out[own + 3 * k :]
            )


@inner
def _traits(
    items: np.ndarray, stream: Record, rows: np.ndarray, length: int, out: np.ndarray
) -> None:
    trend, count, shares = out[0], out[1], out[2 : 1 + HORIZONS]
    mean, liked, age, stage, stage_ahead = out[1 + HORIZONS : 6 + HORIZONS]
    user_stage = np.log(length + 1)
    for at, row in enumerate(rows):
        item, mixed = items[row], LEAST_SHARE
        for h in range(HORIZONS):
            share = _share(_decayed(item, stream, h), stream, h)
            mixed += stream.mixture[h] * share
            if h < len(shares):
                shares[h, at] = np.sqrt(share)
        trend[at] = np.log(f32(mixed))
        count[at] = np.log(f32(item.met + 1))
        mean[at] = _mean(item, stream)
        liked[at] = _shrunk(item.liked, item, (stream.liked + 1) / (stream.ratings + 2))
        age[at] = _age(item, stream)
        stage[at] = item.stage
        stage_ahead[at] = item.stage - user_stage


@inner
def _compare(
    values: np.ndarray, recent: np.ndarray, distances: np.ndarray, least: float, out: np.ndarray
) -> None:
    gap, oddness, spread = out[:3]
    total = mean = squares = 0.0
    for k, value in enumerate(recent):
        weight = RECENCY ** distances[k]
        total += weight
        mean += weight * value
        squares += weight * value * value
    mean /= total
    deviation = np.sqrt(max(squares / total - mean * mean, 0) + least * least)
    for at, value in enumerate(values):
        gap[at] = (value - mean) / deviation
        oddness[at] = min(gap[at] * gap[at], 9)
        spread[at] = deviation


@inner
def _mean(item: Record, stream: Record) -> float:
    return _shrunk(item.stars, item, (stream.stars + 0.7 * STARS) / (stream.ratings + 1))


@inner
def _shrunk(total: float, item: Record, prior: float) -> float:
    return (total + PRIOR_RATINGS * prior) / (item.ratings + PRIOR_RATINGS)


@inner
def _age(item: Record, stream: Record) -> float:
    """The share of the stream that has passed since the item was first met."""
    return 1 - item.born / stream.met if item.met else 0.0
