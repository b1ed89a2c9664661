"""Who rated what. An event that changes this becomes a step, and models learn from steps."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from stream_rec.kernels.jit import Record, bucket_of, f32, fill, inner, kernel
from stream_rec.state.cells import CELL, COUNTED, MET, RATE, UNRATE, VIEW
from stream_rec.state.ragged import Pool, Ragged, cells_of, lengthen
from stream_rec.state.state import State
from stream_rec.state.tables import Fixed
from stream_rec.state.vocabulary import UNKNOWN

RECENT = 20  # items that a step carries
CHUNK = 2048  # a batch of steps never runs past a multiple of this
NOWHERE = -1
LONG_MOMENT = 8  # where more events share a timestamp, their order is taken to mean something
PAUSE = 30.0  # seconds; a distance grows by log(1 + age / PAUSE)

EVENT = np.dtype(
    [
        ("user", "i4"),
        ("item", "i4"),
        ("stars", "f4"),
        ("action", "i4"),
        ("time", "f8"),
        ("offset", "i8"),  # its place in its log; negative if the items have learned it already
    ]
)

TOTALS = np.dtype([("ratings", "i8"), ("stars", "f8"), ("squares", "f8")])
STREAM = np.dtype([("steps", "i8"), ("time", "f8")])

STEP = np.dtype(
    [
        ("offset", "i8"),  # the event's
        ("user", "i4"),
        ("item", "i4"),
        ("position", "i4"),  # of the item in the user's history
        ("stars", "f4"),  # NaN for a view or an unrate
        ("replaced", "f4"),  # the rating that stood until now, or NaN
        ("mean", "f4"),  # of the user's ratings, this one included
        ("first", "?"),  # the user had not met the item before
        ("user_side", "?"),  # learn what belongs to the user; off for another learner's step
        ("item_side", "?"),  # learn what belongs to the items; off if that was done before
        ("depth", "u1"),  # how many of the recent items are filled in
        ("recent", "i4", RECENT),  # the user's other items, latest first
        ("recent_stars", "f4", RECENT),
        ("distances", "f4", RECENT),  # of those from this event; see `_measure`
    ]
)


class Query(NamedTuple):
    """The user whom a list is for."""

    user: int  # UNKNOWN for a visitor
    cells: np.ndarray
    recent: np.ndarray  # as in a step, but reaching further back
    recent_stars: np.ndarray
    distances: np.ndarray
    mean: float
    squares: float  # Σ stars² of all their ratings
    spread: float  # Σ (stars − mean)²


QUERY_DEPTH = 40
_NO_CELLS, _NO_TOTALS = np.zeros(0, CELL), (0, 0.0, 0.0)


class History:
    def __init__(self, state: State) -> None:
        self.cells = state.add("history.cells", Ragged("user", CELL))
        self.totals = state.add("history.totals", Fixed("user", TOTALS))
        self.stream = state.add("history.stream", Fixed("stream", STREAM))
        self._steps = np.zeros(CHUNK, STEP)
        #: Where there are other learners: some of their users' cells, to use at once and not keep.
        self.borrow: Callable[[], Iterable[np.ndarray]] = tuple

    @property
    def steps(self) -> int:
        """How many events have changed something."""
        return int(self.stream.rows.item()[0])

    def record(self, events: np.ndarray) -> tuple[int, np.ndarray]:
        """Take the first so many events. Their steps are valid until the next call."""
        tables = self.totals.rows, self.stream.rows
        taken, made = _record(self.cells.pool, *tables, events, self._steps)
        if not taken:
            self.cells.make_room()
        return taken, self._steps[:made]

    def query(self, user: int) -> Query:
        if user == UNKNOWN:
            return _query(user, _NO_CELLS, *_NO_TOTALS)
        return _query(user, self.cells[user], *self.totals.rows[user].item())

    def every_cell(self) -> tuple[np.ndarray, np.ndarray]:
        """All histories end to end: each cell's user, and the cells."""
        users = np.flatnonzero(self.cells.pool.spans["size"])
        packed = self.cells.dump(users)
        return np.repeat(users, packed.lengths // CELL.itemsize), packed.data.view(CELL)

    def visitor(self, items: list[int]) -> Query:
        """A user who has viewed these items, oldest first, and of whom nothing is kept."""
        cells = np.zeros(len(items), CELL)
        cells["item"], cells["stars"], cells["flags"] = items, np.nan, VIEW
        cells["time"] = self.stream.rows["time"]
        _reindex(cells)
        return _query(UNKNOWN, cells, *_NO_TOTALS)


def as_events(users: Any, items: Any, stars: np.ndarray, times: Any) -> np.ndarray:
    """Ratings, and views where the stars are NaN."""
    events = np.zeros(len(stars), EVENT)
    events["user"], events["item"], events["stars"], events["time"] = users, items, stars, times
    events["action"] = np.where(np.isnan(stars), VIEW, RATE)
    return events


def _query(user: int, cells: np.ndarray, ratings: int, stars: float, squares: float) -> Query:
    items = np.empty(QUERY_DEPTH, np.int32)
    recent_stars, distances = np.empty((2, QUERY_DEPTH), np.float32)
    depth = _recent(cells, NOWHERE, items, recent_stars, distances)
    mean = stars / max(ratings, 1)
    spread = max(squares - mean * stars, 0.0)
    return Query(
        user, cells, items[:depth], recent_stars[:depth], distances[:depth], mean, squares, spread
    )


@kernel
def _record(
    pool: Pool, totals: np.ndarray, stream: np.ndarray, events: np.ndarray, steps: np.ndarray
) -> tuple[int, int]:
    made, most = 0, CHUNK - stream[0].steps % CHUNK
    for taken, event in enumerate(events):
        position = find(cells_of(pool, event.user), event.item)
        if made == most or (position == NOWHERE and not lengthen(pool, event.user)):
            return taken, made
        cells = cells_of(pool, event.user)
        if position == NOWHERE:
            position = _start_last_cell(cells, event)
        if _is_news(cells[position], event):
            step = steps[made]
            step.offset, step.position = event.offset, position
            step.depth = _recent(cells, position, step.recent, step.recent_stars, step.distances)
            _change(cells[position], event, step)
            _total(totals[event.user], stream[0], event, step)
            made += 1
    return len(events), made


@inner
def _is_news(cell: Record, event: Record) -> bool:
    """The latest rating or unrate stands, by timestamp and then by arrival."""
    if event.action == VIEW:
        return not cell.flags & VIEW
    if not cell.flags & (RATE | UNRATE) or event.time > cell.time:
        return True
    same = cell.flags & UNRATE if event.action == UNRATE else event.stars == cell.stars
    return event.time == cell.time and not same


@inner
def _change(cell: Record, event: Record, step: Record) -> None:
    step.user, step.item, step.stars, step.replaced = event.user, event.item, event.stars, np.nan
    step.user_side, step.item_side = True, event.offset >= 0
    step.first = event.action != UNRATE and not cell.flags & COUNTED
    if event.action != VIEW:
        step.replaced, cell.stars, cell.time = cell.stars, event.stars, event.time
        cell.flags &= ~(RATE | UNRATE)
    cell.flags |= event.action | (COUNTED if step.first else 0)


@inner
def _total(user: Record, stream: Record, event: Record, step: Record) -> None:
    for stars, sign in ((np.float64(step.replaced), -1), (np.float64(step.stars), 1)):
        if not np.isnan(stars):
            user.ratings += sign
            user.stars += sign * stars
            user.squares += sign * stars * stars
    step.mean = user.stars / max(user.ratings, 1)
    stream.steps += 1
    stream.time = max(stream.time, event.time)


@kernel
def _recent(
    cells: np.ndarray, skipped: int, items: np.ndarray, stars: np.ndarray, distances: np.ndarray
) -> int:
    """Fill in the latest items, passing over a bounded number of unrated ones."""
    fill(items, NOWHERE)
    fill(stars, np.nan)
    fill(distances, 0)
    depth = 0
    for position in range(len(cells) - 1, max(len(cells) - 4 * len(items), 0) - 1, -1):
        cell = cells[position]
        if cell.flags & MET and position != skipped:
            items[depth], stars[depth] = cell.item, cell.stars
            distances[depth] = abs(cells[skipped].time - cell.time)
            depth += 1
            if depth == len(items):
                break
    _measure(distances[:depth])
    return depth


@inner
def _measure(ages: np.ndarray) -> None:
    """Turn ages in seconds into distances: steps back, and more for the time that has passed.

    Events of one moment have no order, so they share the mean of their places.
    """
    start = 0
    while start < len(ages):
        end = start + 1
        while end < min(len(ages), start + LONG_MOMENT) and ages[end] == ages[start]:
            end += 1
        fill(ages[start:end], (start + end - 1) / 2 + np.log(f32(1 + ages[start] / PAUSE)))
        start = end


@inner
def find(cells: np.ndarray, item: int) -> int:
    """The item's position in a history, or NOWHERE."""
    if not len(cells):
        return NOWHERE
    position = cells[bucket_of(item, _buckets(len(cells)))].bucket_head
    while position != NOWHERE and cells[position].item != item:
        position = cells[position].next_in_bucket
    return position


@inner
def _buckets(size: int) -> int:
    """The greatest power of two that is at most `size`."""
    for shift in (1, 2, 4, 8, 16):
        size |= size >> shift
    return size - (size >> 1)


@inner
def _start_last_cell(cells: np.ndarray, event: Record) -> int:
    position = len(cells) - 1
    cell = cells[position]
    cell.item, cell.stars, cell.time, cell.flags = event.item, np.nan, event.time, 0
    cell.bucket_head = NOWHERE
    if len(cells) == _buckets(len(cells)):
        _reindex(cells)
    else:
        _link(cells, position)
    return position


@kernel
def _reindex(cells: np.ndarray) -> None:
    for cell in cells:
        cell.bucket_head = NOWHERE
    for position in range(len(cells)):
        _link(cells, position)


@inner
def _link(cells: np.ndarray, position: int) -> None:
    bucket = cells[bucket_of(cells[position].item, _buckets(len(cells)))]
    cells[position].next_in_bucket, bucket.bucket_head = bucket.bucket_head, position
