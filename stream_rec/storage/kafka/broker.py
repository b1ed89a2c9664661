"""Kafka clients with our options, the topics, and a producer whose every delivery is checked."""

import threading
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from kafka import IsolationLevel, KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetSpec
from kafka import TopicPartition as Partition
from kafka.errors import KafkaError, TopicAlreadyExistsError, UnknownTopicOrPartitionError

from stream_rec.storage.deployment import Deployment

Offsets = dict[int, int]  # by partition: the first offset that is not covered

PATIENCE = 5.0  # seconds after which a silent broker counts as down
KEEP_FOREVER = {"retention.ms": "-1", "retention.bytes": "-1"}
KEEP_A_WEEK = {"retention.ms": str(7 * 24 * 3600 * 1000)}

_USUAL = {
    "client_id": "stream-rec",
    "bootstrap_timeout_ms": 3000,
    "request_timeout_ms": 10_000,
    "reconnect_backoff_max_ms": 1000,
    "metrics_enabled": False,
}
# Options that decide whether an event is lost or doubled; a configuration file cannot set them.
_FIXED = {
    "acks": -1,
    "enable_idempotence": True,
    "enable_auto_commit": False,
    "auto_offset_reset": "none",
    "isolation_level": "read_committed",
    "allow_auto_create_topics": False,
}


class Topic(NamedTuple):
    id: str  # changes when a topic is deleted and created again
    partitions: int


class Broker:
    """Thread-safe, and connects on first use. Every failure is a `ConnectionError`."""

    def __init__(self, deployment: Deployment, patience: float = PATIENCE) -> None:
        self.deployment, self.patience = deployment, patience
        self._options = _read_options(deployment.kafka_config)
        self._producing = {
            "batch_size": 256 * 1024,
            "max_block_ms": int(1000 * patience),
            "delivery_timeout_ms": int(1000 * patience),
            "request_timeout_ms": int(800 * patience),
        }
        self._clients: dict[type, Any] = {}
        self._lock = threading.Lock()

    def consumer(self, **options: Any) -> KafkaConsumer:
        """A new consumer, for the caller to close."""
        with self.reaching():
            return self._connect(KafkaConsumer, options)

    def topic(self, name: str) -> Topic | None:
        with self._using(KafkaAdminClient) as admin:
            (found,) = admin.describe_topics([name])
        if found["error_code"] == UnknownTopicOrPartitionError.errno:
            return None
        if found["error_code"]:
            raise ConnectionError(f"Kafka answers error {found['error_code']} for the topic {name}")
        return Topic(str(found.get("topic_id")), len(found["partitions"]))

    def ensure_topic(
        self, name: str, partitions: int | None = None, keep: dict[str, str] = KEEP_FOREVER
    ) -> Topic:
        """The topic, which is created if it is missing and otherwise left as it is."""
        while not (topic := self.topic(name)):
            with self._using(KafkaAdminClient) as admin:
                with suppress(TopicAlreadyExistsError):
                    admin.create_topics(
                        {name: {"num_partitions": partitions or 1, "configs": keep}}
                    )
                admin.wait_for_topics([name])
        return topic

    def add_partitions(self, name: str, total: int) -> None:
        with self._using(KafkaAdminClient) as admin:
            admin.create_partitions({name: total})

    def held(self, name: str) -> dict[int, range]:
        """The offsets that each partition holds; nothing if there is no such topic."""
        if not (topic := self.topic(name)):
            return {}
        partitions = range(topic.partitions)
        starts = self._offsets(name, partitions, OffsetSpec.EARLIEST)
        ends = self._offsets(name, partitions, OffsetSpec.LATEST)
        return {partition: range(starts[partition], ends[partition]) for partition in partitions}

    def send(self, records: Iterable[tuple]) -> list[Any]:
        """Start sending (topic, value, key, headers, partition[, time]). `confirm` the receipts."""
        with self._using(KafkaProducer) as producer:
            return [producer.send(*record) for record in records]

    def expect_partitions(self, name: str, count: int) -> None:
        """Replace a producer that has not heard of the topic's growth."""
        with self._using(KafkaProducer) as producer:
            if len(producer.partitions_for(name)) < count:
                self._discard(KafkaProducer, producer)

    def confirm(self, receipts: list[Any]) -> Offsets:
        """Wait until Kafka holds every record, and return the offsets just past them."""
        with self._using(KafkaProducer, connect=False):
            stored = [receipt.get(self.patience + 1) for receipt in receipts]
        return {record.partition: record.offset + 1 for record in stored}

    def close(self) -> None:
        for kind in list(self._clients):
            self._discard(kind, self._clients.get(kind))

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except KafkaError as error:
            raise ConnectionError(f"Kafka at {self.deployment.kafka}: {error}") from error

    def _offsets(self, name: str, partitions: Iterable[int], which: OffsetSpec) -> Offsets:
        wanted = {Partition(name, number): which for number in partitions}
        with self._using(KafkaAdminClient) as admin:
            found = admin.list_partition_offsets(wanted, IsolationLevel.READ_COMMITTED)
        return {partition.partition: answer.offset for partition, answer in found.items()}

    @contextmanager
    def _using(self, kind: type, connect: bool = True) -> Iterator[Any]:
        """The shared client of this kind. One that fails is replaced: it may never recover."""
        with self.reaching():
            client = self._clients.get(kind)
            if client is None and connect:  # outside the lock, or callers would fail one by one
                made = self._connect(kind, self._producing if kind is KafkaProducer else {})
                if (client := self._clients.setdefault(kind, made)) is not made:
                    made.close()
            try:
                yield client
            except (KafkaError, RuntimeError) as error:  # the latter: closed by another thread
                self._discard(kind, client)
                raise KafkaError(error) if isinstance(error, RuntimeError) else error from None

    def _connect(self, kind: Any, options: dict[str, Any]) -> Any:
        merged = _USUAL | options | self._options | _FIXED
        known = {name: value for name, value in merged.items() if name in kind.DEFAULT_CONFIG}
        return kind(**known | {"bootstrap_servers": self.deployment.kafka.split(",")})

    def _discard(self, kind: type, client: Any) -> None:
        with self._lock:
            if kind not in self._clients or self._clients[kind] is not client:
                return
            del self._clients[kind]
        with suppress(KafkaError):
            client.close(**{"timeout": 0} if kind is KafkaProducer else {})


def _read_options(path: str) -> dict[str, Any]:
    """A TOML file of kafka-python's options."""
    try:
        options = tomllib.loads(Path(path).read_text("utf-8")) if path else {}
    except tomllib.TOMLDecodeError as error:
        raise ValueError(
            f'{path} must be TOML, such as sasl_mechanism = "PLAIN": {error}'
        ) from None
    allowed = {*KafkaConsumer.DEFAULT_CONFIG, *KafkaProducer.DEFAULT_CONFIG} - {*_FIXED, "group_id"}
    if refused := sorted(set(options) - allowed):
        raise ValueError(f"{path}: {', '.join(refused)}: not a kafka-python option that may be set")
    return options
