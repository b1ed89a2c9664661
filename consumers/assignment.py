"""One assignment of partitions: from restoring them until they change, or something fails."""

import logging
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from kafka import TopicPartition

from stream_rec.storage.kafka.broker import Broker
from stream_rec.storage.redis.checkpoints import Checkpoint
from stream_rec.storage.redis.connection import Store
from stream_rec.storage.redis.meta import Meta

from . import blenders, offsets, saving
from .committer import Committer
from .exchange import Exchange
from .intake import Intake
from .membership import Membership
from .meter import Meter
from .publisher import Publisher
from .repair import Repairer

BATCH = 10_000  # records
BACKLOG = 2_000  # records waiting, from which on learning goes before lists
HURRIED_ROUNDS = 8  # while lists would be late, one round in so many logs examples and recall
QUIET_SECONDS = 0.02  # without a record, after which the stream counts as idle
CHORES_SECONDS = 0.5
SHORTEST_POLL, BUSY_POLL, IDLE_POLL = 0.0005, 0.005, 0.25  # seconds

log = logging.getLogger(__name__)


class Assignment:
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
        self._shard, heads, unlisted, items_listed = saving.restore(
            store, meta, partitions, exchange, topic.id
        )
        held = broker.held(meta.topic)
        if not held.keys() >= partitions:
            raise ConnectionError(f"the topic {meta.topic} has lost partitions")
        starts = offsets.starts(meta.topic, topic, held, heads)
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

        self._intake = Intake(broker, meta)
        self._meter = Meter(self._shard.model, store)
        self._blenders = blenders.Follower(self._shard.model, store)
        self._committer = Committer(self._shard, meta, own, store, broker, membership)
        cleanup.callback(self._committer.close)
        self._publisher = Publisher(self._shard, store, own, meta.shards)
        self._publisher.owe(unlisted, () if items_listed else range(self._shard.state.items.count))
        self._publisher.refresh()  # spare work may be left over, or the blender is new
        self._repairer = Repairer(store, own, self._publisher)
        self._repairer.begin(broker, meta, heads, starts)
        self._active_at = self._chores_at = 0.0
        log.info(
            "restored %d users; learning %s",
            len(self._shard.state.users.rows),
            ", ".join(f"partition {p} from offset {at}" for p, at in sorted(starts.items())),
        )

    def run(self, goes_on: Callable[[bool], bool]) -> None:
        """`goes_on` is told whether the stream is idle."""
        while goes_on(self._idle_seconds() > 0 and not self._publisher.owes):
            polled = self._poll()
            self._do_chores()
            backlog = self._learn(polled)
            if not self._holds_back():
                behind = backlog > BACKLOG or self._shard.exchange.is_behind
                self._publish(behind)
                self._committer.tend(self._idle_seconds(), behind)

    def finish(self) -> None:
        """Checkpoint. Lists that are still owed are left to the next owner."""
        if not self._holds_back():
            self._publisher.check_in()  # one that has been replaced must not write
            self._publisher.publish_charts()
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
        """Seconds for a poll. A record ends it, but another learner's steps do not."""
        if self._publisher.has_news and not self._holds_back():
            return SHORTEST_POLL
        usual = BUSY_POLL if time.monotonic() < self._active_at + 1 else IDLE_POLL
        if self._committer.is_busy:
            return usual
        return max(min(usual, self._publisher.seconds_to_spare_work()), SHORTEST_POLL)

    def _learn(self, polled: dict[TopicPartition, list[Any]]) -> int:
        """Returns how many records are known to be waiting."""
        consumer = self._consumer
        with self._broker.reaching():  # a position also passes over transactions' markers
            ends = {each: consumer.position(each, 0) for each in self._partitions}
        backlog = sum(max((consumer.highwater(each) or 0) - end, 0) for each, end in ends.items())
        for each, end in ends.items():
            if end > self._shard.positions[each.partition].offset:
                self._learn_batch(each.partition, polled.get(each, []), end, backlog)
                self._active_at = time.monotonic()
        return backlog

    def _learn_batch(self, partition: int, records: list[Any], end: int, backlog: int) -> None:
        shard, publisher = self._shard, self._publisher
        batch = self._intake.read(partition, records, end, shard.positions[partition])
        live = backlog + len(records) <= BACKLOG
        pressed = publisher.owes or self._committer.is_busy
        hurried = live and pressed and publisher.round % HURRIED_ROUNDS != 0
        if not self._holds_back():
            self._meter.check(batch.events if live and not hurried else [])
            self._meter.count(len(batch.events), records, publisher.round + 1)
        shard.learn(batch, backlog, logs_examples=not hurried)
        self._committer.send(shard.exchange.outbox)
        self._committer.send(self._intake.outbox)

    def _publish(self, behind: bool) -> None:
        if self._publisher.has_news:
            self._publisher.publish(behind)
            self._meter.listed(self._publisher.finished_round)
        if not (behind or self._committer.is_busy):
            self._publisher.use_spare_time()

    def _do_chores(self) -> None:
        """Right after the poll, so that a learner that was paused finds out before it writes."""
        if time.monotonic() >= self._chores_at:
            self._publisher.check_in()
            self._publisher.take_redo()
            self._repairer.tend()
            if self._blenders.pick_up():
                self._publisher.refresh()
            self._meter.tally.flush()
            self._chores_at = time.monotonic() + CHORES_SECONDS

    def _idle_seconds(self) -> float:
        return time.monotonic() - self._active_at - QUIET_SECONDS

    def _holds_back(self) -> bool:
        return any(self._shard.positions[p].offset < at for p, at in self._hold_until.items())
