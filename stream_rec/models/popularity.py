"""Popularity: each item's counts, mean rating and trend, and how it fits with the user's latest.

People often work down a page that is sorted by something, so the next item tends to resemble the
last few in a trait. For each trait a candidate gets its gap from those, in standard deviations.
"""

import numpy as np

from stream_rec.kernels.jit import Record, f32, inner, kernel
from stream_rec.kernels.simd import prefetch_rows
from stream_rec.models import trend
from stream_rec.models.base import Candidates, Context, Model, Votes
from stream_rec.models.factored import USUAL_STARS
from stream_rec.state.history import Query
from stream_rec.state.tables import Fixed

PRIOR_RATINGS = 4  # an item's mean starts as so many ratings at the global mean
STAGE_MEMORY = 30  # users
TRAITS = ("trend", "mean", "age", "stage")
LEAST_SPREADS = (0.3, 0.1, 0.03, 0.15)
COMPARED = 10  # of the user's latest items
RECENCY = 0.75
ODDEST = 9.0

TOTALS = [("ratings", "i8"), ("liked", "i8"), ("stars", "f8")]
ITEM = np.dtype(
    [
        *TOTALS,
        ("born", "i8"),  # the stream's count when it was first met
        *trend.ITEM_FIELDS,
        ("stage", "f4"),  # how deep into their history (log) users lately meet it
    ]
)
STREAM = np.dtype([*TOTALS, *trend.STREAM_FIELDS])


class Popularity(Model):
    name = "popularity"
    features = (
        *(f"{trait}{kind}" for kind in ("", "_gap", "_oddness", "_spread") for trait in TRAITS),
        "count",
        "liked",
        "stage_ahead",
        *(f"share_{half_life}" for half_life in trend.HALF_LIVES[:-1]),
    )
    relative = ("trend",)
    formula = {"trend": 0.25}  # noqa: RUF012
    prediction = "mean"
    say = 0.15

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.items = self.table("items", Fixed("item", ITEM))
        self.stream = self.table("stream", Fixed("stream", STREAM))
        self.stream.rows["mixture"] = 1 / trend.HORIZONS

    @property
    def has_ratings(self) -> bool:
        return bool(self.stream.rows["ratings"][0])

    def learn(self, steps: np.ndarray, notes: np.ndarray) -> None:
        status, liked_from = self.context.catalogue.status.rows, self.context.liked_from
        _learn(self.items.rows, self.stream.rows, status, steps, liked_from)

    def propose(self, view: Query) -> Votes:
        stream = self.stream.rows[0]
        length = stream["charted"]
        return Votes(stream["chart"][:length], stream["chart_trends"][:length])

    def trends(self, items: np.ndarray) -> np.ndarray:
        return trend.trends_of(self.items.rows, self.stream.rows[0], items)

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
            item.born = item.born if item.met else stream.met
            trend.count_meeting(item, stream)
            item.stage += (np.log(f32(step.position + 1)) - item.stage) / min(
                item.met, STAGE_MEMORY
            )
            if trend.enter_chart(stream, step.item):
                trend.order_chart(items, stream)


@inner
def _count_rating(totals: Record, step: Record, liked_from: float) -> None:
    for stars, sign in ((step.replaced, -1), (step.stars, 1)):
        if not np.isnan(stars):
            totals.ratings += sign
            totals.liked += sign * (stars >= liked_from)
            totals.stars += sign * np.float64(stars)


@kernel
def _describe(
    items: np.ndarray, streams: np.ndarray, query: Query, rows: np.ndarray, out: np.ndarray
) -> None:
    stream, n = streams[0], len(TRAITS)
    traits, gaps, oddness, spreads = out[:n], out[n:], out[2 * n :], out[3 * n :]
    (count, liked, stage_ahead), shares = out[4 * n : 4 * n + 3], out[4 * n + 3 :]
    _traits(items, stream, rows, traits)
    for at, row in enumerate(rows):
        item = items[row]
        count[at] = np.log(f32(item.met + 1))
        liked[at] = _shrunk(item.liked, item, (stream.liked + 1) / (stream.ratings + 2))
        stage_ahead[at] = item.stage - np.log(len(query.cells) + 1)
        for horizon in range(len(shares)):
            shares[horizon, at] = np.sqrt(trend.share_of(item, stream, horizon))
    if len(query.recent):
        usual = np.empty((n, min(len(query.recent), COMPARED)), np.float32)
        _traits(items, stream, query.recent[:COMPARED], usual)
        for k, least in enumerate(LEAST_SPREADS):
            mean, variance = _moments(usual[k], query.distances)
            spread = np.sqrt(variance + least**2)
            for at in range(len(rows)):
                gaps[k, at], spreads[k, at] = (traits[k, at] - mean) / spread, spread
                oddness[k, at] = min(gaps[k, at] ** 2, ODDEST)


@inner
def _traits(items: np.ndarray, stream: Record, rows: np.ndarray, out: np.ndarray) -> None:
    log_trend, mean, age, stage = out
    prefetch_rows(items, rows)
    for at, row in enumerate(rows):
        item = items[row]
        log_trend[at] = np.log(f32(trend.trend_of(item, stream)))
        mean[at] = _shrunk(item.stars, item, (stream.stars + USUAL_STARS) / (stream.ratings + 1))
        age[at] = 1 - item.born / stream.met if item.met else 0  # as a share of the stream
        stage[at] = item.stage


@inner
def _moments(values: np.ndarray, distances: np.ndarray) -> tuple[float, float]:
    """Mean and variance, the latest counting most."""
    total = mean = squares = 0.0
    for k, value in enumerate(values):
        weight = RECENCY ** distances[k]
        total += weight
        mean += weight * value
        squares += weight * value * value
    return mean / total, max(squares / total - (mean / total) ** 2, 0)


@inner
def _shrunk(total: float, item: Record, prior: float) -> float:
    return (total + PRIOR_RATINGS * prior) / (item.ratings + PRIOR_RATINGS)
