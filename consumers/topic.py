"""Kafka as the learning loop's log: a learner's partitions, and the other learners' steps."""

import time
from functools import partial
from typing import Any

from kafka import TopicPartition

from stream_rec.runtime.erasure import latest_time
from stream_rec.runtime.loop import Batch
from stream_rec.storage.kafka.broker import Broker, Offsets
from stream_rec.storage.redis.meta import Meta

from . import fetching
from .intake import Intake
from .shard import Shard

BATCH = 10_000  # records
TIMED = 16  # records of one batch whose way into the lists is timed, at most
SHORTEST_POLL, STEPS_POLL = 0.0005, 0.005  # seconds


class TopicLog:
    def __init__(
        self, broker: Broker, meta: Meta, shard: Shard, starts: Offsets, seen: Offsets
    ) -> None:
        """Readers have already `seen` the events up to these offsets."""
        self._broker, self._shard, self._seen = broker, shard, seen
        self._intake = Intake(broker, meta, partial(latest_time, shard.engine))
        self._consumer = broker.consumer(max_poll_records=BATCH)
        fetching.speed_up(self._consumer)
        self._partitions = [TopicPartition(meta.topic, partition) for partition in starts]
        self._consumer.assign(self._partitions)
        for partition in self._partitions:
            self._consumer.seek(partition, starts[partition.partition])
        self._active_at = 0.0
        self._topic, self._clock = meta.topic, 0.0  # the stream's, at the latest look
        self._ends: dict[int, range] = {}  # of the partitions at that look, until they are reached
        self.backlog = 0
        #: Dead letters and forwarded copies, for the caller to send.
        self.outbox = self._intake.outbox

    @property
    def is_repeating(self) -> bool:
        return any(self._shard.positions[p].offset < at for p, at in self._seen.items())

    def read(self, seconds: float) -> list[Batch]:
        """Other learners' steps go first, so that a learner which falls behind slows down."""
        exchange, consumer = self._shard.exchange, self._consumer
        before = exchange.offset
        self._shard.listen(wait=exchange.is_behind)
        if exchange.offset != before:
            self._active_at, seconds = time.monotonic(), 0
        if exchange.is_behind:
            return []
        if exchange.shared and time.monotonic() < self._active_at + 1:
            seconds = min(seconds, STEPS_POLL)  # a record ends a poll, but a step does not
        with self._broker.reaching():
            polled = consumer.poll(1000 * max(seconds, SHORTEST_POLL))
            # A position also passes over transactions' markers.
            ends = {each: consumer.position(each, 0) for each in self._partitions}
        self.backlog = sum(max((consumer.highwater(p) or 0) - end, 0) for p, end in ends.items())
        return [
            self._batch(each.partition, polled.get(each, []), end)
            for each, end in ends.items()
            if end > self._shard.positions[each.partition].offset
        ]

    def keep_time(self) -> None:
        """Other learners may move the stream's clock far ahead of this one. So a user is idle by
        that clock only once the records that were waiting at that moment have been learned."""
        shard, retention = self._shard, self._shard.core.retention
        if not (shard.exchange.shared and retention.keeps_time):
            return
        now = shard.engine.history.now
        if not self._ends and now // retention.period > self._clock // retention.period:
            self._clock, self._ends = now, self._broker.held(self._topic)
        ends = self._ends
        if ends and all(at.offset >= ends[p].stop for p, at in shard.positions.items()):
            shard.tend(self._clock)
            self._ends = {}

    def close(self) -> None:
        self._consumer.close(timeout_ms=1000)

    def _batch(self, partition: int, records: list[Any], end: int) -> Batch:
        self._active_at = time.monotonic()
        batch = self._intake.read(partition, records, end, self._shard.positions[partition])
        timed = () if self.is_repeating else records[:: len(records) // TIMED + 1]
        return batch._replace(arrivals=[record.timestamp / 1000 for record in timed])
