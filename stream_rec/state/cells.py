"""How a user's history is stored. Readers use this too, so it loads no numba.

Inside the engine ratings are stars: the user's scale mapped onto 0 to 5, and NaN for a view.
"""

import math
from typing import Any

import numpy as np

from stream_rec.events.checks import Scale

STARS = 5.0

# What an event does, and the flags of a cell.
VIEW, RATE, UNRATE = 1, 2, 4
MET = VIEW | RATE
COUNTED = 8  # the pair has added to the item's popularity

SEEN_FLAGS = {"all": MET, "rated": RATE, "none": 0}  # by the setting exclude_seen

# A user's cells are in the order in which they met the items. They double as a chained hash
# index on the item, so that a history of any length is searched in constant time.
CELL = np.dtype(
    [
        ("item", "i4"),
        ("stars", "f4"),
        ("time", "f8"),  # of the rating or unrate that stands, else of the first view
        ("bucket_head", "i4"),
        ("next_in_bucket", "i4"),
        ("flags", "u1"),
    ]
)


def to_stars(rating: Any, scale: Scale) -> Any:
    low, high = scale
    return (rating - low) * STARS / (high - low)


def to_rating(stars: float, scale: Scale) -> float:
    """Back on the user's scale, and within it."""
    low, high = scale
    return min(max(low + stars * (high - low) / STARS, low), high)


def read_cells(cells: np.ndarray, scale: Scale) -> list[tuple[int, float | None, float]]:
    """Item row, rating and time of all that stands. Ratings keep the six digits of a float32."""
    digits = 6 - math.ceil(math.log10(scale[1] - scale[0]))
    return [
        (item, None if math.isnan(stars) else round(to_rating(stars, scale), digits), time)
        for item, stars, time in cells[["item", "stars", "time"]][cells["flags"] & MET > 0].tolist()
    ]
