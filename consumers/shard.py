"""The engine that holds some partitions' users and every item, and learns each event once.

An event has a user side and an item side. A partition's position says how far the first has come,
and `applied` how far the second. After a takeover the second may be ahead, and the events in
between are learned on the user side only.
"""

from bisect import bisect_left
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter

import msgspec
import numpy as np

from stream_rec.events.checks import Id
from stream_rec.events.schema import Event, encode
from stream_rec.models.engine import Notes
from stream_rec.recommender import Recommender
from stream_rec.state.cells import UNRATE, to_stars
from stream_rec.state.history import STEP, as_events
from stream_rec.state.vocabulary import UNKNOWN
from stream_rec.storage.kafka.broker import Offsets
from stream_rec.storage.redis.checkpoints import Position

from .exchange import RECORD_BYTES, Exchange, Names, Steps, description_of
from .intake import Batch

# An example costs fifty events, so a learner that catches up logs a part of a window, not all.
HASTE = 4


@dataclass
class Changes:
    """What the readers' keys have yet to show. Numbers are rows."""

    events: list[np.ndarray] = field(default_factory=list)  # of own users
    items: list[np.ndarray] = field(default_factory=list)  # that anyone has met
    neighbours: list[np.ndarray] = field(default_factory=list)  # for each of those, a row of them
    described: list[int] = field(default_factory=list)
    erased: list[Id] = field(default_factory=list)


