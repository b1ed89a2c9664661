"""One assignment of partitions, as the learning loop's store: from restoring them until they
change, or something fails."""

import logging
import math
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack

from stream_rec.runtime import loop
from stream_rec.runtime.loop import Batch
from stream_rec.runtime.status import Window
from stream_rec.runtime.trained import Trained
from stream_rec.storage.kafka.broker import Broker
from stream_rec.storage.kafka.producer import ITEM_SHARD
from stream_rec.storage.redis import activity
from stream_rec.storage.redis.checkpoints import Checkpoint
from stream_rec.storage.redis.connection import Store
from stream_rec.storage.redis.meta import Meta
from stream_rec.storage.redis.training import Training

from . import offsets, saving
from .committer import Committer
from .exchange import Exchange
from .live import LiveRows
from .membership import Membership
from .publisher import Publisher
from .repair import Repairer
from .topic import TopicLog

CHORES_SECONDS = 0.5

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
        self._store = store
        topic, owner = broker.ensure_topic(meta.topic, meta.shards), uuid.uuid4().hex
        self._own = own = {p: Checkpoint(store, meta, p) for p in sorted(partitions)}
        for checkpoint in own.values():
            checkpoint.claim(owner)
        exchange = Exchange(broker, meta)
        cleanup.callback(exchange.close)
        restored = saving.restore(store, meta, partitions, exchange, topic.id)
        self._shard = shard = restored.shard
        heads = restored.heads
        if exchange.shared and ITEM_SHARD in own:
            shard.take_over(owner)
            self._check_in()  # so whoever claims the partition next also takes over later
        held = broker.held(meta.topic)
        if not held.keys() >= partitions:
            raise ConnectionError(f"the topic {meta.topic} has lost partitions")
        starts = offsets.starts(meta.topic, topic, held, heads)
        for position in shard.positions.values():
            position.topic_id = topic.id
        seen = {p: min(head.marked, held[p].stop) for p, head in heads.items()}
        self._log = TopicLog(broker, meta, shard, starts, seen)
        cleanup.callback(self._log.close)

        training = Training(store, meta)
        self._trained = Trained(shard.core, training)
        self._live = LiveRows(shard, meta, own)
        self._committer = Committer(shard, meta, own, self._live, training, broker, membership)
        cleanup.callback(self._committer.close)
        self._publisher: Publisher | None = None
        if meta.settings.stored_lists:
            self._publisher = publisher = Publisher(shard, store, own, meta.shards)
            items = () if restored.items_listed else range(shard.state.items.count)
            publisher.request(restored.unlisted, items)
            publisher.refresh()  # spare work may be left over, or the blender is new
            self._repairer = Repairer(store, own, publisher)
            self._repairer.begin(broker, meta, heads, starts)
        self._chores_at = 0.0
        log.info(
            "restored %d users; learning %s",
            len(shard.state.users.rows),
            ", ".join(f"partition {p} from offset {at}" for p, at in sorted(starts.items())),
        )

    def run(self, goes_on: Callable[[bool], bool]) -> None:
        """`goes_on` is told whether there is nothing to do."""
        loop.run(self._shard.core, self._log, self, lambda idle: goes_on(idle and self._is_done()))

    def learn(self, batch: Batch, backlog: int | None) -> None:
        self._shard.learn(batch, backlog)
        self._committer.send(self._shard.exchange.outbox)
        self._committer.send(self._log.outbox)

    def publish(self) -> None:
        """Readers must not be shown anything older than they have seen."""
        if not self._log.is_repeating:
            self._log.keep_time()
            changes = self._shard.take_changes()
            self._live.write(changes)  # fenced, so a learner that was replaced stops here
            if self._publisher:
                self._publisher.note(changes)

    def tend(self, quiet: float, behind: bool) -> float:
        self._do_chores()
        if self._log.is_repeating:
            return math.inf
        wait = self._committer.tend(quiet, behind)
        if self._publisher and wait:
            is_saving = self._committer.is_busy
            busy, may_spare = quiet < 0 or is_saving, not (behind or is_saving)
            wait = min(wait, self._publisher.work(busy, may_spare))
        return wait

    def keep(self, window: Window) -> None:
        activity.add_window(self._store, window)

    def finish(self) -> None:
        """Stored lists that are still pending are left to the next owner."""
        if not self._log.is_repeating:
            self._check_in()  # one that has been replaced must not write
            self.publish()
            if self._publisher:
                self._publisher.publish_charts()
            self._committer.start()
        self._committer.wait()
        self._check_in(leaving=True)

    def _is_done(self) -> bool:
        return not (self._publisher and self._publisher.has_pending)

    def _do_chores(self) -> None:
        if time.monotonic() < self._chores_at:
            return
        self._check_in()
        self._live.trim_feed()
        retrained = self._trained.pick_up()
        if self._publisher and not self._log.is_repeating:
            self._publisher.take_redo()
            self._publisher.withdraw_expired()
            self._repairer.tend()
        if self._publisher and retrained:
            self._publisher.refresh()
        self._chores_at = time.monotonic() + CHORES_SECONDS

    def _check_in(self, leaving: bool = False) -> None:
        """Raises `Fenced` if another learner has taken over."""
        for checkpoint in self._own.values():
            checkpoint.report({}, leaving)
