"""The writing half of a client. It needs Kafka alone, and asks Redis only how the state is set."""

import math
import time
from collections.abc import Iterable
from contextlib import suppress

from stream_rec.events import Event
from stream_rec.settings import Settings
from stream_rec.storage.kafka.broker import Broker, Offsets
from stream_rec.storage.kafka.marker import Marker
from stream_rec.storage.kafka.producer import produce
from stream_rec.storage.redis import meta
from stream_rec.storage.redis.connection import Store

TRUST_SECONDS = 1.0  # for which what Redis has said is taken on trust
OUTAGE_SECONDS = 10.0  # for which a Redis that does not answer is left alone


class Writer:
    """Thread-safe."""

    def __init__(self, broker: Broker, store: Store) -> None:
        self._broker, self._store = broker, store
        self._settings: Settings | None = None
        self._shards: int | None = None
        self._partitions = 0
        self._ask_at = -math.inf

    @property
    def settings(self) -> Settings:
        """The learner's; until one has started, the environment's."""
        self._refresh()
        return self._settings or Settings.of()

    def write(self, events: Iterable[Event]) -> Offsets:
        """Send checked events, and return once Kafka holds them all."""
        self._refresh()
        broker, shards = self._broker, self._shards
        if not self._partitions:
            self._partitions = broker.ensure_topic(broker.deployment.topic, shards).partitions
        return produce(broker, events, shards or self._partitions)

    def _refresh(self) -> None:
        if time.monotonic() < self._ask_at:
            return
        try:
            if stored := meta.read(self._store):
                self._settings, self._shards = stored.settings, stored.shards
                self._ask_at = time.monotonic() + TRUST_SECONDS
        except ConnectionError:
            if self._settings is None:
                self._ask_kafka()
            self._ask_at = time.monotonic() + OUTAGE_SECONDS

    def _ask_kafka(self) -> None:
        with suppress(ConnectionError):  # a writer needs no right to the group
            if marker := Marker.read(self._broker):
                self._settings, self._shards = Settings.of(scale=marker.scale), marker.shards
