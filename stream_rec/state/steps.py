"""An event in row numbers, and the step that it becomes if it changes a history."""

from typing import Any

import numpy as np

from stream_rec.state.cells import RATE, VIEW

RECENT = 20  # items that a step carries
CHUNK = 2048  # a batch of steps never runs past a multiple of this

EVENT = np.dtype(
    [
        ("user", "i4"),
        ("item", "i4"),
        ("stars", "f4"),
        ("action", "i4"),
        ("time", "f8"),
        ("offset", "i8"),  # its place in its log; negative if the items have learned it already
        ("kind", "u4"),  # 0 for a plain rating, view or unrate
    ]
)

STEP = np.dtype(
    [
        ("offset", "i8"),  # the event's
        ("time", "f8"),
        ("pseudonym", "i8"),
        ("user", "i4"),
        ("sequence", "i4"),  # the user's row in the window; only on the item side
        ("item", "i4"),
        ("position", "i4"),  # how many other items the user has met
        ("kind", "u4"),
        ("worth", "f4"),  # by the setting `kinds`; negative if it counts against the item
        # Seconds from the user's other events of this kind with this item; infinite for the first.
        # It is 0 for what shows no new interest: a skip, an unrate or a changed rating.
        ("gap", "f4"),
        ("stars", "f4"),  # NaN unless it is a rating
        ("replaced", "f4"),  # the rating that stood until now, or NaN
        ("mean", "f4"),  # of the user's ratings, this one included
        ("first", "?"),  # the user had not met the item before
        ("opens", "?"),  # it is later than all of the user's other events, so it starts a moment
        ("newcomer", "?"),  # it is of the user's first moment
        ("user_side", "?"),  # learn what belongs to the user; off for another learner's step
        ("item_side", "?"),  # learn what belongs to the items; off if that was done before
        ("depth", "u1"),  # how many of the recent items are filled in
        ("against", "u1", RECENT),  # 1 for those that the user dislikes
        ("recent", "i4", RECENT),  # the user's other items before this time, latest first
        ("recent_stars", "f4", RECENT),
        ("distances", "f4", RECENT),  # of those from this event; see `recording._measure`
    ]
)


def as_events(users: Any, items: Any, stars: np.ndarray, times: Any, kinds: Any = 0) -> np.ndarray:
    """Ratings, and events with no rating where the stars are NaN."""
    events = np.zeros(len(stars), EVENT)
    events["user"], events["item"], events["stars"], events["time"] = users, items, stars, times
    events["action"], events["kind"] = np.where(np.isnan(stars), VIEW, RATE), kinds
    return events
