"""Which partitions are this learner's, as Kafka's consumer group decides.

The group has a consumer and a thread to itself, and that consumer reads no records. kafka-python
throws away a join that completes between two polls, so whoever joins must do nothing but poll.
"""

import logging
import threading
from concurrent.futures import Future
from contextlib import closing
from queue import SimpleQueue

from kafka import ConsumerRebalanceListener, KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from kafka.errors import KafkaError

from stream_rec.storage.kafka.broker import Broker, Offsets

OPTIONS = {
    "session_timeout_ms": 6_000,  # the least that a broker allows by default
    "heartbeat_interval_ms": 1_000,
    "max_poll_interval_ms": 30_000,
    "metadata_max_age_ms": 5_000,
    "partition_assignment_strategy": [StickyPartitionAssignor],  # a newcomer moves few partitions
}

log = logging.getLogger(__name__)


class Membership(ConsumerRebalanceListener):
    def __init__(self, broker: Broker) -> None:
        #: The latest assignment. It stands during a rebalance: the fence in Redis keeps that safe.
        self.partitions: frozenset[int] | None = None
        self._broker, self._topic = broker, broker.deployment.topic
        self._joined = False
        self._commits: SimpleQueue[tuple[Offsets, Future[bool]]] = SimpleQueue()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="membership", daemon=True)
        self._thread.start()

    def commit(self, offsets: Offsets) -> "Future[bool]":
        """Mirror offsets to the group. True only if it still gives us just these partitions."""
        answer: Future[bool] = Future()
        self._commits.put((offsets, answer))
        return answer

    def close(self) -> None:
        self._closing.set()
        self._thread.join(10)

    def on_partitions_revoked(self, revoked: object) -> None:
        self._joined = False

    def on_partitions_assigned(self, assigned: list[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        for partition in assigned:
            self._consumer.seek(partition, 0)
        self.partitions = frozenset(partition.partition for partition in assigned)
        self._joined = True

    def _run(self) -> None:
        while not self._closing.is_set():
            try:
                self._attend()
            except (ConnectionError, KafkaError) as error:
                log.warning("joining the consumer group again: %s", error)
                self._closing.wait(1)

    def _attend(self) -> None:
        self._joined = False
        self._consumer: KafkaConsumer = self._broker.consumer(
            group_id=self._broker.deployment.group, **OPTIONS
        )
        with closing(self._consumer) as consumer:
            consumer.subscribe([self._topic], listener=self)
            partitions = consumer.partitions_for_topic(self._topic)
            # A rejoin after the topic has grown can stall, so that takes a new consumer.
            while partitions == consumer.partitions_for_topic(self._topic):
                consumer.poll(50 if self._joined else 200)
                closing_now = self._closing.is_set()
                while not self._commits.empty():
                    offsets, answer = self._commits.get()
                    answer.set_result(self._commit(offsets))
                if closing_now:
                    return

    def _commit(self, offsets: Offsets) -> bool:
        if not self._joined or self.partitions != set(offsets):
            return False
        marks = {TopicPartition(self._topic, p): OffsetAndMetadata(at) for p, at in offsets.items()}
        try:
            self._consumer.commit(marks, timeout_ms=2000)
        except KafkaError:
            return False
        return True
