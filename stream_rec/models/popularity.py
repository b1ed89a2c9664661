"""Popularity: each item's counts, mean rating and trend, and how it fits with the user's latest.

People often work down a page that is sorted by something, so the next item tends to resemble the
last few in a trait. For each trait a candidate gets its gap from those, in standard deviations.

A user with no history gets what newcomers like: the trend, times how much more of the item's
events came in users' first moments than of all events.
"""

from typing import NamedTuple

import numpy as np

from stream_rec.kernels.jit import Record, distinct, f32, inner, kernel
from stream_rec.kernels.simd import prefetch_rows
from stream_rec.models import trend
from stream_rec.models.base import Candidates, Context, Votes, novelty
from stream_rec.models.compiled import Compiled
from stream_rec.models.factored import USUAL_STARS
from stream_rec.state.history import Query
from stream_rec.state.tables import Fixed

PRIOR_RATINGS = 4  # an item's mean starts as so many ratings at the global mean
PRIOR_EVENTS = 10  # and its share of repeats and its worth as so many events at the global ones
PRIOR_NEWCOMERS = 1.0
NEWCOMER_MEMORY = 300  # events of one item
SHARE_MEMORY = 5_000  # events, for the newcomers' share of all
STAGE_MEMORY = 30  # users
TRAITS = ("trend", "mean", "age", "stage")
LEAST_SPREADS = (0.3, 0.1, 0.03, 0.15)
COMPARED = 10  # of the user's latest items
RECENCY = 0.75
ODDEST = 9.0

TOTALS = [
    ("met", "i8"),  # pairs of a user and an item
    ("repeats", "f8"),  # further events of those pairs, each by its novelty
    ("worth", "f8"),  # of both
    ("ratings", "i8"),
    ("liked", "i8"),
    ("stars", "f8"),
]
ITEM = np.dtype(
    [
        *TOTALS,
        ("born", "i8"),  # the stream's count when it was first met
        ("born_at", "f8"),  # and the time of its earliest event
        *trend.ITEM_FIELDS,
        ("stage", "f4"),  # how deep into their history (log) users lately meet it
        ("events", "f4"),  # its latest,
        ("newcomers", "f4"),  # and how many of those were newcomers'
    ]
)
STREAM = np.dtype([*TOTALS, ("newcomers", "f8"), *trend.STREAM_FIELDS])


class Popularity(Compiled):
    name = "popularity"
    features = (
        *(f"{trait}{kind}" for kind in ("", "_gap", "_oddness", "_spread") for trait in TRAITS),
        "count",
        "liked",
        "stage_ahead",
        "repeated",
        "worth",
        "newcomers",
        "days",
    )
    formula = {"trend": 0.25}  # noqa: RUF012
    prediction = "mean"
    say = 0.15

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.items = self.table("items", Fixed("item", ITEM))
        self.stream = self.table("stream", Fixed("stream", STREAM))
        trend.begin(self.stream.rows)

    @property
    def has_ratings(self) -> bool:
        return bool(self.stream.rows["ratings"][0])

    @property
    def repeat_share(self) -> float:
        """How much of the stream is users' coming back to their own items."""
        met, repeats = self.stream.rows["met"][0], self.stream.rows["repeats"][0]
        return float(repeats / max(met + repeats, 1))

    def learn(self, steps: np.ndarray, notes: np.ndarray) -> None:
        status, liked_from = self.context.catalogue.status.rows, self.context.liked_from
        _learn(self.items.rows, self.stream.rows, status, steps, liked_from)

    @property
    def chart(self) -> np.ndarray:
        """The items that lead in trend, and then those that were met since they were ordered."""
        stream = self.stream.rows[0]
        return distinct(stream["chart"][: stream["charted"]])

    def items_freed(self, freed: np.ndarray) -> None:
        stream = self.stream.rows[0]
        kept = np.flatnonzero(~freed[stream["chart"][: stream["charted"]]])
        for field in ("chart", "chart_trends"):
            stream[field][: len(kept)] = stream[field][kept]
        stream["charted"] = len(kept)

    def trends(self, items: np.ndarray) -> np.ndarray:
        return trend.trends_of(self.items.rows, self.stream.rows, items)

    def welcome(self, items: np.ndarray) -> np.ndarray:
        """The items' scores for a user with no history."""
        return _lift_for_newcomers(self.items.rows, self.stream.rows, items, self.trends(items))

    def kernels(self) -> "PopularityKernels":
        return PopularityKernels(self.items.rows, self.stream.rows)


