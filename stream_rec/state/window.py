"""The window: the sequences of the users who were active last, under pseudonyms.

It belongs to the item side, so every learner and replica has it, and it is all that a model may
know of other users. It is bounded in sequences and in visits, and erasure reaches it.
"""

from collections.abc import Callable

import numpy as np

from stream_rec.events.kinds import RATED
from stream_rec.kernels.jit import Record, distinct, inner, kernel, numbered
from stream_rec.state.history import RATING_TOTALS
from stream_rec.state.ragged import (
    Pool,
    Ragged,
    cells_of,
    drop_first,
    has_room,
    lengthen,
    open_place,
)
from stream_rec.state.recording import count_rating
from stream_rec.state.state import State
from stream_rec.state.sweeping import sweep_window
from stream_rec.state.tables import Fixed
from stream_rec.state.vocabulary import UNKNOWN

MOST_SEQUENCES = 100_000
MOST_VISITS = 2_000_000
KEPT = 0.9  # of those bounds, when one is passed
LENGTH = 2_000  # visits in one sequence
RATERS = 384  # kept for each item
LEAVING = 32  # of those make way together, so that a full row seldom has to move
SAME_VISIT = 1_800.0  # seconds within which doing the same again is no new visit

HEAD = np.dtype(
    [
        *RATING_TOTALS,
        ("pseudonym", "i8"),
        ("touched", "i8"),  # the stream's count at its latest step
        ("dropped", "i8"),  # visits that have left its start
    ]
)
VISIT = np.dtype([("item", "i4"), ("time", "u4"), ("stars", "f4"), ("worth", "f4")])
# A position counts the dropped visits too. A late visit moves those after it further on.
RATER = np.dtype([("sequence", "i4"), ("position", "i4")])


class Window:
    def __init__(self, state: State, on_drop: Callable[[np.ndarray], None]) -> None:
        """`on_drop` is given the rows of sequences that are about to go."""
        self.heads = state.add("window.heads", Fixed("sequence", HEAD))
        self.visits = state.add("window.visits", Ragged("sequence", VISIT))  # in time order
        self.raters = state.add("window.raters", Ragged("item", RATER))  # latest last
        self._sequences, self._on_drop = state.sequences, on_drop

    def learn(self, steps: np.ndarray, count: int) -> None:
        """Add the steps that follow `count` others, and fill in their field `sequence`."""
        numbers, taught = _pseudonyms(steps)
        rows = [self._sequences.add(each) if each else UNKNOWN for each in taught.tolist()]
        steps["sequence"] = np.array(rows).take(numbers)
        while True:
            done, count = _learn(*self._tables(), steps, count)
            if not len(steps := steps[done:]):
                return
            self.visits.make_room(2 * LENGTH)
            self.raters.make_room()

    def latest_first(self) -> np.ndarray:
        """The rows in use."""
        touched = self.heads.rows["touched"]
        rows = np.flatnonzero(touched)
        return rows[np.argsort(-touched[rows])]

    def latest_visits(self, most: int = MOST_VISITS) -> tuple[np.ndarray, np.ndarray]:
        """About `most` visits of the latest sequences end to end, and where each one begins."""
        rows = self.latest_first()
        starts = np.append(0, np.cumsum(self.visits.pool.spans["size"][rows]))
        rows = rows[starts[:-1] < most]
        return self.visits.dump(rows).data.view(VISIT), starts[: len(rows) + 1]

    def trim(self) -> None:
        """Past a bound, drop the sequences that have been idle longest."""
        sizes = self.visits.pool.spans["size"]
        if len(self._sequences.rows) > MOST_SEQUENCES or sizes.sum() > MOST_VISITS:
            rows = self.latest_first()
            fitting = np.searchsorted(np.cumsum(sizes[rows]), KEPT * MOST_VISITS)
            self._drop(rows[min(fitting, int(KEPT * MOST_SEQUENCES)) :].copy())

    def erase(self, pseudonym: int, time: float) -> None:
        """Drop the visits that are dated up to `time`, and the sequence if those are all."""
        if (row := self._sequences.find(pseudonym)) == UNKNOWN:
            return
        rows, erased = np.array([row]), self.visits[row]["time"] <= time
        if erased.all():
            self._drop(rows)
        else:
            _shorten_all(*self._tables(), rows, np.array([erased.sum()], np.int32))
            self.heads.mark(row)
            self.visits.mark(row)

    def drop_idle(self, before: float) -> None:
        """Drop the sequences that have no visit from this time on."""
        rows, (spans, cells, _) = self.latest_first(), self.visits.pool
        latest = cells["time"][spans["start"][rows] + spans["size"][rows] - 1]
        self._drop(rows[(latest < before) | (spans["size"][rows] == 0)])

    def drop_items(self, freed: np.ndarray) -> None:
        changed = sweep_window(*self._tables(), freed)
        self.heads.mark(changed)
        self.visits.mark(changed)
        self._drop(changed[self.visits.pool.spans["size"][changed] == 0])

    def _drop(self, rows: np.ndarray) -> None:
        self._on_drop(rows)
        _shorten_all(*self._tables(), rows, self.visits.pool.spans["size"][rows])
        self._sequences.erase(rows)

    def _tables(self) -> tuple[np.ndarray, Pool, Pool, np.ndarray]:
        return self.heads.rows, self.visits.pool, self.raters.pool, self.raters.dirty


