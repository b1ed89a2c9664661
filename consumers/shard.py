"""The engine that holds some partitions' users and every item, and learns each event once.

An event has a user side and an item side. A partition's position says how far the first has come,
and `applied` how far the second. After a takeover the second may be ahead, and the events in
between are learned on the user side only.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np

from stream_rec.events import Event
from stream_rec.events.checks import Id
from stream_rec.models.updates import TAUGHT, Change, NewItems, Update, in_log_order
from stream_rec.runtime.core import Core
from stream_rec.runtime.loop import Batch
from stream_rec.state.vocabulary import UNKNOWN
from stream_rec.storage.kafka.broker import Offsets
from stream_rec.storage.redis.checkpoints import Position

from .exchange import RECORD_BYTES, Exchange, Names, Steps


@dataclass
class Changes:
    """What readers have yet to be shown."""

    users: dict[Id, None] = field(default_factory=dict)  # who have acted
    erased: list[Id] = field(default_factory=list)
    events: list[np.ndarray] = field(default_factory=list)  # that their histories have recorded
    updates: list[np.ndarray | Change] = field(default_factory=list)  # of the items, from anyone


class Shard:
    def __init__(
        self, core: Core, positions: dict[int, Position], applied: Offsets, exchange: Exchange
    ) -> None:
        self.core, self.engine, self.state = core, core.engine, core.state
        self.positions, self.applied, self.exchange = positions, applied, exchange
        self.changes = Changes()
        self.erased: list[Id] = []  # since the last checkpoint

    def progress(self) -> tuple[Offsets, Offsets]:
        """How far the user side has come, and the item side."""
        return {p: position.offset for p, position in self.positions.items()}, dict(self.applied)

    def take_changes(self) -> Changes:
        changes, self.changes = self.changes, Changes()
        return changes

    def learn(self, batch: Batch, backlog: int | None) -> None:
        partition, events, offsets, end, _ = batch
        self._number_items(events)
        repeated = bisect_left(offsets, self.applied.get(partition, 0))
        updates: list[Update] = []
        self.engine.updates, self.engine.recorded = updates, self.changes.events
        erased: list[Id] = []
        self.state.users.erased_ids = erased
        self.core.apply(events[:repeated], None, [TAUGHT] * repeated)
        self.core.apply(events[repeated:], backlog, offsets[repeated:])
        self.changes.updates += (update.content for update in updates)
        self._tell_updates(partition, updates if self.exchange.shared else [], end)
        self.changes.users |= {event.user: None for event in events if event.user is not None}
        self.erased += erased
        self.changes.erased += erased
        self.positions[partition].offset = end
        self.positions[partition].events += len(events)

    def listen(self, wait: bool = False) -> None:
        """Learn the item side of what the other learners have told."""
        heard: list[np.ndarray] = []  # taught together: many learners tell a few steps each
        for message in self.exchange.receive(wait):
            if isinstance(message, Names):
                self._follow(NewItems(msgspec.json.decode(message.items)))
            elif message.start <= self.applied.get(message.partition, 0) < message.end:
                # Anything else is a repeat, or follows a lost record and will be told again.
                self._hear(message, heard)
        self._teach_heard(heard)

    def _number_items(self, events: Sequence[Event]) -> None:
        if self.exchange.shared:
            items = self.state.items
            named = dict.fromkeys(event.item for event in events if event.item is not None)
            if new := [item for item in named if items.find(item) == UNKNOWN]:
                self.exchange.announce(new)
                while UNKNOWN in map(items.find, new):
                    self.listen(wait=True)

    def _tell_updates(self, partition: int, updates: list[Update], end: int) -> None:
        for offset, steps, change in in_log_order(updates):
            last = b"" if steps is None else self._tell_all_but_last(partition, steps)
            told = msgspec.json.encode(change) if change else b""
            self._tell(partition, offset + 1, steps=last, change=told)
        self._tell(partition, end)

    def _tell_all_but_last(self, partition: int, packed: np.ndarray) -> bytes:
        most = max(RECORD_BYTES // packed.itemsize, 1)
        *records, last = np.split(packed, range(most, len(packed), most))
        for some in records:
            self._tell(partition, int(some["step"]["offset"][-1]) + 1, steps=some.tobytes())
        return last.tobytes()

    def _tell(self, partition: int, end: int, **news: bytes) -> None:
        if end > (start := self.applied.get(partition, 0)):
            self.exchange.tell(Steps(partition, start, end, **news))
            self.applied[partition] = end

    def _hear(self, message: Steps, heard: list[np.ndarray]) -> None:
        packed = np.frombuffer(message.steps, self.engine.wire)
        repeated = packed["step"]["offset"].searchsorted(self.applied.get(message.partition, 0))
        if repeated < len(packed):
            heard.append(packed[repeated:].view(np.uint8))
        if message.change:
            self._teach_heard(heard)
            self._follow(msgspec.json.decode(message.change, type=Change))
        self.applied[message.partition] = message.end

    def _teach_heard(self, heard: list[np.ndarray]) -> None:
        if heard:
            self._follow(np.concatenate(heard).view(self.engine.wire))
            heard.clear()

    def _follow(self, content: np.ndarray | Change) -> None:
        self.engine.follow(content)
        self.changes.updates.append(content)
