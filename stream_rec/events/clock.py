"""Dating events as they arrive in a log, so that what a user does next counts as later."""

import math
import threading
import zlib

import numpy as np
from msgspec.structs import replace

from stream_rec.events import limits
from stream_rec.events.checks import Id
from stream_rec.events.frames import Ratings
from stream_rec.events.schema import TYPES, Event

DRIFT = 300.0  # seconds by which a sound clock may run fast
REDATED = 5_000  # timestamps that were far ahead, and are known if they come again
_DATED = {name for name, type in TYPES.items() if "timestamp" in type.optional}


class Clock:
    """An event with no timestamp, or with one far ahead, is dated on its first arrival.

    A timestamp that is only a little ahead stays. Until that time has come, the user's events that
    are dated on arrival go after it.

    >>> clock = Clock()
    >>> [clock.dated(Event("ann", "tea", None, at), 100).timestamp for at in (9000, 130, None)]
    [100, 130, 130.00000000000003]
    >>> clock.dated(Event("ann", "tea", None, 9000), 200).timestamp
    100
    """

    def __init__(
        self, ahead: dict[int, float] | None = None, redated: dict[str, float] | None = None
    ) -> None:
        #: By a hash of their id, the time of a user's latest event, if it may be yet to come.
        self.ahead = {} if ahead is None else ahead
        #: By a timestamp and the same hash, the date that took its place.
        self.redated = {} if redated is None else redated
        self._lock = threading.Lock()

    def dated(self, event: Event, arrival: float) -> Event:
        time, erases = event.timestamp, event.type == "forget"
        if self.redated and time is not None and (date := self.redated.get(_stamp(event))):
            return replace(event, timestamp=date)
        if event.type not in _DATED or (time is not None and time < arrival):
            return event
        if time is None or _is_far_ahead(time, arrival):
            latest = self.ahead.get(_key(event.user), -1.0) if self.ahead else -1.0
            time = max(arrival, latest if erases else math.nextafter(latest, math.inf))
            if event.timestamp is not None:
                self._remember(_stamp(event), time)
            event = replace(event, timestamp=time)
        if time > arrival or erases:  # an erasure takes the events of its own instant
            self.note(event.user, time, arrival)
        return event

    def dated_columns(self, ratings: Ratings, arrival: float) -> Ratings:
        times, users, doubtful = ratings.times, ratings.users, ratings.times > arrival
        if self.redated:
            doubtful |= np.isin(times, [float(each.split()[0]) for each in list(self.redated)])
        if doubtful.any():
            times = times.copy()
            for row in np.flatnonzero(doubtful).tolist():
                event = Event(users.distinct[users.codes[row]], timestamp=float(times[row]))
                times[row] = self.dated(event, arrival).timestamp
        return ratings._replace(times=times)

    def note(self, user: Id, time: float, arrival: float) -> None:
        """The user has an event at this time, which is not before `arrival`."""
        key, ahead = _key(user), self.ahead
        with self._lock:
            ahead[key] = max(ahead.pop(key, time), time)
            while ahead[oldest := next(iter(ahead))] < arrival:
                del ahead[oldest]

    def _remember(self, stamp: str, date: float) -> None:
        with self._lock:
            self.redated[stamp] = date
            while len(self.redated) > REDATED:
                del self.redated[next(iter(self.redated))]


def _is_far_ahead(time: float, arrival: float) -> bool:
    """The checks refuse what is over a day ahead, so there the log's own time must be wrong."""
    return 0 < time - arrival - DRIFT <= limits.CLOCK_SKEW


def _stamp(event: Event) -> str:
    return f"{float(event.timestamp)} {_key(event.user)}"


def _key(user: Id) -> int:
    return zlib.crc32(str(user).encode())