@kernel
def _pseudonyms(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each step's place among the distinct pseudonyms, and those. 0 is for no item side."""
    every = np.empty(len(steps), np.int64)
    for at, step in enumerate(steps):
        every[at] = step.pseudonym * step.item_side
    return numbered(every)[0], distinct(every)


@kernel
def _learn(
    heads: np.ndarray, visits: Pool, raters: Pool, dirty: np.ndarray, steps: np.ndarray, count: int
) -> tuple[int, int]:
    for done, step in enumerate(steps):
        if not step.item_side:
            continue
        if not (has_room(visits, 2 * LENGTH) and has_room(raters, 2 * RATERS)):
            return done, count
        count += 1
        head = heads[step.sequence]
        head.pseudonym, head.touched = step.pseudonym, count
        is_visit = step.gap >= SAME_VISIT
        if not np.isnan(step.replaced) or (not is_visit and not np.isnan(step.stars)):
            _correct(head, cells_of(visits, step.sequence), step, is_visit)
        if is_visit:
            position = head.dropped + _visit(head, visits, step)
            if step.worth >= 0:
                _enter_rater(raters, step, position)
            excess = max(visits.spans[step.sequence].size - LENGTH, 0)
            _shorten(head, visits, raters, dirty, step.sequence, excess)
    return len(steps), count


@inner
def _correct(head: Record, sequence: np.ndarray, step: Record, is_visit: bool) -> None:
    """Put a changed rating, or none, in the place of the old one."""
    for visit in sequence[::-1]:
        if visit.item == step.item and np.isnan(visit.stars) == np.isnan(step.replaced):
            count_rating(head, visit.stars, -1)
            visit.stars = np.nan if is_visit else step.stars
            visit.worth = step.worth if step.kind == RATED else visit.worth
            count_rating(head, visit.stars, 1)
            return


@inner
def _visit(head: Record, visits: Pool, step: Record) -> int:
    lengthen(visits, step.sequence)
    sequence = cells_of(visits, step.sequence)
    at = open_place(sequence, step.time)
    visit = sequence[at]
    visit.item, visit.time, visit.stars, visit.worth = step.item, step.time, step.stars, step.worth
    count_rating(head, step.stars, 1)
    return at


@inner
def _enter_rater(raters: Pool, step: Record, position: int) -> None:
    if not step.first:
        _drop_rater(raters, step.item, step.sequence, np.iinfo(np.int32).max)
    row = cells_of(raters, step.item)
    if len(row) == RATERS:
        for at in range(RATERS - LEAVING):
            row[at] = row[at + LEAVING]
        raters.spans[step.item].size -= LEAVING
    lengthen(raters, step.item)
    latest = cells_of(raters, step.item)[-1]
    latest.sequence, latest.position = step.sequence, position


@inner
def _drop_rater(raters: Pool, item: int, sequence: int, before: int) -> None:
    row, kept = cells_of(raters, item), 0
    for rater in row:
        if rater.sequence != sequence or rater.position >= before:
            row[kept] = rater
            kept += 1
    raters.spans[item].size = kept


@inner
def _shorten(
    head: Record, visits: Pool, raters: Pool, dirty: np.ndarray, row: int, count: int
) -> None:
    head.dropped += count
    for visit in cells_of(visits, row)[:count]:
        count_rating(head, visit.stars, -1)
        _drop_rater(raters, visit.item, row, head.dropped)
        dirty[visit.item] = True
    drop_first(visits, row, count)


@kernel
def _shorten_all(
    heads: np.ndarray,
    visits: Pool,
    raters: Pool,
    dirty: np.ndarray,
    rows: np.ndarray,
    counts: np.ndarray,
) -> None:
    for at, row in enumerate(rows):
        _shorten(heads[row], visits, raters, dirty, row, counts[at])
