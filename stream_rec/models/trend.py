"""An item's trend: its share of what recent events were worth, and the chart of the leaders.

The share is kept at several horizons. Each fades with the count of events and with the stream's
clock, so it suits a busy stream and a quiet one. A horizon that holds little leans on the next:

    shareₕ(i) = (worthₕ(i) + PRIOR · shareₕ₊₁(i)) / (worthₕ + PRIOR)
    trend(i) = Σₕ wₕ · shareₕ(i)

The weights w are fitted online (by EM) to whichever horizons predict this stream's next events.
A late event adds only what would be left of it by now.

The trend is also kept as it stood before the clock last moved. A training example reads that, as
its list was made before any event of its timestamp, which may be a whole day.
"""

import numpy as np

from stream_rec.kernels.jit import Record, distinct, f32, inner, kernel, roughly_descending
from stream_rec.kernels.simd import prefetch_rows

DAY = 86_400.0
HALF_LIVES = np.array([2**6, 2**9, 2**11, 2**12, 2**15, 2**19])  # events
HALF_DAYS = np.array([0.5, 4, 21, 365, 3650, np.inf])
FIRST_MIXTURE = (0.25, 0.25, 0.3, 0.1, 0.05, 0.05)
HORIZONS = len(HALF_LIVES)
RATES, CLOCK_RATES = np.log(2) / HALF_LIVES, np.log(2) / (DAY * HALF_DAYS)
PRIOR = 5.0
MIXTURE_MEMORY = 5_000  # events
LEAST_CREDIT = 0.001  # so that no horizon dies out for good
LEAST_SHARE = 1e-7
FADED = 30.0  # an exponent at which nothing is left
CHART = 1024  # items kept in order of trend, so that no list scans the catalogue
CHART_EVERY = 256  # events between two orderings

NOW, BEFORE = 0, 1  # the two states of a trend

# An item's worth at a horizon is exp(level − faded), so that fading touches no item.
ITEM_FIELDS = [("levels", "f8", (2, HORIZONS)), ("time", "f8")]  # the clock when it last counted
STREAM_FIELDS = [
    ("counted", "i8"),
    ("time", "f8"),
    ("faded", "f8", (2, HORIZONS)),
    ("recent", "f8", (2, HORIZONS)),  # the worth of all items
    ("mixture", "f8", HORIZONS),
    ("charted", "i8"),
    ("chart", "i4", CHART + CHART_EVERY),  # the leaders, then the items met since
    ("chart_trends", "f4", CHART + CHART_EVERY),
]


def begin(streams: np.ndarray) -> None:
    streams["mixture"], streams["faded"] = FIRST_MIXTURE, FADED


@inner
def count_event(
    item: Record, stream: Record, time: float, worth: float, novelty: float, shares: np.ndarray
) -> None:
    """Credit each horizon as far as it expected this item, then count it.

    A late event, or one that merely repeats another, moves the horizons little.
    """
    passed, late = max(time - stream.time, 0.0), max(stream.time - time, 0.0)
    for h in range(HORIZONS * (passed > 0)):
        stream.faded[BEFORE, h], stream.recent[BEFORE, h] = (
            stream.faded[NOW, h],
            stream.recent[NOW, h],
        )
    stream.time = max(stream.time, time)
    for h in range(HORIZONS * (item.time < stream.time)):
        item.levels[BEFORE, h] = item.levels[NOW, h]
    item.time = stream.time
    news = novelty * _left(late / DAY)
    expected = trend_of(item, stream, np.inf, shares)
    pace = news / min(stream.counted + 100, MIXTURE_MEMORY)
    for h in range(HORIZONS):
        credit = stream.mixture[h] * (shares[h] + LEAST_SHARE) / expected
        credit += LEAST_CREDIT * (1 / HORIZONS - credit)
        stream.mixture[h] += pace * (credit - stream.mixture[h])
        fading = RATES[h] * news + CLOCK_RATES[h] * passed
        stream.faded[NOW, h] += fading
        added = f32(worth * novelty) * _left(CLOCK_RATES[h] * late)
        stream.recent[NOW, h] = stream.recent[NOW, h] * np.exp(-fading) + added
        own = _left(stream.faded[NOW, h] - item.levels[NOW, h]) + added
        item.levels[NOW, h] = stream.faded[NOW, h] + np.log(own) if own else 0
    stream.counted += 1


@inner
def _left(exponent: float) -> float:
    if exponent > FADED / 2:
        return f32(0)
    return np.exp(f32(-exponent)) if exponent else f32(1)


@inner
def trend_of(item: Record, stream: Record, now: float, shares: np.ndarray) -> float:
    """Also fills in the item's share at each horizon."""
    trend, share, state = LEAST_SHARE, 0.0, BEFORE if now < stream.time else NOW
    own_state = state if item.time == stream.time else NOW
    for h in range(HORIZONS - 1, -1, -1):
        own = _left(stream.faded[state, h] - item.levels[own_state, h])
        shares[h] = share = (own + PRIOR * share) / (stream.recent[state, h] + PRIOR)
        trend += stream.mixture[h] * share
    return trend


@kernel
def trends_of(items: np.ndarray, streams: np.ndarray, rows: np.ndarray) -> np.ndarray:
    trends, shares = np.empty(len(rows), np.float32), np.empty(HORIZONS, np.float32)
    prefetch_rows(items, rows)
    for at, row in enumerate(rows):
        trends[at] = trend_of(items[row], streams[0], np.inf, shares)
    return trends


@inner
def enter_chart(stream: Record, row: int, worth: float) -> bool:
    """Returns whether the chart is due to be ordered."""
    stream.chart[stream.charted] = row
    stream.chart_trends[stream.charted] = worth / (stream.recent[NOW, HORIZONS // 2] + PRIOR)
    stream.charted += 1
    return stream.counted % CHART_EVERY == 0


@kernel
def order_chart(items: np.ndarray, streams: np.ndarray) -> None:
    stream = streams[0]
    rows = distinct(stream.chart[: stream.charted])
    trends = trends_of(items, streams, rows)
    order = roughly_descending(trends)[:CHART]
    for place, at in enumerate(order):
        stream.chart[place], stream.chart_trends[place] = rows[at], trends[at]
    stream.charted = len(order)
