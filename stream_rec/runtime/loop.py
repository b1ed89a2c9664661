"""The learning loop. `serve --data` and `consume` differ only in their log and their store."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

from stream_rec.events import Event
from stream_rec.runtime.budget import Budget
from stream_rec.runtime.core import Core
from stream_rec.runtime.meter import Meter
from stream_rec.runtime.status import Window

BEHIND = 2_000  # events waiting, from which on learning goes before everything else
QUIET_SECONDS = 0.02  # without an event, after which the stream counts as idle
LONGEST_WAIT = 0.25  # seconds for one read of the log
# An example costs as much as fifty events, so they are rationed.
EXAMPLES_A_SECOND = 100
EXAMPLES_AT_ONCE, EXAMPLES_IN_BULK = 20, 10_000
TURN = 32  # events between two looks at that ration
BULK = 50_000  # events waiting that are a bulk load, not a hiccup; so is a backlog at the start
YOUNG = 50_000  # events, until which a blender is short of examples
HASTE = 4  # a backlog counts as so many times longer, and only its end gives examples


class Batch(NamedTuple):
    """Consecutive events of one partition of the log."""

    partition: int
    events: Sequence[Event]
    offsets: Sequence[int]
    end: int  # the offset after the last record
    arrivals: Sequence[float] = ()  # when some of them were written; none if they are read again


class Log(Protocol):
    """Where acknowledged events wait: Kafka, or a folder's journal."""

    backlog: int  # events that are known to be waiting after the last read

    def read(self, seconds: float) -> list[Batch]:
        """The next events, waiting at most so long for one."""


class StateStore(Protocol):
    """Where the learned state is kept and read: Redis, or a folder."""

    def learn(self, batch: Batch, backlog: int | None) -> None:
        """Pass the events to `Core.apply`."""

    def publish(self) -> None:
        """Let readers see all that has been learned."""

    def tend(self, quiet: float, behind: bool) -> float:
        """Do a little other work, such as a checkpoint. Returns the seconds until there is more.

        `quiet` is the time since the last event; it is negative while events keep coming.
        """

    def keep(self, window: Window) -> None: ...

    def finish(self) -> None:
        """Take a last checkpoint."""


def run(core: Core, log: Log, store: StateStore, goes_on: Callable[[bool], bool]) -> None:
    """Learn for as long as `goes_on`, which is told whether the stream is idle, says so."""
    meter, active_at, wait, in_bulk = Meter(core, store.keep), 0.0, 0.0, True
    live = Budget(EXAMPLES_A_SECOND, EXAMPLES_AT_ONCE)
    bulk = Budget(EXAMPLES_A_SECOND, EXAMPLES_IN_BULK)
    while goes_on(time.monotonic() > active_at + QUIET_SECONDS):
        batches = log.read(min(wait, LONGEST_WAIT))
        behind = log.backlog + sum(len(batch.events) for batch in batches) > BEHIND
        in_bulk = log.backlog > BULK or (in_bulk and (behind or not active_at))
        budget = bulk if in_bulk or core.engine.history.steps < YOUNG else live
        for batch in batches:
            if batch.arrivals and not behind:
                meter.check(batch.events)
            for part in _turns(batch, live) if budget is live else [batch]:
                logged = core.examples.count
                store.learn(part, HASTE * log.backlog if budget.left() > 0 else None)
                budget.spend(core.examples.count - logged)
            active_at = time.monotonic()
        store.publish()
        for batch in batches:
            meter.count(len(batch.events), batch.arrivals)
        meter.flush()
        wait = store.tend(time.monotonic() - active_at - QUIET_SECONDS, behind)
    meter.flush(unfinished=True)
    store.finish()


def _turns(batch: Batch, budget: Budget) -> Iterator[Batch]:
    """Short parts while the budget lasts, and then the rest. Otherwise a long batch, as comes
    after any pause, would give hundreds of examples and cause the next pause."""
    partition, events, offsets, end, _ = batch
    at = 0
    while at + TURN < len(events) and budget.left() > 0:
        part = slice(at, at := at + TURN)
        yield Batch(partition, events[part], offsets[part], offsets[at])
    yield Batch(partition, events[at:], offsets[at:], end)
