"""The steps topic, through which learners teach each other the item side of their events.

It has one partition, so it also numbers the items: every learner gives rows to new ids in the
order in which they are announced there. Removals free rows, so they take effect in that order too.
"""

import time
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from kafka import TopicPartition

from stream_rec.events.checks import Id
from stream_rec.storage.kafka.broker import KEEP_A_WEEK, Broker
from stream_rec.storage.outages import WORKER_TIMEOUT
from stream_rec.storage.redis.meta import Meta

RECORD_BYTES = 400_000  # of steps in one record, well under Kafka's usual limit
NAMES = 200  # in one record


class Names(msgspec.Struct, tag=True, array_like=True):
    items: bytes  # a JSON list of ids, whose integers may be too long for MessagePack


class Takeover(msgspec.Struct, tag=True, array_like=True):
    """From here on only this owner's removals count. A learner that it replaced may send more."""

    owner: str  # of the item shard


class Removals(msgspec.Struct, tag=True, array_like=True):
    owner: str
    removal: bytes  # an `updates.Removal`, as JSON


class Steps(msgspec.Struct, tag=True, array_like=True):
    """All that a partition's offsets from `start` up to `end` mean for the items."""

    partition: int
    start: int
    end: int
    steps: bytes = b""
    change: bytes = b""  # or one `updates.Change`, as JSON
    generation: int = 0  # of the item rows that the steps name


Message = Names | Takeover | Removals | Steps


class Exchange:
    """With a single shard there is nobody to tell, and this touches no topic."""

    def __init__(self, broker: Broker, meta: Meta) -> None:
        self.shared = meta.shards > 1
        self.offset = 0  # of the next record to read
        self.outbox: list[tuple] = []
        self._broker, self._stamp = broker, meta.stamp.encode()
        self._partition = TopicPartition(broker.deployment.steps_topic, 0)
        self._consumer: Any = broker.consumer(max_poll_records=200) if self.shared else None

    def held(self) -> range:
        self._broker.ensure_topic(self._partition.topic, keep=KEEP_A_WEEK)
        return self._broker.held(self._partition.topic)[0]

    def open(self, offset: int) -> None:
        self.offset = offset
        self._consumer.assign([self._partition])
        self._consumer.seek(self._partition, offset)

    @property
    def is_behind(self) -> bool:
        return (
            bool(self._consumer) and (self._consumer.highwater(self._partition) or 0) > self.offset
        )

    def announce(self, messages: Iterable[Message]) -> None:
        """Send these at once, after all that has been told."""
        for message in messages:
            self.tell(message)
        records, self.outbox = self.outbox, []
        self._broker.confirm(self._broker.send(records))

    def tell(self, message: Message) -> None:
        if self.shared:
            record = self._partition.topic, msgspec.msgpack.encode(message), self._stamp, None, 0
            self.outbox.append(record)

    def receive(self, wait: bool = False) -> Iterator[Message]:
        """The next messages, own ones included. With `wait`, a record is known to be coming."""
        deadline, polled = time.monotonic() + WORKER_TIMEOUT, {}
        while self._consumer:
            with self._broker.reaching():
                polled = self._consumer.poll(100 if wait else 0)
            if polled or not wait:
                break
            if time.monotonic() > deadline:
                raise ConnectionError(f"the topic {self._partition.topic} does not answer")
        for record in polled.get(self._partition, ()):
            if record.key == self._stamp:
                yield msgspec.msgpack.decode(record.value, type=Message)
            self.offset = record.offset + 1

    def announced(self, offset: int) -> Iterator[Id]:
        """The ids that were announced from this offset on, as far as the topic has them."""
        if self.shared:
            held = self.held()
            self.open(max(offset, held.start))
            while self.offset < held.stop:
                for message in self.receive(wait=True):
                    if isinstance(message, Names):
                        yield from msgspec.json.decode(message.items)

    def close(self) -> None:
        if self._consumer:
            self._consumer.close(timeout_ms=1000)
