"""From what a user did after a list to the labels of its candidates, and a sample of those."""

import numpy as np

from stream_rec.kernels.jit import Record, chance, inner, kernel
from stream_rec.state.recording import LONG_MOMENT
from stream_rec.state.window import SAME_VISIT
from stream_rec.state.worth import worth_of

ROWS = 16  # candidates that a closed example keeps
LABELLED = ROWS // 2  # of those at most
LOOKAHEAD = 8  # events that label an example, or all of the first moment's if those are more
DISCOUNT = 0.4  # of a label, for each event before it, from the second moment on


@kernel
def labels_of(
    items: np.ndarray, log: np.ndarray, since: int, time: float, tariffs: np.ndarray
) -> np.ndarray:
    """What each candidate was worth in the log's last `since` entries, from `time` on.

    Going on with an item of the moment before is no choice that a list could have led to.
    """
    start = max(len(log) - since, 0)
    while start < len(log) and log[start].time < time:
        start += 1
    mid_moment = start > 0 and log[start - 1].time == time
    labels = np.zeros(max(len(items), 1), np.float32)
    for later, entry in enumerate(log[start:]):
        if later >= (LONG_MOMENT if mid_moment else LOOKAHEAD) and (
            mid_moment or entry.time > time
        ):
            break
        worth = worth_of(tariffs[0], entry.kind, entry.stars)
        worth *= 1 if entry.time == time else DISCOUNT**later
        for at, item in enumerate(items):
            if item == entry.item and (mid_moment or not _goes_on(log[:start], entry, time)):
                labels[at] = max(labels[at], worth)
    return labels


@inner
def _goes_on(before: np.ndarray, entry: Record, time: float) -> bool:
    for earlier in before[::-1]:
        if earlier.time != before[-1].time or time - earlier.time >= SAME_VISIT:
            break
        if earlier.item == entry.item and earlier.kind == entry.kind:
            return True
    return False


@kernel
def sample(labels: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """ROWS candidates, the labelled ones first, and how many candidates each one stands for."""
    kept, weights, count = np.zeros(ROWS, np.int32), np.zeros(ROWS, np.float32), 0
    for labelled, end in ((True, LABELLED), (False, ROWS)):
        alike = 0
        for label in labels:
            alike += (label > 0) == labelled
        interval = max(alike / (end - count), 1.0)
        due = chance(seed, labelled) * interval
        for at, label in enumerate(labels):
            due -= (label > 0) == labelled
            if due < 0 and count < end:
                kept[count], weights[count] = at, interval
                count += 1
                due += interval
    return kept, weights
