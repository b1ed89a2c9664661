"""Dating events as they arrive in a log, so that what a user does next counts as later."""

import math
import threading
import zlib
from typing import Any

import numpy as np
from msgspec.structs import replace

from stream_rec.events import limits
from stream_rec.events.checks import Id
from stream_rec.events.frames import Ratings
from stream_rec.events.schema import TYPES, Event

DRIFT = 300.0  # seconds by which a sound clock may run fast
_DATED = {name for name, type in TYPES.items() if "timestamp" in type.optional}


class Clock:
    """An event with no timestamp, or with one far ahead, is dated on arrival.

    A timestamp that is only a little ahead stays, so that the event is the same if it is sent
    again. Until that time has come, the user's events that are dated on arrival go after it.

    >>> clock = Clock()
    >>> [clock.dated(Event("ann", "tea", None, at), 100).timestamp for at in (9000, 130, None)]
    [100, 130, 130.00000000000003]
    """

    def __init__(self, ahead: dict[int, float] | None = None) -> None:
        #: By a hash of their id, the time of a user's latest event, if it may be yet to come.
        self.ahead = {} if ahead is None else ahead
        self._lock = threading.Lock()

    def dated(self, event: Event, arrival: float) -> Event:
        time, erases = event.timestamp, event.type == "forget"
        if event.type not in _DATED or (time is not None and time < arrival):
            return event
        if time is None or _is_far_ahead(time, arrival):
            latest = self.ahead.get(_key(event.user), -1.0) if self.ahead else -1.0
            time = max(arrival, latest if erases else math.nextafter(latest, math.inf))
            event = replace(event, timestamp=time)
        if time > arrival or erases:  # an erasure takes the events of its own instant
            self.note(event.user, time, arrival)
        return event

    def dated_columns(self, ratings: Ratings, arrival: float) -> Ratings:
        """The columns are in time order, so whatever is ahead comes last."""
        times, users = ratings.times, ratings.users
        if (first := int(times.searchsorted(arrival, "right"))) < len(times):
            times = np.where(_is_far_ahead(times, arrival), arrival, times)
            for code, time in zip(
                users.codes[first:].tolist(), times[first:].tolist(), strict=True
            ):
                if time > arrival:
                    self.note(users.distinct[code], time, arrival)
        return ratings._replace(times=times)

    def note(self, user: Id, time: float, arrival: float) -> None:
        """The user has an event at this time, which is not before `arrival`."""
        key, ahead = _key(user), self.ahead
        with self._lock:
            ahead[key] = max(ahead.pop(key, time), time)
            while ahead[oldest := next(iter(ahead))] < arrival:
                del ahead[oldest]


def _is_far_ahead(time: Any, arrival: float) -> Any:
    """The checks refuse what is over a day ahead, so there the log's own time must be wrong."""
    lead = time - arrival - DRIFT
    return (lead > 0) & (lead <= limits.CLOCK_SKEW)


def _key(user: Id) -> int:
    return zlib.crc32(str(user).encode())
