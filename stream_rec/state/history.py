"""Who did what, and when. An event that changes this becomes a step, from which models learn."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from stream_rec.events.kinds import RATED
from stream_rec.kernels.jit import Record, brief_kernel, kernel
from stream_rec.settings import Settings
from stream_rec.state import recording
from stream_rec.state.cells import CELL, ENTRY, UNRATE, read_entries
from stream_rec.state.index import NOWHERE, flags_of
from stream_rec.state.ragged import Ragged
from stream_rec.state.state import State
from stream_rec.state.steps import CHUNK, EVENT, RECENT, STEP, as_events
from stream_rec.state.tables import Fixed
from stream_rec.state.vocabulary import pseudonym
from stream_rec.state.worth import KindNames, tariff_of

__all__ = ["CHUNK", "EVENT", "NOWHERE", "RECENT", "STEP", "History", "as_events", "flags_of"]

QUERY_DEPTH = 40
CLICK = 30.0  # seconds that are taken to lie between a visitor's items
REBUILT_REPEATS = 1_000  # of one cell, beyond the log

RATING_TOTALS = [("ratings", "i8"), ("stars", "f8"), ("squares", "f8")]
TOTALS = np.dtype(
    [
        *RATING_TOTALS,
        ("pseudonym", "i8"),
        ("met", "i8"),  # items
        ("steps", "i8"),
        ("logged_from", "f8"),  # the time of the last entry that has left the log
    ]
)
STREAM = np.dtype(
    [
        ("steps", "i8"),
        ("time", "f8"),  # the stream's clock: its latest timestamp
        ("before", "f8"),  # the clock before it last moved
        ("ticks", "i8"),  # how often it has moved
        ("moments", "i8"),  # steps that started a moment of their user's
    ]
)


class Query(NamedTuple):
    """The user whom a list is for."""

    user: int  # UNKNOWN for a visitor
    cells: np.ndarray
    log: np.ndarray
    recent: np.ndarray  # as in a step, but reaching further back
    recent_stars: np.ndarray
    distances: np.ndarray
    against: np.ndarray
    least_stars: float  # a lower rating counts against its item
    mean: float
    squares: float  # Σ stars² of all their ratings
    spread: float  # Σ (stars − mean)²
    pseudonym: int
    met: int  # items
    repeating: float  # the share of their events that were not their first with an item
    now: float  # the stream's clock


class History:
    def __init__(self, state: State, settings: Settings) -> None:
        self.cells, self.log = Ragged("user", CELL), Ragged("user", ENTRY)
        self.totals, self.tariff = Fixed("user", TOTALS), tariff_of(settings)
        self.tables = {"cells": self.cells, "log": self.log, "totals": self.totals}
        for name, table in self.tables.items():
            state.add(f"history.{name}", table)
        self.kinds = state.add("history.kinds", KindNames())
        self.stream = state.add("history.stream", Fixed("stream", STREAM))
        self._users = state.users
        self._steps = np.zeros(CHUNK, STEP)

    @property
    def steps(self) -> int:
        """How many events have changed something, here or in another learner."""
        return self.stream.value("steps")

    @property
    def now(self) -> float:
        return self.stream.value("time")

    def record(self, events: np.ndarray) -> tuple[int, np.ndarray]:
        """Take the first so many events. Their steps are valid until the next call."""
        users, aliases = events["user"][:CHUNK], self.totals.rows["pseudonym"]
        for user in set(users[aliases[users] == 0].tolist()):
            id = self._users.values[user]
            aliases[user] = pseudonym(user if id is None else id)
        tables = self.cells.pool, self.log.pool, self.totals.rows
        taken, made = recording.record(*tables, self.tariff, events[:CHUNK], self._steps)
        if not taken:
            self.cells.make_room()
            self.log.make_room()
        return taken, self._steps[:made]

    def sizes(self, users: np.ndarray) -> np.ndarray:
        """In bytes."""
        pools = self.cells.pool, self.log.pool
        return sum(pool.spans["size"][users] * pool.cells.itemsize for pool in pools)  # type: ignore

    def advance(self, steps: np.ndarray) -> None:
        """The item side of recording: count the steps, and move the stream's clock."""
        _advance(self.stream.rows, steps)

    def query(self, user: int, recent: Sequence[int] | np.ndarray = ()) -> Query:
        """The user as they would be after viewing the `recent` items, oldest first.

        UNKNOWN is the tables' spare last row, which stays empty.
        """
        if not len(recent):
            own = self.cells[user], self.log[user], self.totals.rows[user]
            return self._query(user, *own, self.now)
        start = self.log[user]["time"].max(initial=self.now)
        times = start + CLICK * np.arange(1, len(recent) + 1)
        events = as_events(0, recent, np.full(len(recent), np.nan), times)
        cells, log = (table.copy_of(user, len(recent) + 2) for table in (self.cells, self.log))
        totals, steps = self.totals.rows[user:][:1].copy(), np.empty(min(len(events), CHUNK), STEP)
        for first in range(0, len(events), CHUNK):
            recording.record(cells, log, totals, self.tariff, events[first : first + CHUNK], steps)
        return self._query(user, cells.row(0), log.row(0), totals[0], float(times[-1]))

    def _query(
        self, user: int, cells: np.ndarray, log: np.ndarray, totals: Record, now: float
    ) -> Query:
        count, stars, squares, alias, met, steps, _ = totals.item()
        mean, repeating = stars / max(count, 1), (steps - met) / (steps + 1)
        latest, spread = _latest(cells, log, self.tariff), max(squares - mean * stars, 0.0)
        ratings = mean, squares, spread
        return Query(int(user), cells, log, *latest, *ratings, alias, met, repeating, now)

    def events(self, users: Iterable[int]) -> np.ndarray:
        """The events that would rebuild these users' histories, in time order."""
        parts = [np.zeros(0, EVENT)]
        for user in users:
            entries = read_entries(self.cells[user], self.log[user], REBUILT_REPEATS)
            own = np.array(entries, ENTRY)
            events = as_events(user, own["item"], own["stars"], own["time"], own["kind"])
            events["action"][(own["kind"] == RATED) & np.isnan(own["stars"])] = UNRATE
            parts.append(events)
        events = np.concatenate(parts)
        return events[events["time"].argsort(stable=True)]


@kernel
def _advance(streams: np.ndarray, steps: np.ndarray) -> None:
    stream = streams[0]
    for step in steps:
        if step.item_side:
            stream.steps += 1
            stream.moments += step.opens
            if step.time > stream.time:
                stream.before, stream.time = stream.time, step.time
                stream.ticks += 1


@brief_kernel
def _latest(
    cells: np.ndarray, log: np.ndarray, tariffs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, float]:
    items, against = np.empty(QUERY_DEPTH, np.int32), np.empty(QUERY_DEPTH, np.bool_)
    stars, distances = np.empty(QUERY_DEPTH, np.float32), np.empty(QUERY_DEPTH, np.float32)
    now = log[-1].time if len(log) else 0.0
    depth = recording.latest_items(
        cells, log, tariffs[0], NOWHERE, now, items, stars, distances, against
    )
    least = recording.least_stars(tariffs[0], stars[:depth])
    return items[:depth], stars[:depth], distances[:depth], against[:depth], least
