"""How a user's history is stored. Readers use this too, so it loads no numba.

Inside the engine ratings are stars: the user's scale mapped onto 0 to 5, and NaN for a view.
"""

import math
from typing import Any

import numpy as np

from stream_rec.events.checks import Scale
from stream_rec.events.kinds import RATED, VIEWED

STARS = 5.0

LOG_LENGTH = 512  # a user's latest events, which are kept one by one

# What an event does, and the flags of a cell. VIEW stands for an event of any kind with no rating.
VIEW, RATE, UNRATE = 1, 2, 4
MET = VIEW | RATE  # a skip has no flags
COUNTED = 8  # the pair has added to the item's count of users
JUDGED = 16  # a like or a dislike

SEEN_FLAGS = {"all": MET, "rated": RATE | JUDGED, "none": 0}  # by the setting exclude_seen

# A cell sums up a user's events of one kind with one item; the kind RATED holds their rating.
# Cells are in order of arrival. They double as a chained hash index on the item, so that a history
# of any length is searched in constant time.
CELL = np.dtype(
    [
        ("item", "i4"),
        ("kind", "u4"),
        ("stars", "f4"),
        ("count", "i4"),
        ("first", "f8"),
        ("time", "f8"),  # of the last event, or of the rating or unrate that stands
        ("bucket_head", "i4"),
        ("next_in_bucket", "i4"),
        ("flags", "u1"),
    ]
)

# The log is in order of time, and then of arrival. Of an item's ratings it has the one that stands.
ENTRY = np.dtype([("item", "i4"), ("kind", "u4"), ("stars", "f4"), ("time", "f8")])
Entry = tuple[int, int, float, float]


def to_stars(rating: Any, scale: Scale) -> Any:
    low, high = scale
    return (rating - low) * STARS / (high - low)


def to_rating(stars: float, scale: Scale) -> float:
    """Back on the user's scale, and within it."""
    low, high = scale
    return min(max(low + stars * (high - low) / STARS, low), high)


def read_entries(cells: np.ndarray, log: np.ndarray, between: int = 0) -> list[Entry]:
    """The log, and before it what the cells know of older events. An unrate has no stars.

    A cell knows when its first and last events were. Up to `between` of the others are spread
    evenly between those, to keep its count.
    """
    latest: list[Entry] = log.tolist()
    logged: dict[tuple[int, int], list[float]] = {}
    for item, kind, _, time in latest:
        logged.setdefault((item, kind), []).append(time)
    older = []
    for item, kind, stars, count, first, last, *_ in cells.tolist():
        times = logged.get((item, kind), [])
        if (missing := count - len(times)) > 0:
            end = latest[0][3] if times else last
            parts = min(missing - 1 - (not times), between) + 1
            found = [first + (end - first) * k / parts for k in range(parts)]
            older += [(item, kind, stars, time) for time in found + [last] * (not times)]
    return sorted(older + latest, key=lambda entry: entry[3])


def read_history(
    cells: np.ndarray, log: np.ndarray, scale: Scale
) -> list[tuple[int, float | None, float, int]]:
    """Item row, rating, time and kind, oldest first. Ratings keep the six digits of a float32.

    A rating joins an event of the same time, and stands for the item's other views.
    """
    digits = 6 - math.ceil(math.log10(scale[1] - scale[0]))
    entries = read_entries(cells, log)
    ratings = {item: (stars, time) for item, _, stars, time in entries if not math.isnan(stars)}
    with_kind = {(item, time) for item, kind, _, time in entries if kind not in (RATED, VIEWED)}
    history = []
    for item, kind, _, time in entries:
        stars, rated_at = ratings.get(item, (0.0, None))
        if kind == RATED and (rated_at is None or (item, time) in with_kind):
            continue
        if kind != VIEWED or rated_at is None:
            rating = round(to_rating(stars, scale), digits) if time == rated_at else None
            history.append((item, rating, time, kind))
    return history
