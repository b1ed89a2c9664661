"""Telling the rating scale from the ratings, without adopting a stray one."""

import math

import numpy as np

from stream_rec.events.checks import Scale
from stream_rec.settings import Settings

USUAL_TOPS = (1, 5, 7, 10, 20, 100)
STRAY_SHARE = 0.01
STRAY_FROM = 20  # ratings: among fewer, none is rare


def infer(values: np.ndarray, counts: np.ndarray) -> Scale:
    """The smallest usual scale that holds all but the strays. `values` are in rising order."""
    if not len(values):
        return Settings().scale
    usual = np.abs(values) <= USUAL_TOPS[-1]
    if counts[~usual].sum() > max(1, 0.1 * counts.sum()) or not usual.any():
        raise ValueError(
            f"has ratings from {values[0]:g} to {values[-1]:g}, which is no usual scale; pass "
            "--scale LOW,HIGH, or --columns rating= if they are counts or prices"
        )
    values, reached = values[usual], np.cumsum(counts[usual])
    total = reached[-1]
    strays = max(1, int(STRAY_SHARE * total)) if total >= STRAY_FROM else 0
    lowest, highest = values[np.searchsorted(reached, [strays + 1, total - strays])]
    low = min(0, math.floor(lowest))
    if low < 0 and math.ceil(highest) == -low:
        return float(low), float(-low)
    return float(low), float(next(top for top in USUAL_TOPS if top >= highest))
