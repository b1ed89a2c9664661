"""An item's trend: its share of recent events, and the chart of the items that lead by it.

Time is counted in events, so nothing depends on a stream's pace. The share is kept at several
half-lives, and the trend is their mixture

    trend(i) = Σₕ wₕ · shareₕ(i)

with weights w fitted online (by EM) to whichever half-lives predict this stream's next events.
"""

import numpy as np

from stream_rec.kernels.jit import Record, distinct, f32, inner, kernel, roughly_descending
from stream_rec.kernels.simd import prefetch_rows

HALF_LIVES = np.array([2**6, 2**9, 2**12, 2**15, 2**19])  # events
HORIZONS = len(HALF_LIVES)
RATES = (np.log(2) / HALF_LIVES).astype(np.float32)
MIXTURE_MEMORY = 5_000  # events
LEAST_CREDIT = 0.001  # so that no half-life dies out for good
LEAST_SHARE = 1e-7
CHART = 1024  # items kept in order of trend, so that no list scans the catalogue
CHART_EVERY = 256  # events between two orderings

ITEM_FIELDS = [
    ("met", "i8"),  # by how many users
    ("touched", "i8"),  # the stream's count when it was last met
    ("recent", "f4", HORIZONS),  # decayed counts, as of then
]
STREAM_FIELDS = [
    ("met", "i8"),
    ("recent", "f8", HORIZONS),
    ("mixture", "f8", HORIZONS),
    ("charted", "i8"),
    ("chart", "i4", CHART + CHART_EVERY),  # the leaders, then the items met since
    ("chart_trends", "f4", CHART + CHART_EVERY),
]


@inner
def count_meeting(item: Record, stream: Record) -> None:
    """Credit each half-life as far as it expected this item, then count it."""
    for h in range(HORIZONS):
        item.recent[h] = _decayed(item, stream, h)
    item.touched = stream.met
    expected = trend_of(item, stream)
    for h in range(HORIZONS):
        credit = stream.mixture[h] * (share_of(item, stream, h) + LEAST_SHARE) / expected
        credit += LEAST_CREDIT * (1 / HORIZONS - credit)
        stream.mixture[h] += (credit - stream.mixture[h]) / min(stream.met + 100, MIXTURE_MEMORY)
        stream.recent[h] = stream.recent[h] * (1 - RATES[h]) + 1
        item.recent[h] = item.recent[h] * (1 - RATES[h]) + 1
    item.met += 1
    item.touched = stream.met = stream.met + 1


@inner
def trend_of(item: Record, stream: Record) -> float:
    trend = LEAST_SHARE
    for h in range(HORIZONS):
        trend += stream.mixture[h] * share_of(item, stream, h)
    return trend


@inner
def share_of(item: Record, stream: Record, horizon: int) -> float:
    return _decayed(item, stream, horizon) / (stream.recent[horizon] + 1)


@inner
def _decayed(item: Record, stream: Record, horizon: int) -> float:
    exponent = RATES[horizon] * f32(stream.met - item.touched)
    if 0 < exponent < 20:
        return item.recent[horizon] * np.exp(-exponent)
    return f32(0) if exponent else item.recent[horizon]


@kernel
def trends_of(items: np.ndarray, stream: Record, rows: np.ndarray) -> np.ndarray:
    trends = np.empty(len(rows), np.float32)
    prefetch_rows(items, rows)
    for at, row in enumerate(rows):
        trends[at] = trend_of(items[row], stream)
    return trends


@inner
def enter_chart(stream: Record, row: int) -> bool:
    """Returns whether the chart is due to be ordered."""
    stream.chart[stream.charted] = row
    stream.chart_trends[stream.charted] = 1 / (stream.recent[HORIZONS // 2] + 1)  # one event's
    stream.charted += 1
    return stream.met % CHART_EVERY == 0


@kernel
def order_chart(items: np.ndarray, stream: Record) -> None:
    rows = distinct(stream.chart[: stream.charted])
    trends = trends_of(items, stream, rows)
    order = roughly_descending(trends)[:CHART]
    for place, at in enumerate(order):
        stream.chart[place], stream.chart_trends[place] = rows[at], trends[at]
    stream.charted = len(order)
