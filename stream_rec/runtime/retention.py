"""What the passing of the stream's time frees: idle users, and items that have expired.

Both are looked for before the first event of each period, so the outcome depends on the events
alone: not on the wall clock, and not on where a batch ends.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from stream_rec.events.checks import Id
from stream_rec.models.engine import Engine
from stream_rec.models.updates import Change, Idle, Removal
from stream_rec.ranking.examples import Examples
from stream_rec.runtime.erasure import latest_time

DAY, PERIOD = 86_400.0, 3_600.0  # seconds
PERIODS_IN_SPAN = 100  # at least, in `forget_after`


class Retention:
    def __init__(self, engine: Engine, examples: Examples) -> None:
        self._engine, self._examples = engine, examples
        self._span = DAY * engine.settings.forget_after
        self.period = min(PERIOD, self._span / PERIODS_IN_SPAN or PERIOD)

    @property
    def keeps_time(self) -> bool:
        return bool(self._span or len(self._engine.catalogue.expiries))

    def periods(self, times: np.ndarray) -> Iterator[tuple[slice, bool]]:
        """Events with these times in parts, and whether each part starts a period."""
        clock = np.maximum.accumulate(np.append(self._engine.history.now, times))
        starts = np.flatnonzero(np.diff(clock // self.period)).tolist()
        for at, (start, end) in enumerate(pairwise([0, *starts, len(times)])):
            if start < end:
                yield slice(start, end), at > 0

    def tend(self, now: float) -> Iterator[Change]:
        """Erases the idle users, and gives the changes that the item side is to make."""
        if self._span:
            self._forget_idle(now - self._span)
            yield Idle(now - self._span)
        if (self._engine.catalogue.expiries <= now).any():
            yield from _removal(self._engine.turnover.overdue(now))

    def after_edits(self, since: int) -> Iterator[Removal]:
        """A catalogue may turn over within one period, so every so many edits there is a look."""
        turnover = self._engine.turnover
        every = 1 << (turnover.worth_sweeping // 2).bit_length() - 1
        if turnover.edits // every > since // every:
            yield from _removal(turnover.overdue(self._engine.history.now))

    def _forget_idle(self, before: float) -> None:
        """A user's log does not hold all their events. `active` saves reading the rest again."""
        engine, users = self._engine, self._engine.state.users
        spans, entries, _ = engine.history.log.pool
        spans, active = spans[: users.count], engine.turnover.users.rows["active"]
        logged = entries["time"][spans["start"] + spans["size"] - 1] * (spans["size"] > 0)
        idle = []
        for row in np.flatnonzero(np.maximum(logged, active[: users.count]) < before).tolist():
            if users.values[row] is None:
                continue
            active[row] = latest_time(engine, users.values[row])
            engine.turnover.users.mark(row)
            if active[row] < before:
                idle.append(row)
        if idle:
            self._examples.forget(np.array(idle))
            engine.forget(*idle)


def _removal(items: list[Id]) -> Iterator[Removal]:
    if items:
        yield Removal(items, expired=True)
