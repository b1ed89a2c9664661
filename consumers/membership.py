"""Which partitions are this learner's, as Kafka's consumer group decides.

The group has a consumer and a thread to itself, and that consumer reads no records. kafka-python
throws away a join that completes between two polls, so whoever joins must do nothing but poll.

Learners that write to different Redis servers must not share out the partitions. So the group's
protocol is named for a lease in Redis, and Kafka admits no member that names another protocol.
"""

import logging
import secrets
import threading
import time
from concurrent.futures import Future
from contextlib import closing, suppress
from queue import SimpleQueue

from kafka import ConsumerRebalanceListener, KafkaConsumer, TopicPartition
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from kafka.errors import AuthorizationError, InconsistentGroupProtocolError, KafkaError

from stream_rec.storage.kafka.broker import Broker, Offsets
from stream_rec.storage.kafka.marker import Marker
from stream_rec.storage.outages import RETRY_SECONDS, AccessDenied
from stream_rec.storage.redis.connection import Store

OPTIONS = {
    "session_timeout_ms": 6_000,  # the least that a broker allows by default
    "heartbeat_interval_ms": 1_000,
    "max_poll_interval_ms": 30_000,
    "metadata_max_age_ms": 5_000,
}
LEASE_MS = 20_000  # short, so that a copy of Redis that is restored elsewhere draws its own
RENEWAL_SECONDS = 2.0

log = logging.getLogger(__name__)


class Lease:
    """A random name that the running learners of one Redis agree on."""

    def __init__(self, store: Store) -> None:
        self._store, self._name, self._renew_at = store, secrets.token_hex(6), 0.0

    def renewed(self) -> str:
        store, key = self._store, self._store.keys.lease
        if time.monotonic() >= self._renew_at:
            while not (stored := store.call("GETEX", key, "PX", LEASE_MS)):
                store.call("SET", key, self._name, "NX", "PX", LEASE_MS)
            self._name, self._renew_at = stored.decode(), time.monotonic() + RENEWAL_SECONDS
        return self._name


class Membership(ConsumerRebalanceListener):
    def __init__(self, broker: Broker) -> None:
        #: The latest assignment. It stands during a rebalance: the fence in Redis keeps that safe.
        self.partitions: frozenset[int] | None = None
        self._broker, self._topic = broker, broker.deployment.topic
        #: Goes with every commit.
        self.marker: Marker | None = None
        self._store = Store(broker.deployment)  # with the short timeout, as polls must go on
        self._lease = Lease(self._store)
        self._failure: Exception | None = None
        self._refused_at: float | None = None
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

    def check(self) -> None:
        """Raise what keeps this learner out of the group for good."""
        if self._failure:
            raise self._failure

    def close(self) -> None:
        self._closing.set()
        self._thread.join(10)
        self._store.close()

    def on_partitions_revoked(self, revoked: object) -> None:
        self._joined = False

    def on_partitions_assigned(self, assigned: list[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        for partition in assigned:
            self._consumer.seek(partition, 0)
        self.partitions = frozenset(partition.partition for partition in assigned)
        self._joined, self._refused_at = True, None

    def _run(self) -> None:
        while not (self._closing.is_set() or self._failure):
            try:
                self._attend()
            except (AccessDenied, ValueError) as error:
                self._failure, self.partitions = error, None
            except ConnectionError as error:
                log.warning("joining the consumer group again: %s", error)
                self._closing.wait(RETRY_SECONDS)

    def _attend(self) -> None:
        self._joined = False
        assignor = StickyPartitionAssignor()  # a newcomer moves few partitions
        assignor.name = f"sticky-{self._lease.renewed()}"
        self._consumer: KafkaConsumer = self._broker.consumer(
            group_id=self._broker.deployment.group,
            partition_assignment_strategy=[assignor],
            **OPTIONS,
        )
        with closing(self._consumer), self._broker.reaching():
            try:
                self._poll(assignor.name)
            except InconsistentGroupProtocolError:
                raise self._refusal() from None

    def _refusal(self) -> Exception:
        """A member that has died stays in the group until its session ends."""
        self._refused_at = self._refused_at or time.monotonic()
        group, session_ms = (self._consumer.config[k] for k in ("group_id", "session_timeout_ms"))
        taken = f"the group {group} has a learner that does not use Redis at {self._store.address}"
        if time.monotonic() < self._refused_at + 1.5 * session_ms / 1000:
            return ConnectionError(taken)
        return ValueError(
            f"{taken}, or one of release 0.1. They would each get only some of the users: stop "
            "it, or give this deployment another STREAM_REC_PREFIX"
        )

    def _has_lease(self, protocol: str) -> bool:
        with suppress(ConnectionError):  # the learner reports a Redis that is down
            return protocol.endswith(self._lease.renewed())
        return True

    def _poll(self, protocol: str) -> None:
        consumer = self._consumer
        consumer.subscribe([self._topic], listener=self)
        partitions = consumer.partitions_for_topic(self._topic)
        # A rejoin after the topic has grown can stall, so that takes a new consumer.
        while partitions == consumer.partitions_for_topic(self._topic):
            if self._joined and not self._has_lease(protocol):
                return
            consumer.poll(50 if self._joined else 200)
            closing_now = self._closing.is_set()
            while not self._commits.empty():
                offsets, answer = self._commits.get()
                taken = False
                try:
                    taken = self._commit(offsets)
                finally:
                    answer.set_result(taken)
            if closing_now:
                return

    def _commit(self, offsets: Offsets) -> bool:
        if not (self._joined and self.marker) or self.partitions != set(offsets):
            return False
        try:
            self._consumer.commit(self.marker.on(self._topic, offsets), timeout_ms=2000)
        except AuthorizationError:
            raise
        except KafkaError:
            return False
        return True
