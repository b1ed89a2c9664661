"""One term of a learner: from restoring its partitions until they change, or something fails."""

import logging
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from kafka import TopicPartition

from stream_rec.broker import Broker
from stream_rec.producer import ITEM_SHARD
from stream_rec.store.checkpoints import Checkpoint
from stream_rec.store.connection import Store
from stream_rec.store.meta import Meta

from . import blenders, offsets, saving
from .committer import Committer
from .exchange import Exchange
from .intake import Intake
from .membership import Membership
from .meter import Meter
from .publisher import Publisher

BATCH = 10_000  # records
BACKLOG = 2_000  # records waiting, from which on learning goes before lists
QUIET_SECONDS = 0.02  # without a record, after which the stream counts as idle
CHORES_SECONDS = 0.5

log = logging.getLogger(__name__)


class Term:
    def __init__(
        self,
        partitions: frozenset[int],
        meta: Meta,
        store: Store,
        broker: Broker,
        membership: Membership,
        cleanup: ExitStack,
    ) -> None:
        """Fence out whoever had the partitions, and load them."""
        self._store, self._broker, self._topic = store, broker, meta.topic
        topic = broker.ensure_topic(meta.topic, meta.shards)
        own, owner = {p: Checkpoint(store, p) for p in sorted(partitions)}, uuid.uuid4().hex
        for checkpoint in own.values():
            checkpoint.claim(owner)
        exchange = Exchange(broker, meta)
        cleanup.callback(exchange.close)
        items = own.get(ITEM_SHARD) or Checkpoint(store, ITEM_SHARD)
        self._shard, heads, unlisted, items_listed = saving.restore(
            meta, list(own.values()), items, exchange, topic.id
        )
        held = broker.held(meta.topic)
        if not held.keys() >= partitions:
            raise ConnectionError(f"the topic {meta.topic} has lost partitions")
        starts = offsets.starts(meta.topic, topic.id, held, heads)
        for position in self._shard.positions.values():
            position.topic_id = topic.id
        # Readers have seen events up to here, and must not be shown anything older.
        self._hold_until = {p: min(head.marked, held[p].stop) for p, head in heads.items()}

        self._consumer = broker.consumer(max_poll_records=BATCH)
        cleanup.callback(self._consumer.close, timeout_ms=1000)
        self._partitions = [TopicPartition(meta.topic, partition) for partition in own]
        self._consumer.assign(self._partitions)
        for partition in self._partitions:
            self._consumer.seek(partition, starts[partition.partition])

        self._intake = Intake(broker.deployment, meta)
        self._meter = Meter(self._shard.model, store)
        self._blenders = blenders.Follower(self._shard.model, store)
        self._committer = Committer(self._shard, meta, own, store, broker, membership)
        cleanup.callback(self._committer.close)
        self._publisher = Publisher(self._shard, store, own, meta.shards)
        self._publisher.owe(unlisted, () if items_listed else range(self._shard.state.items.count))
        self._active_at = self._chores_at = 0.0
        self._published: object = None
        log.info("learning partitions %s with %d users", starts, len(self._shard.state.users.rows))

    def run(self, goes_on: Callable[[], bool]) -> None:
        while goes_on():
            polled = self._poll()
            self._do_chores()
            backlog = self._learn(polled)
            if not self._holds_back():
                self._publish(behind=backlog > BACKLOG)
                self._committer.tend(idle=time.monotonic() > self._active_at + QUIET_SECONDS)

    def finish(self) -> None:
        """Checkpoint. Lists that are still owed are left to the next owner."""
        if not self._holds_back():
            self._committer.start()
        self._committer.wait()
        self._meter.tally.flush(unfinished=True)
        self._publisher.check_in(leaving=True)

    def _poll(self) -> dict[TopicPartition, list[Any]]:
        """Other learners' steps go first, so that a learner which falls behind slows down."""
        exchange, before = self._shard.exchange, self._shard.exchange.offset
        self._shard.listen(wait=exchange.is_behind)
        if exchange.offset != before:
            self._active_at = time.monotonic()
        if exchange.is_behind:
            return {}
        with self._broker.reaching():
            return self._consumer.poll(self._patience() * 1000)

    def _patience(self) -> float:
        if (self._publisher.owes and not self._holds_back()) or self._shard.changes.items:
            return 0.001
        recently = time.monotonic() < self._active_at + 1
        shared = self._shard.exchange.shared
        usual = (0.005 if shared else QUIET_SECONDS) if recently else (0.1 if shared else 0.25)
        return max(min(usual, self._publisher.seconds_to_spare_work()), 0.001)

    def _learn(self, polled: dict[TopicPartition, list[Any]]) -> int:
        """Returns how many records are known to be waiting."""
        consumer, shard = self._consumer, self._shard
        with self._broker.reaching():  # a position also passes over transactions' markers
            ends = {each: consumer.position(each, 0) for each in self._partitions}
        backlog = sum(max((consumer.highwater(each) or 0) - end, 0) for each, end in ends.items())
        for each, end in ends.items():
            records, position = polled.get(each, []), shard.positions[each.partition]
            if end > position.offset:
                batch = self._intake.read(each.partition, records, end, position)
                if not self._holds_back() and backlog + len(records) <= BACKLOG:
                    self._meter.check(batch.events)
                if not self._holds_back():
                    self._meter.count(len(batch.events), records, self._publisher.round + 1)
                shard.learn(batch, backlog)
                self._committer.send(shard.exchange.outbox)
                self._committer.send(self._intake.outbox)
                self._active_at = time.monotonic()
        return backlog

    def _publish(self, behind: bool) -> None:
        shard, publisher = self._shard, self._publisher
        progress = [each.offset for each in shard.positions.values()], dict(shard.applied)
        if (
            progress != self._published
            or publisher.owes
            or shard.changes.described
            or shard.changes.erased
        ):
            self._published = progress
            publisher.publish(behind or shard.exchange.is_behind)
            self._meter.listed(publisher.finished_round)
        if not behind:
            publisher.use_spare_time()

    def _do_chores(self) -> None:
        """Right after the poll, so that a learner that was paused finds out before it writes."""
        if time.monotonic() >= self._chores_at:
            self._publisher.check_in()
            if self._blenders.pick_up():
                self._publisher.refresh()
            self._meter.tally.flush()
            self._chores_at = time.monotonic() + CHORES_SECONDS

    def _holds_back(self) -> bool:
        return any(self._shard.positions[p].offset < at for p, at in self._hold_until.items())