class PopularityKernels(NamedTuple):
    items: np.ndarray
    streams: np.ndarray

    @kernel
    def propose(self, query: Query) -> Votes:
        stream = self.streams[0]
        length = stream.charted
        return Votes(stream.chart[:length].copy(), stream.chart_trends[:length].copy())

    @kernel
    def describe(self, query: Query, candidates: Candidates, out: np.ndarray) -> None:
        (items, streams), rows, recent, now = self, candidates.items, query.recent, query.now
        stream, n, shares = streams[0], len(TRAITS), np.empty(trend.HORIZONS, np.float32)
        traits, gaps, oddness, spreads = out[:n], out[n:], out[2 * n :], out[3 * n :]
        count, liked, stage_ahead, repeated, worth, newcomers, days = out[4 * n :]
        stage, events = np.log(query.met + 1), stream.met + stream.repeats + 1
        prefetch_rows(items, rows)
        for at, row in enumerate(rows):
            item = items[row]
            _traits(item, stream, now, shares, traits, at)
            count[at] = np.log(f32(item.met + 1))
            liked[at] = _by_rating(item.liked, item, (stream.liked + 1) / (stream.ratings + 2))
            stage_ahead[at] = item.stage - stage
            repeated[at] = _by_event(item.repeats, item, stream.repeats / events)
            worth[at] = _by_event(item.worth, item, stream.worth / events)
            newcomers[at] = np.log(f32(_newcomer_lift(item, stream)))
            days[at] = np.log1p(f32(max(now - item.born_at, 0) / trend.DAY)) if item.met else 0
        if len(recent):
            usual = np.empty((n, min(len(recent), COMPARED)), np.float32)
            for at, row in enumerate(recent[:COMPARED]):
                _traits(items[row], stream, now, shares, usual, at)
            for k, least in enumerate(LEAST_SPREADS):
                mean, variance = _moments(usual[k], query.distances)
                spread = np.sqrt(variance + least**2)
                for at in range(len(rows)):
                    gaps[k, at], spreads[k, at] = (traits[k, at] - mean) / spread, spread
                    oddness[k, at] = min(gaps[k, at] ** 2, ODDEST)


@kernel
def _learn(
    items: np.ndarray, streams: np.ndarray, status: np.ndarray, steps: np.ndarray, liked_from: float
) -> None:
    stream, shares = streams[0], np.empty(trend.HORIZONS, np.float32)
    for step in steps:
        if not step.item_side:
            continue
        item, news = items[step.item], novelty(step.gap, trend.DAY)
        if step.first:
            status[step.item].listed = True
            item.born_at = min(item.born_at, step.time) if item.met else step.time
            item.born = item.born if item.met else stream.met
            stage = np.log(f32(step.position + 1))
            item.stage += (stage - item.stage) / min(item.met + 1, STAGE_MEMORY)
        _count(item, step, news, liked_from)
        _count(stream, step, news, liked_from)
        if step.worth * news > 0:
            _count_newcomer(item, stream, step, news)
            trend.count_event(item, stream, step.time, step.worth, news, shares)
            if trend.enter_chart(stream, step.item, step.worth * news):
                trend.order_chart(items, streams)


@inner
def _count(totals: Record, step: Record, news: float, liked_from: float) -> None:
    totals.met += step.first
    totals.repeats += news * (not step.first and step.worth >= 0)
    totals.worth += news * step.worth
    for stars, sign in ((step.replaced, -1), (step.stars, 1)):
        if not np.isnan(stars):
            totals.ratings += sign
            totals.liked += sign * (stars >= liked_from)
            totals.stars += sign * np.float64(stars)


@inner
def _count_newcomer(item: Record, stream: Record, step: Record, news: float) -> None:
    stream.newcomers += (step.newcomer - stream.newcomers) / min(stream.counted + 1, SHARE_MEMORY)
    item.newcomers += news * (step.newcomer - item.newcomers / NEWCOMER_MEMORY)
    item.events += news * (1 - item.events / NEWCOMER_MEMORY)


@inner
def _newcomer_lift(item: Record, stream: Record) -> float:
    return (item.newcomers + PRIOR_NEWCOMERS) / (item.events * stream.newcomers + PRIOR_NEWCOMERS)


@kernel
def _lift_for_newcomers(
    items: np.ndarray, streams: np.ndarray, rows: np.ndarray, trends: np.ndarray
) -> np.ndarray:
    for at, row in enumerate(rows):
        trends[at] *= _newcomer_lift(items[row], streams[0])
    return trends


@inner
def _traits(
    item: Record, stream: Record, now: float, shares: np.ndarray, out: np.ndarray, at: int
) -> None:
    """A column of TRAITS. The age is a share of the stream."""
    out[0, at] = np.log(f32(trend.trend_of(item, stream, now, shares)))
    out[1, at] = _by_rating(item.stars, item, (stream.stars + USUAL_STARS) / (stream.ratings + 1))
    out[2, at] = 1 - item.born / stream.met if item.met else 0
    out[3, at] = item.stage


@inner
def _moments(values: np.ndarray, distances: np.ndarray) -> tuple[float, float]:
    """Mean and variance, the latest counting most."""
    total = mean = squares = 0.0
    for k, value in enumerate(values):
        weight = np.exp(f32(np.log(RECENCY)) * distances[k])
        total += weight
        mean += weight * value
        squares += weight * value * value
    return mean / total, max(squares / total - (mean / total) ** 2, 0)


@inner
def _by_rating(total: float, item: Record, prior: float) -> float:
    return (total + PRIOR_RATINGS * prior) / (item.ratings + PRIOR_RATINGS)


@inner
def _by_event(total: float, item: Record, prior: float) -> float:
    return (total + PRIOR_EVENTS * prior) / (item.met + item.repeats + PRIOR_EVENTS)
