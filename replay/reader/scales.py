"""Telling the rating scale from the ratings, without adopting a stray one."""

import math

import numpy as np

from stream_rec.events.checks import InvalidField, Scale
from stream_rec.events.columns import is_number
from stream_rec.settings import Settings

from .tables import SourceTable

USUAL_TOPS = (1, 5, 7, 10, 20, 100)
STRAY_SHARE = 0.01
STRAY_FROM = 20  # ratings: among fewer, none is rare


def resolve(table: SourceTable, scale: Scale | None, unrated: str | None) -> Scale:
    """Return the scale of the table `parsed`, and refuse the rows that are off it."""
    if unrated not in (None, "none"):
        if not is_number(str(unrated)):
            raise InvalidField("--unrated", unrated, "must be a number, or none")
        table.db.execute("UPDATE parsed SET rating = NULL WHERE rating = ?::DOUBLE", [unrated])
    found = table.rows(
        "SELECT round(rating, 2), count(*) FROM parsed "
        "WHERE problem IS NULL AND rating IS NOT NULL GROUP BY 1 ORDER BY 1"
    )
    values, counts = np.array(found).reshape(-1, 2).T
    if unrated is None and _lowest_stands_out(values, counts):
        raise ValueError(
            f"has the rating {values[0]:g} on {counts[0] / counts.sum():.0%} of its rated rows; "
            f"pass --unrated {values[0]:g} if that means not rated, or --unrated none if it is "
            "the worst rating"
        )
    low, high = scale or infer(values, counts)
    span, source = f"{low:g} to {high:g}", "" if scale else ", inferred (--scale sets it)"
    is_off = f"rating NOT BETWEEN {low}::DOUBLE AND {high}::DOUBLE"
    table.refuse((is_off, f"has a rating off the scale {span}"))
    table.note("scale", span + source if found else "no ratings; a row with no kind is a view")
    return low, high


def _lowest_stands_out(values: np.ndarray, counts: np.ndarray) -> bool:
    """Many sites write 0 or -1 for "not rated". It is then far commoner than the next rating."""
    if len(values) < 2 or values[0] not in (0, -1) or values[1] <= 0 or values[-1] <= 1:
        return False
    return counts[0] > max(2 * counts[1], 3 * STRAY_SHARE * counts.sum())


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
