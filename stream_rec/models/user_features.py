"""What the history itself says: how the user rates, how lately they were active, and which of
their own items they may want again.

A moment is a user's events of one timestamp, such as a basket. An item's habit counts its events,
each less for every later moment:

    habit(i) = log(1 + Σ_events DECAY^(moments since))
"""

from typing import NamedTuple

import numpy as np

from stream_rec.events.kinds import SKIPPED, VIEWED
from stream_rec.kernels.jit import Record, f32, fill, inner, kernel
from stream_rec.models.base import Candidates, Votes
from stream_rec.models.compiled import Compiled
from stream_rec.models.trend import DAY
from stream_rec.state.history import Query
from stream_rec.state.index import NOWHERE, first_cell, next_cell
from stream_rec.state.recording import verdict
from stream_rec.state.window import SAME_VISIT
from stream_rec.state.worth import worth_of

DECAY, QUICK_DECAY = 0.92, 0.5  # for each moment
FADED = 0.01  # the weight below which an item is not proposed
WEEK, SEASON = 7 * DAY, 90 * DAY
HOUR = 3_600.0  # added to intervals before their logarithms are compared

OF_USER = (
    "length",
    "mean",
    "variance",
    "last_rating",
    "recent_ratings",
    "idle",
    "last_gap",
    "burst",
    "moments",
    "repeating",
)
FROM_LOG = ("habit", "quick_habit", "week", "season", "met_lately", "regularity", "ongoing")
FROM_CELLS = ("met", "times", "invested", "last_worth", "since", "overdue", "skips", "disliked")


class UserFeatures(Compiled):
    """Learns nothing of its own, and proposes the user's own items."""

    name = "history"
    features = (*FROM_LOG, *FROM_CELLS, *OF_USER)
    formula = {"habit": 4.0, "met": 0.5, "ongoing": -2.5, "skips": -0.5}  # noqa: RUF012
    penalties = {"disliked": 10.0}  # noqa: RUF012
    say = 0.5

    def kernels(self) -> "HistoryKernels":
        return HistoryKernels(self.context.history.tariff)


class HistoryKernels(NamedTuple):
    tariffs: np.ndarray

    @kernel
    def propose(self, query: Query) -> Votes:
        log = query.log
        items, weights = np.empty(len(log), np.int32), np.empty(len(log), np.float32)
        count, weight = 0, f32(1)
        for at in range(len(log) - 1, -1, -1):
            items[count], weights[count] = log[at].item, weight
            count += log[at].kind != SKIPPED
            weight *= f32(DECAY if _starts_moment(log, at) else 1)
            if weight < FADED:
                break
        return Votes(items[:count], weights[:count])

    @kernel
    def describe(self, query: Query, candidates: Candidates, out: np.ndarray) -> None:
        cells, log, met, mean = query.cells, query.log, query.met, query.mean
        if not len(log):
            return
        latest, of_cells, of_user = log[-1].time, out[len(FROM_LOG) :], out[-len(OF_USER) :]
        now = max(query.now, latest)
        moment_count = _from_log(log, now, candidates.place, out)
        for at, item in enumerate(candidates.items):
            if first_cell(cells, item) != NOWHERE:
                _from_cells(cells, self.tariffs[0], now, item, of_cells, at)
        together = 1  # events that share the latest one's timestamp
        while not _starts_moment(log, len(log) - together):
            together += 1
        values = (  # in the order of OF_USER
            np.log(max(met, 1)),
            mean,
            query.spread / max(met, 1),
            _recent_deviation(query.recent_stars, mean, 0.0),
            _recent_deviation(query.recent_stars, mean, 0.75),
            np.log1p(now - latest),
            np.log1p(latest - log[max(len(log) - 1 - together, 0)].time),
            np.log(together),
            np.log(moment_count),
            query.repeating,
        )
        for row, value in enumerate(values):
            fill(of_user[row], value)


@inner
def _starts_moment(log: np.ndarray, at: int) -> bool:
    return not at or log[at - 1].time != log[at].time


@inner
def _from_log(log: np.ndarray, now: float, place: np.ndarray, out: np.ndarray) -> int:
    """Returns how many moments the log holds."""
    habit, quick_habit, week, season, met_lately, regularity, ongoing = out[: len(FROM_LOG)]
    moments, slow, quick = 0, f32(1), f32(1)
    for position in range(len(log) - 1, -1, -1):
        entry = log[position]
        at, age = place[entry.item], now - entry.time
        if at != NOWHERE and entry.kind != SKIPPED:
            habit[at] += slow
            quick_habit[at] += quick
            week[at] += np.exp(f32(-min(age / WEEK, 20)))
            season[at] += np.exp(f32(-min(age / SEASON, 20)))
            met_lately[at] = max(met_lately[at], 1 / (moments + 1))
            regularity[at] += 1
            ongoing[at] = max(ongoing[at], not moments and age < SAME_VISIT)
        if _starts_moment(log, position):
            moments, slow, quick = moments + 1, slow * f32(DECAY), quick * f32(QUICK_DECAY)
            quick *= quick > 1e-9  # numbers too small for a float32 are slow
    for at in range(len(habit)):
        if regularity[at]:
            habit[at], week[at] = np.log1p(habit[at]), np.log1p(week[at])
            season[at], regularity[at] = np.log1p(season[at]), min(regularity[at] / moments, 2)
    return moments


@inner
def _from_cells(
    cells: np.ndarray, tariff: Record, now: float, item: int, out: np.ndarray, at: int
) -> None:
    met, times, invested, last_worth, since, overdue, skips, disliked = out[: len(FROM_CELLS)]
    count, beyond_views, first, last = 0, 0.0, now, -1.0
    position = first_cell(cells, item)
    while position != NOWHERE:
        cell = cells[position]
        worth = worth_of(tariff, cell.kind, cell.stars)
        if cell.kind == SKIPPED:
            skips[at] = np.log1p(cell.count)
        elif worth or cell.kind:  # an unrate leaves nothing
            count, first = count + cell.count, min(first, cell.first)
            beyond_views += cell.count * (worth > tariff.worths[VIEWED])
            if (cell.time, worth) > (last, last_worth[at]):
                last, last_worth[at] = cell.time, worth
        position = next_cell(cells, position)
    if count:
        met[at], times[at], invested[at] = 1, np.log(count), np.log1p(beyond_views)
        since[at], disliked[at] = np.log1p((now - last) / HOUR), verdict(cells, tariff, item)[1]
    if count > 1:
        overdue[at] = since[at] - np.log1p((last - first) / (count - 1) / HOUR)


@inner
def _recent_deviation(recent_stars: np.ndarray, mean: float, decay: float) -> float:
    """How far the latest ratings lie above the user's mean."""
    total, weights, weight = 0.0, 1e-9, 1.0
    for stars in recent_stars:
        if not np.isnan(stars):
            total += weight * (stars - mean)
            weights += weight
            weight *= decay
    return total / weights
