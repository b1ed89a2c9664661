"""From Kafka records to checked events. The rest are dead-lettered, or sent to their partition."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from stream_rec.events import Event, checks, limits, schema
from stream_rec.events.checks import Id
from stream_rec.events.clock import Clock
from stream_rec.runtime.loop import Batch
from stream_rec.storage.kafka.broker import Broker
from stream_rec.storage.kafka.producer import ITEM_SHARD, home
from stream_rec.storage.redis.checkpoints import Position
from stream_rec.storage.redis.meta import Meta

from .edits import Edit, EditOrder

ORIGIN = "stream-rec-origin"  # the header of a forwarded copy
ORIGIN_TIME = "stream-rec-time"  # the original's, as LogAppendTime gives the copy a new one
ANY_COPY = -1  # in place of an offset: after a skipped gap, the next copy follows nothing
# Seconds by which a record that was sent before another may be dated after it, if their partitions
# differ. By Kafka's timestamp type: CreateTime has whole milliseconds, and LogAppendTime has races.
DISORDER = (0.001, 1.0)
SKEW = 3600.0  # seconds between two producers' clocks; Kafka 4 refuses a record further ahead


class Intake:
    def __init__(self, broker: Broker, meta: Meta, latest_of: Callable[[Id], float]) -> None:
        """`latest_of` gives the time of a user's latest event that has been learned."""
        self._broker, self._deployment, self._latest_of = broker, broker.deployment, latest_of
        self._batch = _Unlearned()
        self._shards, self._scale = meta.shards, meta.settings.scale
        self._edit_order = EditOrder(self._earlier_edits)
        self._route = f"{meta.lineage}-{meta.shards}"
        self._decode_plain = schema.plain_decoder(self._scale)
        #: Dead letters and forwarded copies, which Kafka must hold before the next checkpoint.
        self.outbox: list[tuple] = []

    def read(self, partition: int, records: list[Any], end: int, position: Position) -> Batch:
        self._batch = _Unlearned()
        events, offsets, decode, shards = self._batch.events, [], self._decode_plain, self._shards
        latest, clock = time.time() + limits.CLOCK_SKEW, Clock(position.ahead, position.redated)
        for record in records:
            arrival = record.timestamp / 1000
            try:  # the usual record needs no checks beyond its decoder's
                event = decode(record.value)
                date = arrival if event.timestamp is None else event.timestamp
                usual = 0 <= date <= latest and len(record.value) <= limits.RECORD_BYTES
            except (ValueError, TypeError, RecursionError):
                usual = False
            if not usual or record.headers or home(event.user, shards) != partition:
                event = self._read_unusual(record, position, clock)
            elif date >= arrival or clock.redated:
                event = clock.dated(event, arrival)
            if event is not None:
                events.append(event)
                offsets.append(record.offset)
        return Batch(partition, events, offsets, end)

    def _read_unusual(self, record: Any, position: Position, clock: Clock) -> Event | None:
        try:
            origin = dict(record.headers).get(ORIGIN)
            if origin and not self._is_next_copy(origin, position):
                return None
            event = self._dated(self._checked(record), record, Clock() if origin else clock)
        except ValueError as error:
            self._refuse(record, str(error), position)
            return None
        if (target := home(event.user, self._shards)) != record.partition:
            self._forward(event, record, target, position)
            return None
        if event.user is None and position.received:  # records have come from other partitions
            return self._edit_order.in_order(_edit(event, record), record.offset)
        return event

    def _checked(self, record: Any) -> Event:
        return schema.checked(schema.decode(record.value), self._scale)

    def _dated(self, event: Event, record: Any, clock: Clock) -> Event:
        arrival = _time_ms(record) / 1000
        if event.timestamp is None:
            checks.check_time(arrival)
            if event.type == "forget" and record.key is None and self._shards > 1:
                arrival += DISORDER[record.timestamp_type]
            if event.type == "forget" and home(event.user, self._shards) == record.partition:
                # It erases what came before it, even from a producer whose clock is ahead.
                latest = max(self._latest_of(event.user), self._batch.latest_of(event.user))
                if arrival < latest <= arrival + SKEW:
                    clock.note(event.user, latest, arrival)
        return clock.dated(event, arrival)

    def _refuse(self, record: Any, reason: str, position: Position) -> None:
        position.refused += 1
        letter = {"reason": reason, "partition": record.partition, "offset": record.offset}
        key = f"{record.partition}-{record.offset}".encode()
        self.outbox.append((self._deployment.dead_topic, msgspec.json.encode(letter), key))

    def _forward(self, event: Event, record: Any, target: int, position: Position) -> None:
        """Each copy names the one before, so the target takes them once each and in order."""
        before, position.sent[target] = position.sent.get(target, 0), record.offset + 1
        origin = f"{self._route} {record.partition} {before} {record.offset + 1}".encode()
        topic = self._deployment.topic
        headers = [(ORIGIN, origin), (ORIGIN_TIME, b"%d" % record.timestamp)]
        value = record.value if event.user is None else schema.encode(event)  # with its date
        self.outbox.append((topic, value, None, headers, target, record.timestamp))

    def _is_next_copy(self, origin: bytes, position: Position) -> bool:
        """Another state's copies are passed over: this one forwards the originals itself."""
        route, *numbers = origin.decode().split()
        if route != self._route:
            return False
        source, before, end = map(int, numbers)
        received = position.received.get(source, 0)
        if is_next := received == ANY_COPY or before <= received < end:
            position.received[source] = end
        return is_next

    def _earlier_edits(self, time_ms: int, stop: int) -> tuple[int, Iterator[Edit]]:
        start = self._broker.offset_at(ITEM_SHARD, time_ms)
        offsets = range(stop if start is None else min(start, stop), stop)
        return offsets.start, self._edits(offsets)

    def _edits(self, offsets: range) -> Iterator[Edit]:
        own_copy = f"{self._route} ".encode()
        for record in self._broker.records(ITEM_SHARD, offsets):
            with suppress(ValueError):
                is_own = (dict(record.headers).get(ORIGIN) or own_copy).startswith(own_copy)
                if is_own and (event := self._checked(record)).user is None:
                    yield _edit(event, record)


class _Unlearned:
    """A batch as it grows. Its events are indexed only when someone asks."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self._times: dict[str, float] = {}
        self._indexed = 0

    def latest_of(self, user: Id) -> float:
        for event in self.events[self._indexed :]:
            name = str(event.user)
            self._times[name] = max(self._times.get(name, 0), event.timestamp or 0)
        self._indexed = len(self.events)
        return self._times.get(str(user), 0)


def _time_ms(record: Any) -> int:
    """When the record was produced; for a copy, when its original was."""
    return int(dict(record.headers).get(ORIGIN_TIME) or record.timestamp)


def _edit(event: Event, record: Any) -> Edit:
    origin = dict(record.headers).get(ORIGIN)
    source = int(origin.split()[1]) if origin else record.partition
    doubt_ms = int(1000 * DISORDER[record.timestamp_type]) - 1  # a tie already goes to hiding
    return Edit(event, _time_ms(record), source, doubt_ms)
