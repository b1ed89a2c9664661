"""From Kafka records to checked events. The rest are dead-lettered, or sent to their partition."""

import hashlib
import math
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from stream_rec.events import Event, checks, limits, schema
from stream_rec.events.checks import Id
from stream_rec.storage.kafka.broker import Broker
from stream_rec.storage.kafka.producer import ITEM_SHARD, home
from stream_rec.storage.redis.checkpoints import Position
from stream_rec.storage.redis.meta import Meta

from .edits import Edit, EditOrder

ORIGIN = "stream-rec-origin"  # the header of a forwarded copy
ORIGIN_TIME = "stream-rec-time"  # the original's, as LogAppendTime gives the copy a new one
ANY_COPY = -1  # in place of an offset: after a skipped gap, the next copy follows nothing
ERASURES = 10_000  # remembered, to drop an erased user's records that are still on their way


class Batch(NamedTuple):
    """Consecutive records of one partition, as the events that belong there."""

    partition: int
    events: list[Event]
    offsets: list[int]
    end: int  # the offset after the last record


class Intake:
    def __init__(self, broker: Broker, meta: Meta) -> None:
        self._broker, self._deployment = broker, broker.deployment
        self._shards, self._scale = meta.shards, meta.settings.scale
        self._edit_order = EditOrder(self._earlier_edits)
        self._route = f"{meta.lineage}-{meta.shards}"
        self._decode_plain = schema.plain_decoder(self._scale)
        #: Dead letters and forwarded copies, which Kafka must hold before the next checkpoint.
        self.outbox: list[tuple] = []

    def read(self, partition: int, records: list[Any], end: int, position: Position) -> Batch:
        batch, decode, shards = Batch(partition, [], [], end), self._decode_plain, self._shards
        latest = time.time() + limits.CLOCK_SKEW
        for record in records:
            try:  # the usual record needs no checks beyond its decoder's
                event = decode(record.value)
                usual = event.timestamp <= latest and len(record.value) <= limits.RECORD_BYTES
            except (ValueError, TypeError, RecursionError):
                usual = False
            if not usual or record.headers or home(event.user, shards) != partition:
                event = self._read_unusual(record, position)
            if event is not None:
                batch.events.append(event)
                batch.offsets.append(record.offset)
        return batch

    def _read_unusual(self, record: Any, position: Position) -> Event | None:
        try:
            origin = dict(record.headers).get(ORIGIN)
            if origin and not self._is_next_copy(origin, position):
                return None
            event = self._checked(record)
        except ValueError as error:
            self._refuse(record, str(error), position)
            return None
        if (target := home(event.user, self._shards)) != record.partition:
            self._forward(record, target, position)
            return None
        if event.user is None and position.received:  # records have come from other partitions
            return self._edit_order.in_order(_edit(event, record), record.offset)
        if origin and _time_ms(record) < position.erased.get(_digest(event.user), -math.inf):
            return None
        if event.type == "forget":
            _note_erasure(position.erased, _digest(event.user), _time_ms(record))
        return event

    def _checked(self, record: Any) -> Event:
        event = schema.checked(schema.decode(record.value), self._scale)
        return schema.stamped(event, checks.check_time(_time_ms(record) / 1000))

    def _refuse(self, record: Any, reason: str, position: Position) -> None:
        position.refused += 1
        letter = {"reason": reason, "partition": record.partition, "offset": record.offset}
        key = f"{record.partition}-{record.offset}".encode()
        self.outbox.append((self._deployment.dead_topic, msgspec.json.encode(letter), key))

    def _forward(self, record: Any, target: int, position: Position) -> None:
        """Each copy names the one before, so the target takes them once each and in order."""
        before, position.sent[target] = position.sent.get(target, 0), record.offset + 1
        origin = f"{self._route} {record.partition} {before} {record.offset + 1}".encode()
        topic = self._deployment.topic
        headers = [(ORIGIN, origin), (ORIGIN_TIME, b"%d" % record.timestamp)]
        self.outbox.append((topic, record.value, None, headers, target, record.timestamp))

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


def _time_ms(record: Any) -> int:
    """When the record was produced; for a copy, when its original was."""
    return int(dict(record.headers).get(ORIGIN_TIME) or record.timestamp)


def _edit(event: Event, record: Any) -> Edit:
    origin = dict(record.headers).get(ORIGIN)
    return Edit(event, _time_ms(record), int(origin.split()[1]) if origin else record.partition)


def _digest(user: Id) -> int:
    return int.from_bytes(hashlib.blake2b(str(user).encode(), digest_size=6).digest())


def _note_erasure(erased: dict[int, int], digest: int, when: int) -> None:
    erased[digest] = max(erased.pop(digest, when), when)
    if len(erased) > ERASURES:
        del erased[next(iter(erased))]
