"""The way to Kafka: the topics, the group's offsets, and writes whose every delivery is checked."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple

from kafka import (
    IsolationLevel,
    KafkaAdminClient,
    KafkaConsumer,
    OffsetAndMetadata,
    OffsetSpec,
    errors,
)
from kafka import TopicPartition as Partition
from kafka.admin import ConfigResource
from kafka.protocol.consumer import OffsetTimestamp

from stream_rec.storage.deployment import Deployment
from stream_rec.storage.kafka import clients
from stream_rec.storage.kafka.clients import Producer
from stream_rec.storage.outages import AccessDenied, until

Offsets = dict[int, int]  # by partition: the first offset that is not covered

TIMEOUT = 5.0  # seconds after which a silent broker counts as down
DAY_MS = 24 * 3600 * 1000


def _gone_within(days: int) -> dict[str, str]:
    """Kafka deletes a whole segment, some time after its newest record has passed the retention."""
    segment = DAY_MS // 4
    return {
        "cleanup.policy": "delete",
        "segment.ms": str(segment),
        "retention.ms": str(days * DAY_MS - 2 * segment),
        "retention.bytes": "-1",
    }


KEEP_A_MONTH, KEEP_A_WEEK = _gone_within(30), _gone_within(7)


class Topic(NamedTuple):
    id: str  # changes when a topic is deleted and created again; "None" before Kafka 2.8
    partitions: int

    def may_have_id(self, id: str) -> bool:
        return id == self.id or "None" in (id, self.id)


class Broker:
    """Connects on first use, in any thread or forked child. An outage is a `ConnectionError`."""

    def __init__(self, deployment: Deployment, timeout: float = TIMEOUT) -> None:
        self.deployment = deployment
        self._servers = [server.strip() for server in deployment.kafka.split(",")]
        self._options = clients.read_options(deployment.kafka_config)
        request_ms = self._options.get("request_timeout_ms", int(800 * timeout))
        self.timeout = max(timeout, request_ms / 800)
        self._producing = {
            "batch_size": 256 * 1024,
            "max_block_ms": int(1000 * self.timeout),
            "request_timeout_ms": request_ms,
            "delivery_timeout_ms": DAY_MS,  # `confirm` decides when to give up
        }
        self._clients: dict[tuple[type, int], Any] = {}  # by kind and process id

    def consumer(self, **options: Any) -> KafkaConsumer:
        """A new consumer, for the caller to close."""
        with self.reaching():
            return self._connect(KafkaConsumer, options)

    def topic(self, name: str) -> Topic | None:
        with self._using(KafkaAdminClient) as admin:
            (found,) = admin.describe_topics([name])
            if found["error_code"] == errors.UnknownTopicOrPartitionError.errno:
                return None
            if found["error_code"]:
                raise errors.for_code(found["error_code"])(name)
        return Topic(str(found.get("topic_id")), len(found["partitions"]))

    def ensure_topic(
        self, name: str, partitions: int | None = None, keep: dict[str, str] = KEEP_A_MONTH
    ) -> Topic:
        """The topic, which is created if it is missing and otherwise left as it is."""
        while not (topic := self.topic(name)):
            with self._using(KafkaAdminClient) as admin:
                with suppress(errors.TopicAlreadyExistsError):
                    admin.create_topics(
                        {name: {"num_partitions": partitions or 1, "configs": keep}}
                    )
                admin.wait_for_topics([name])
        if "compact" in (policy := self.configs(name).get("cleanup.policy", "")):
            raise ValueError(
                f"the topic {name} has cleanup.policy={policy}, so Kafka would keep only the last "
                "record of each key: set cleanup.policy=delete on it"
            )
        return topic

    def configs(self, name: str) -> dict[str, str]:
        """A topic's settings; none without the right to describe them."""
        with self._using(KafkaAdminClient) as admin:
            found = admin.describe_configs([ConfigResource("TOPIC", name)], config_filter="all")
        return {key: config["value"] for key, config in found["topic"][name].items()}

    def add_partitions(self, name: str, total: int) -> None:
        """Returns once the brokers show them, which is a moment after they are made."""
        with self._using(KafkaAdminClient) as admin:
            admin.create_partitions({name: total})
        if not until(lambda: len(self.held(name)) >= total, self.timeout):
            raise ConnectionError(f"the topic {name} does not show its new partitions")

    def held(self, name: str) -> dict[int, range]:
        """The offsets that each partition holds; nothing if there is no such topic."""
        if not (topic := self.topic(name)):
            return {}
        partitions = range(topic.partitions)
        starts = self._offsets(name, partitions, OffsetSpec.EARLIEST)
        ends = self._offsets(name, partitions, OffsetSpec.LATEST)
        return {partition: range(starts[partition], ends[partition]) for partition in partitions}

    def offset_at(self, partition: int, time_ms: int) -> int | None:
        """Of the first event whose record is not older than this."""
        found = self._offsets(self.deployment.topic, [partition], OffsetTimestamp(time_ms))
        return found[partition] if found[partition] >= 0 else None

    def records(self, partition: int, offsets: range) -> Iterator[Any]:
        """Those of these events' records that the topic still has."""
        source = Partition(self.deployment.topic, partition)
        if not offsets or (at := max(offsets.start, self._start(source))) >= offsets.stop:
            return
        with closing(self.consumer()) as consumer, self.reaching():
            consumer.assign([source])
            consumer.seek(source, at)
            while at < offsets.stop:
                records = consumer.poll(1000 * self.timeout).get(source, ())
                yield from (record for record in records if record.offset in offsets)
                if at == (at := consumer.position(source)):
                    raise ConnectionError(f"the topic {source.topic} does not answer")

    def committed(self) -> dict[int, OffsetAndMetadata]:
        """The group's offsets, by partition."""
        group, topic = self.deployment.group, self.deployment.topic
        found = self._coordinated(lambda admin: admin.list_group_offsets(group))[group]
        return {each.partition: at for each, at in found.items() if each.topic == topic}

    def commit(self, offsets: dict[Partition, OffsetAndMetadata]) -> None:
        """For a process outside the group. Kafka takes these only while the group is empty."""
        self.committed()  # waits until the coordinator is ready
        self._coordinated(lambda admin: admin.alter_group_offsets(self.deployment.group, offsets))

    def send(self, records: Iterable[tuple]) -> list[Any]:
        """Start sending (topic, value, key, headers, partition[, time]). `confirm` the receipts."""
        with self._using(Producer) as producer:
            return [producer.send(*record) for record in records]

    def expect_partitions(self, name: str, count: int) -> None:
        """Replace a producer that has not heard of the topic's growth."""
        with self._using(Producer) as producer:
            if len(producer.partitions_for(name)) < count:
                self._discard(Producer, producer)

    def confirm(self, receipts: list[Any]) -> Offsets:
        """Wait until Kafka holds every record, and return the offsets just past them."""
        with self._using(Producer, connect=False) as producer:
            stored = [self._delivered(receipt, producer) for receipt in receipts]
        return {record.partition: record.offset + 1 for record in stored}

    def close(self) -> None:
        for kind in (KafkaAdminClient, Producer):
            self._discard(kind, self._clients.get((kind, os.getpid())))

    @contextmanager
    def reaching(self) -> Iterator[None]:
        place = f"Kafka at {self.deployment.kafka}"
        try:
            yield
        except clients.LOGIN_ERRORS as error:
            raise AccessDenied(f"{place} refuses the login: {error}") from error
        except errors.KafkaConfigurationError as error:
            raise ValueError(f"{self.deployment.kafka_config or place}: {error}") from error
        except errors.KafkaError as error:
            if "AuthorizationFailed" in str(error):  # the producer passes some on as text only
                raise AccessDenied(f"{place}: {self._missing_right(error)}: {error}") from error
            raise ConnectionError(f"{place}: {error}") from error

    def _missing_right(self, error: Exception) -> str:
        if isinstance(error, errors.GroupAuthorizationFailedError):
            return f"the login is not authorized to read the group {self.deployment.group}"
        topic = self.deployment.topic
        return f"the login is not authorized to use the topic {topic}, or {topic}.*"

    def _delivered(self, receipt: Any, producer: Any) -> Any:
        """The time for which a quota holds the producer back does not count."""
        waited = 0.0
        while not receipt.is_done:
            if waited >= self.timeout:
                raise errors.KafkaTimeoutError(f"no answer to a write in {self.timeout:g} s")
            start = time.monotonic()
            with suppress(errors.KafkaTimeoutError):
                receipt.get(0.1)
            throttled = producer and producer.connections.is_throttled
            waited = 0.0 if throttled else waited + time.monotonic() - start
        return receipt.get()

    def _coordinated(self, ask: Callable[[Any], Any]) -> Any:
        """A new broker sets up its group coordinator when it is first asked for one."""
        deadline = time.monotonic() + self.timeout
        with self._using(KafkaAdminClient) as admin:
            while time.monotonic() < deadline:
                with suppress(errors.RetriableError):
                    return ask(admin)
                time.sleep(0.1)
            return ask(admin)

    def _start(self, source: Partition) -> int:
        return self.held(source.topic)[source.partition].start

    def _offsets(self, name: str, partitions: Iterable[int], which: int) -> Offsets:
        wanted = {Partition(name, number): which for number in partitions}
        with self._using(KafkaAdminClient) as admin:
            found = admin.list_partition_offsets(wanted, IsolationLevel.READ_COMMITTED)
        return {partition.partition: answer.offset for partition, answer in found.items()}

    @contextmanager
    def _using(self, kind: type, connect: bool = True) -> Iterator[Any]:
        """The shared client of this kind. One that fails is replaced: it may never recover."""
        with self.reaching():
            client = self._clients.get(key := (kind, os.getpid()))
            if client is None and connect:  # under no lock, or callers would fail one by one
                made = self._connect(kind, self._producing if kind is Producer else {})
                if (client := self._clients.setdefault(key, made)) is not made:
                    made.close()
            try:
                yield client
            except (errors.KafkaError, RuntimeError) as error:  # the latter: another closed it
                self._discard(kind, client)
                raise (
                    errors.KafkaError(error) if isinstance(error, RuntimeError) else error
                ) from None

    def _connect(self, kind: type, options: dict[str, Any]) -> Any:
        merged = clients.DEFAULTS | options | self._options | clients.FIXED
        return clients.connect(kind, self._servers, merged)

    def _discard(self, kind: type, client: Any) -> None:
        key = kind, os.getpid()
        if self._clients.get(key) is client and (taken := self._clients.pop(key, None)):
            with suppress(errors.KafkaError):
                taken.close()
