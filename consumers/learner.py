"""The learner: it takes each assignment of partitions that the consumer group gives it.

Starting, taking over and recovering are the same thing: drop what is in memory, claim the
partitions, and restore them from Redis.
"""

import gc
import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

from stream_rec.runtime.core import Core
from stream_rec.runtime.warming import load_kernels
from stream_rec.settings import Settings, from_environment
from stream_rec.storage.deployment import Deployment
from stream_rec.storage.kafka.broker import Broker
from stream_rec.storage.kafka.marker import Marker
from stream_rec.storage.outages import (
    RETRY_SECONDS,
    WORKER_TIMEOUT,
    AccessDenied,
    wait_for_services,
)
from stream_rec.storage.redis import meta as metas
from stream_rec.storage.redis.checkpoints import Checkpoint
from stream_rec.storage.redis.connection import Store
from stream_rec.storage.redis.meta import Meta

from . import offsets, origin, saving, upgrade
from .assignment import Assignment
from .membership import Membership

STANDBY_SECONDS = 2.0
IDLE_CHECK_SECONDS = 0.1

log = logging.getLogger(__name__)


class Learner:
    def __init__(
        self, deployment: Deployment, chosen: dict[str, Any], partitions: int | None = None
    ) -> None:
        """`chosen` holds the settings that were asked for; stored ones supply the others."""
        self._deployment, self._chosen, self._partitions = deployment, chosen, partitions
        self._store = Store(deployment, WORKER_TIMEOUT)
        self._broker = Broker(deployment, WORKER_TIMEOUT)
        self._stopping = threading.Event()
        self._idle_check_at = math.inf
        self._meta: Meta | None = None
        self._marker: Marker | None = None
        self._has_served = False

    def stop(self) -> None:
        """Have `run` checkpoint and return. Safe in a signal handler or another thread."""
        self._stopping.set()

    def run(self, until_idle: bool = False, skip_gap: bool = False) -> None:
        """Waits for a service that is down, at the start and later."""
        self._idle_check_at = 0.0 if until_idle else math.inf
        with closing(self._store), closing(self._broker):
            if not wait_for_services(lambda: self.prepare(skip_gap), self._stopping):
                return
            with closing(Membership(self._broker)) as membership:
                while not self._stopping.is_set():
                    try:
                        self._serve(membership)
                    except AccessDenied:
                        raise
                    except ConnectionError as error:
                        log.warning("standing down, to restore from the checkpoint: %s", error)
                        self._stopping.wait(RETRY_SECONDS)

    def prepare(self, skip_gap: bool = False) -> Meta:
        """Check that the stored state fits and upgrade it, or begin one."""
        store, broker = self._store, self._broker
        refuse_eviction(store)
        stored = metas.read(store) or self._begin(skip_gap)
        self._check_fit(stored)
        stored = upgrade.upgraded(store, broker, stored, self._chosen)
        load_kernels(stored.settings)
        broker.ensure_topic(stored.topic, stored.shards)
        broker.ensure_topic(self._deployment.dead_topic)
        if skip_gap:
            offsets.skip_gap(store, broker, stored)
        self._meta, self._marker = stored, origin.marker(store, stored)
        return stored

    def _begin(self, skip_gap: bool) -> Meta:
        store, broker, before = self._store, self._broker, self._meta
        marker = Marker.read(broker)  # the topic's ratings are on the earlier state's scale
        chosen = ({"scale": marker.scale} if marker else {}) | from_environment() | self._chosen
        core = Core(before.settings if before else Settings.of(**chosen))
        topic = broker.ensure_topic(self._deployment.topic, self._partitions)
        if not skip_gap:
            origin.require_whole_topic(store, broker, topic, self._marker)
        if before:
            log.warning("Redis no longer holds the state: rebuilding it from the topic")
        origin.note_start(store, topic)
        shards = before.shards if before else topic.partitions
        return metas.create(store, saving.new_meta(broker, core, shards))

    def _serve(self, membership: Membership) -> None:
        partitions = membership.partitions

        def goes_on(idle: bool) -> bool:
            membership.check()
            if idle:
                self._stop_if_caught_up()
            return membership.partitions == partitions and not self._stopping.is_set()

        if not partitions:
            if partitions is not None:
                log.info("standing by: the group has given this learner no partition")
            self._stand_by(goes_on)
            return
        meta = self.prepare()
        membership.marker = self._marker
        if not self._still_holds(membership, meta, partitions):
            self._stopping.wait(0.2)
            return
        if self._has_served:
            gc.collect()  # frees the last assignment's engine before the next one is loaded
        self._has_served = True
        with ExitStack() as cleanup:
            assignment = Assignment(
                partitions, meta, self._store, self._broker, membership, cleanup
            )
            assignment.run(goes_on)

    def _stand_by(self, goes_on: Callable[[bool], bool]) -> None:
        """There is no partition to be had of a deleted topic either, so `prepare` looks for it."""
        look_at = time.monotonic() + STANDBY_SECONDS
        while goes_on(True):
            self._stopping.wait(0.05)
            if time.monotonic() > look_at:
                self.prepare()
                look_at = time.monotonic() + STANDBY_SECONDS

    def _still_holds(self, membership: Membership, meta: Meta, partitions: frozenset[int]) -> bool:
        """A learner that was paused or cut off must not claim what has since gone to another."""
        positions = {p: Checkpoint(self._store, meta, p).head().position for p in partitions}
        answer = membership.commit({p: at.offset if at else 0 for p, at in positions.items()})
        try:
            return answer.result(5)
        except TimeoutError:
            return False

    def _stop_if_caught_up(self) -> None:
        if self._meta and time.monotonic() >= self._idle_check_at:
            if offsets.caught_up(self._store, self._broker, self._meta):
                self.stop()
            self._idle_check_at = time.monotonic() + IDLE_CHECK_SECONDS

    def _check_fit(self, stored: Meta) -> None:
        asked = self._chosen | {"topic": self._deployment.topic}
        kept = {name: getattr(stored.settings, name) for name in self._chosen}
        kept["topic"] = stored.topic
        if differences := [
            f"{name} is {kept[name]!r}, not {asked[name]!r}"
            for name in asked
            if asked[name] != kept[name]
        ]:
            raise ValueError(
                f"the state under {self._deployment.prefix!r} was learned otherwise: "
                f"{'; '.join(differences)}. `stream-rec rebuild` changes the settings"
            )
        if self._partitions not in (None, stored.shards):
            log.warning("--partitions has no effect: the users live in %d", stored.shards)


def refuse_eviction(store: Store) -> None:
    for memory in store.info("memory"):
        if memory.get("maxmemory") and str(memory.get("maxmemory_policy")).startswith("allkeys"):
            raise ValueError(
                f"Redis at {store.address} may evict the state (maxmemory-policy "
                f"{memory['maxmemory_policy']}): set maxmemory-policy to noeviction"
            )