class Shard:
    def __init__(
        self,
        model: Recommender,
        positions: dict[int, Position],
        applied: Offsets,
        exchange: Exchange,
    ) -> None:
        self.model, self.engine, self.state = model, model.engine, model.engine.state
        self.positions, self.applied, self.exchange = positions, applied, exchange
        self.changes = Changes()
        self._backlog: int | None = None  # as the examples are told it; None logs none
        self.erased: list[Id] = []  # since the last checkpoint
        notes = [(f"note{at}", each.note) for at, each in enumerate(self.engine.models)]
        self._wire = np.dtype([("offset", "i8"), ("step", STEP), *notes])

    def progress(self) -> tuple[Offsets, Offsets]:
        """How far the user side has come, and the item side."""
        return {p: position.offset for p, position in self.positions.items()}, dict(self.applied)

    def learn(self, batch: Batch, backlog: int, logs_examples: bool) -> None:
        """`backlog` records are known to follow."""
        self._backlog = HASTE * backlog if logs_examples and self.model.settings.blend else None
        self._number_items(batch.events)
        partition, start = batch.partition, 0
        for kind, run in groupby(map(attrgetter("type"), batch.events)):
            part = slice(start, start := start + len(list(run)))
            events, offsets = batch.events[part], batch.offsets[part]
            if kind == "forget":
                self._forget(events)
            elif kind == "item":
                self._describe(partition, events, offsets)
            else:
                self._learn(partition, self._rows(events), offsets)
        self._tell(partition, batch.end)
        self.positions[partition].offset = batch.end
        self.positions[partition].events += len(batch.events)

    def listen(self, wait: bool = False, names_only: bool = False) -> None:
        """Learn the item side of what the other learners have told."""
        heard: list[np.ndarray] = []  # taught together: many learners tell a few steps each
        for message in self.exchange.receive(wait):
            if isinstance(message, Names):
                for item in msgspec.json.decode(message.items):
                    self.state.items.add(item)
            elif names_only:
                continue
            elif message.start <= self.applied.get(message.partition, 0) < message.end:
                # Anything else is a repeat, or follows a lost record and will be told again.
                self._hear(message, heard)
        self._teach_heard(heard)

    def _number_items(self, events: list[Event]) -> None:
        if self.exchange.shared:
            items = self.state.items
            named = dict.fromkeys(event.item for event in events if event.item is not None)
            if new := [item for item in named if items.find(item) == UNKNOWN]:
                self.exchange.announce(new)
                while UNKNOWN in map(items.find, new):
                    self.listen(wait=True)

    def _rows(self, events: list[Event]) -> np.ndarray:
        users = [self.state.users.add(event.user) for event in events]
        items = [self.state.items.add(event.item) for event in events]
        ratings = np.array([event.rating for event in events], float)
        stars = to_stars(ratings, self.model.settings.scale)
        rows = as_events(users, items, stars, [event.timestamp for event in events])
        if events[0].type == "unrate":
            rows["action"] = UNRATE
        return rows

    def _learn(self, partition: int, events: np.ndarray, offsets: list[int]) -> None:
        told: list[np.ndarray] = []
        repeated = bisect_left(offsets, self.applied.get(partition, 0))
        sources = np.array(offsets[repeated:])  # of the events that are still to be taught

        def teach_users(_: np.ndarray, steps: np.ndarray, notes: Notes) -> None:
            steps["item_side"] = False
            self._teach(steps, notes)

        def teach_all(some: np.ndarray, steps: np.ndarray, notes: Notes) -> None:
            nonlocal sources
            self._teach(steps, notes)
            if self.exchange.shared and len(steps):
                told.append(self._packed(sources[steps["event"]], steps, notes))
            sources = sources[len(some) :]

        self.engine.on_steps = teach_users
        self.engine.learn(events[:repeated])
        self.engine.on_steps = teach_all
        if self._backlog is None:
            self.engine.learn(events[repeated:])
        else:
            self.model.examples.learn(events[repeated:], self._backlog)
        self.changes.events.append(events)
        if told:
            self._tell_steps(partition, np.concatenate(told))

    def _teach(self, steps: np.ndarray, notes: Notes) -> None:
        self.engine.teach(steps, notes)
        self.changes.items.append(steps["item"].copy())
        self.changes.neighbours.append(steps["recent"][:, :3].copy())

    def _forget(self, events: list[Event]) -> None:
        self.model.apply(events)
        self.erased += (event.user for event in events)
        self.changes.erased += (event.user for event in events)

    def _describe(self, partition: int, events: list[Event], offsets: list[int]) -> None:
        for event, offset in zip(events, offsets, strict=True):
            if offset >= self.applied.get(partition, 0):
                self._apply_description(event)
                self._tell(partition, offset + 1, description=encode(event))

    def _apply_description(self, event: Event) -> None:
        self.model.apply([event])
        self.changes.described.append(self.state.items.find(event.item))

    def _packed(self, offsets: np.ndarray, steps: np.ndarray, notes: Notes) -> np.ndarray:
        packed = np.empty(len(steps), self._wire)
        packed["offset"], packed["step"] = offsets, steps
        packed["step"]["user"], packed["step"]["user_side"] = UNKNOWN, False
        for at, note in enumerate(notes):
            packed[f"note{at}"] = note[: len(steps)]
        return packed

    def _tell_steps(self, partition: int, packed: np.ndarray) -> None:
        most = max(RECORD_BYTES // packed.itemsize, 1)
        for some in np.split(packed, range(most, len(packed), most)):
            self._tell(partition, int(some["offset"][-1]) + 1, steps=some.tobytes())

    def _tell(self, partition: int, end: int, **news: bytes) -> None:
        if end > (start := self.applied.get(partition, 0)):
            self.exchange.tell(Steps(partition, start, end, **news))
            self.applied[partition] = end

    def _hear(self, message: Steps, heard: list[np.ndarray]) -> None:
        packed = np.frombuffer(message.steps, self._wire)
        repeated = packed["offset"].searchsorted(self.applied.get(message.partition, 0))
        if repeated < len(packed):
            heard.append(packed[repeated:].view(np.uint8))
        if message.description:
            self._teach_heard(heard)
            self._apply_description(description_of(message))
        self.applied[message.partition] = message.end

    def _teach_heard(self, heard: list[np.ndarray]) -> None:
        if heard:
            packed = np.concatenate(heard).view(self._wire)
            heard.clear()
            notes = [packed[f"note{at}"].copy() for at in range(len(self.engine.models))]
            self._teach(packed["step"].copy(), notes)
