"""The engine that holds some partitions' users and every item, and learns each event once.

An event has a user side and an item side. A partition's position says how far the first has come,
and `applied` how far the second. After a takeover the second may be ahead, and the events in
between are learned on the user side only.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np

from stream_rec.events import Event
from stream_rec.events.checks import Id
from stream_rec.models.updates import (
    TAUGHT,
    Change,
    Description,
    NewItems,
    Removal,
    Update,
    in_log_order,
)
from stream_rec.runtime.core import Core
from stream_rec.runtime.loop import Batch
from stream_rec.state.vocabulary import UNKNOWN
from stream_rec.storage.kafka.broker import Offsets
from stream_rec.storage.kafka.producer import ITEM_SHARD
from stream_rec.storage.redis.checkpoints import Fenced, Position

from .exchange import NAMES, RECORD_BYTES, Exchange, Message, Names, Removals, Steps, Takeover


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
        self.remover = ""  # the owner whose removals count, by the steps topic
        self._owner = ""  # this learner's name, if it has taken over the item shard
        self._awaited: list[Message] = []  # announced, and not yet read back

    def progress(self) -> tuple[Offsets, Offsets]:
        """How far the user side has come, and the item side."""
        return {p: position.offset for p, position in self.positions.items()}, dict(self.applied)

    def take_changes(self) -> Changes:
        changes, self.changes = self.changes, Changes()
        return changes

    def take_over(self, owner: str) -> None:
        """For one of several learners, which has claimed the item shard."""
        self._owner = owner
        self._agree([Takeover(owner)])

    def learn(self, batch: Batch, backlog: int | None) -> None:
        partition, events, offsets, end, _ = batch
        self.core.is_alone = not self.exchange.shared
        edits = self.engine.turnover.edits
        for part in [slice(0, len(events))] if self.core.is_alone else _removals_first(events):
            stop = offsets[part.stop] if part.stop < len(events) else end
            self._learn(partition, events[part], offsets[part], stop, backlog)
        if self.exchange.shared and partition == ITEM_SHARD:
            self._remove_everywhere(self.core.retention.after_edits(edits))

    def tend(self, now: float) -> None:
        """For one of several learners: free what is idle or has expired by this time."""
        self.state.users.erased_ids = []
        for change in self.core.retention.tend(now):
            if not isinstance(change, Removal):
                self._follow(change)
            elif ITEM_SHARD in self.positions:
                self._remove_everywhere([change])
        self._note_erased()

    def listen(self, wait: bool = False) -> None:
        """Learn the item side of what the other learners have told."""
        heard: list[np.ndarray] = []  # taught together: many learners tell a few steps each
        for message in self.exchange.receive(wait):
            if isinstance(message, Names):
                self._follow(NewItems(msgspec.json.decode(message.items)))
            elif isinstance(message, Takeover):
                self.remover = message.owner
            elif isinstance(message, Removals):
                if message.owner == self.remover:
                    self._teach_heard(heard)
                    self._follow(msgspec.json.decode(message.removal, type=Removal))
            elif message.start <= self.applied.get(message.partition, 0) < message.end:
                # Anything else is a repeat, or follows a lost record and will be told again.
                self._hear(message, heard)
            if message in self._awaited[:1]:
                del self._awaited[0]
        self._teach_heard(heard)

    def _learn(
        self,
        partition: int,
        events: Sequence[Event],
        offsets: Sequence[int],
        end: int,
        backlog: int | None,
    ) -> None:
        repeated = bisect_left(offsets, self.applied.get(partition, 0))
        if self.exchange.shared:
            removed = [event.item for event in events[repeated:] if event.type == "remove"]
            self._remove_everywhere([Removal(removed)])
            self._number_items(events[:repeated], events[repeated:])
        updates: list[Update] = []
        self.engine.updates, self.engine.recorded = updates, self.changes.events
        self.state.users.erased_ids = []
        self.core.apply(events[:repeated], None, [TAUGHT] * repeated)
        self.core.apply(events[repeated:], backlog, offsets[repeated:])
        self.changes.updates += (update.content for update in updates)
        self._tell_updates(partition, updates if self.exchange.shared else [], end)
        self.changes.users |= {event.user: None for event in events if event.user is not None}
        self._note_erased()
        # An erasure that was known has kept its user's events out, but their lists may be stored.
        self.changes.erased += (each.user for each in events[:repeated] if each.type == "forget")
        self.positions[partition].offset = end
        self.positions[partition].events += len(events)

    def _note_erased(self) -> None:
        self.erased += self.state.users.erased_ids or ()
        self.changes.erased += self.state.users.erased_ids or ()

    def _number_items(self, repeated: Sequence[Event], news: Sequence[Event]) -> None:
        """While the names are on their way, another item of these events may be removed."""
        named = [event.item for event in repeated if event.user is not None]
        named += [event.item for event in news if event.type != "remove"]
        items = [item for item in dict.fromkeys(named) if item is not None]
        while new := [item for item in items if not self._has_row(item)]:
            self._agree([Names(msgspec.json.encode(some)) for some in _records_of(new)])

    def _remove_everywhere(self, removals: Iterable[Removal]) -> None:
        parts = (Removal(some, one.expired) for one in removals for some in _records_of(one.items))
        if messages := [Removals(self._owner, msgspec.json.encode(part)) for part in parts]:
            self._agree(messages)
            if self.remover != self._owner:
                raise Fenced(f"another learner has taken partition {ITEM_SHARD}")

    def _agree(self, messages: Sequence[Message]) -> None:
        """These take effect here as they do everywhere: when they are read back from the topic."""
        self.exchange.announce(messages)
        self._awaited = list(messages)
        while self._awaited:
            self.listen(wait=True)

    def _has_row(self, item: Id) -> bool:
        return self.state.items.find(item) != UNKNOWN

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
            generation = self.engine.turnover.generation
            self.exchange.tell(Steps(partition, start, end, generation=generation, **news))
            self.applied[partition] = end

    def _hear(self, message: Steps, heard: list[np.ndarray]) -> None:
        packed = np.frombuffer(message.steps, self.engine.wire)
        repeated = packed["step"]["offset"].searchsorted(self.applied.get(message.partition, 0))
        if repeated < len(packed):
            steps = self.engine.turnover.current(packed[repeated:], message.generation)
            heard.append(steps.view(np.uint8))
        if message.change:
            self._teach_heard(heard)
            change = msgspec.json.decode(message.change, type=Change)
            # Only a name may give a row. A learner that was replaced may describe a removed item.
            if type(change) is not Description or self._has_row(change.event.item):
                self._follow(change)
        self.applied[message.partition] = message.end

    def _teach_heard(self, heard: list[np.ndarray]) -> None:
        if heard:
            self._follow(np.concatenate(heard).view(self.engine.wire))
            heard.clear()

    def _follow(self, content: np.ndarray | Change) -> None:
        self.engine.follow(content)
        self.changes.updates.append(content)


def _records_of(items: list[Id]) -> Iterator[list[Id]]:
    return (items[at : at + NAMES] for at in range(0, len(items), NAMES))


def _removals_first(events: Sequence[Event]) -> Iterator[slice]:
    """Parts whose removals can be made first, since none follows its item's description."""
    start, described = 0, set()
    for at, event in enumerate(events):
        if event.type == "item":
            described.add(str(event.item))
        elif event.type == "remove" and str(event.item) in described:
            yield slice(start, at)
            start, described = at, set()
    yield slice(start, len(events))
