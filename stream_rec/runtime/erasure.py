"""Erasing a user's events up to a time, and dropping those that arrive afterwards."""

import math
import time
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from stream_rec.events import Event
from stream_rec.events.checks import Id
from stream_rec.events.clock import Clock
from stream_rec.events.frames import Ids, Ratings
from stream_rec.models.engine import Engine
from stream_rec.models.updates import TAUGHT, Erasure
from stream_rec.ranking.examples import Examples
from stream_rec.state.erasures import Erasures
from stream_rec.state.vocabulary import UNKNOWN, pseudonym


def erase(engine: Engine, examples: Examples, forget: Event, offset: int) -> None:
    """The user's rows are cleared, and their later events are learned again on the user side.

    Only a journal of format 1 holds a `forget` with no time. It erases all that came before it.
    """
    if offset != TAUGHT:
        engine.change(Erasure(pseudonym(forget.user), forget.timestamp), offset)
    users, until = engine.state.users, math.inf if forget.timestamp is None else forget.timestamp
    if (row := users.find(forget.user)) == UNKNOWN:
        return
    id = users.values[row]
    events, touches = engine.history.events([row]), engine.ledger.touches(row)
    later_events = events[events["time"] > until]
    later_touches = [touch for touch in touches if touch.timestamp > until]
    kept = len(later_events) + len(later_touches)
    if kept and kept == len(events) + len(touches):
        return
    examples.forget(row)
    engine.forget(row)
    if kept:
        later_events["user"], later_events["offset"] = (row := users.add(id)), TAUGHT
        engine.learn(later_events)
        engine.ledger.restart(row, later_touches)


def unerased(
    erasures: Erasures, events: Sequence[Event], offsets: Sequence[int]
) -> tuple[Sequence[Event], Sequence[int]]:
    latest, until = erasures.latest, erasures.until
    kept = [event.timestamp > latest or event.timestamp > until(event.user) for event in events]
    if all(kept):
        return events, offsets
    return list(compress(events, kept)), list(compress(offsets, kept))


def unerased_columns(erasures: Erasures, ratings: Ratings) -> Ratings:
    if not len(ratings.times) or ratings.times.min() > erasures.latest:
        return ratings
    until = np.array(list(map(erasures.until, ratings.users.distinct)))
    kept = ratings.times > until[ratings.users.codes]
    return only(ratings, kept)


def only(ratings: Ratings, kept: np.ndarray | slice) -> Ratings:
    if len(ratings.times[kept]) == len(ratings.times):
        return ratings
    return Ratings(*(_only(column, kept) for column in ratings))


def note_past(engine: Engine, user: Id, time: float) -> None:
    """Remember an erasure that release 0.1.0 made. What the user has done since stays."""
    if (row := engine.state.users.find(user)) != UNKNOWN:
        first = engine.history.cells[row]["first"].min(initial=math.inf)
        time = min(time, math.nextafter(first, -math.inf))
    engine.erasures.add(pseudonym(user), time)


def latest_time(engine: Engine, user: Id) -> float:
    """Of the user's events; 0 if they have none."""
    if (row := engine.state.users.find(user)) == UNKNOWN:
        return 0
    touches = (touch.timestamp for touch in engine.ledger.touches(row))
    return max([float(engine.history.cells[row]["time"].max(initial=0)), *touches])


def clock_after(engine: Engine, redated: dict[str, float]) -> Clock:
    """A clock for a restored state, so that a `forget` also reaches events that are dated ahead."""
    clock, now, users = Clock(redated=redated), time.time(), engine.state.users
    if engine.history.now > now:
        for user in users.rows:
            if (latest := latest_time(engine, user)) > now:
                clock.note(user, latest, now)
    return clock


def _only(column: Any, kept: np.ndarray | slice) -> Any:
    """An id that no kept row names is left out, so that it gets no row."""
    if not isinstance(column, Ids):
        return None if column is None else column[kept]
    used, codes = np.unique(column.codes[kept], return_inverse=True)
    return Ids([column.distinct[code] for code in used.tolist()], codes)
