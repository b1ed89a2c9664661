"""The checkpoint, in order. The rows are copied out at once; a thread does the rest.

1. Kafka confirms the dead letters, forwarded records and steps that were sent so far.
2. Each partition's rows are staged, committed with its position, and folded in.
3. The examples go to the trainer, and the offsets to the consumer group.
4. The live rows that the checkpoint has replaced are deleted.

A crash before a partition's commit leaves its previous checkpoint, and its events are read again.
What step 1 sent is then sent twice, and whoever receives it knows it by its offset.
"""

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from stream_rec.ranking.examples import WINDOW
from stream_rec.storage.kafka.broker import Broker
from stream_rec.storage.kafka.producer import ITEM_SHARD
from stream_rec.storage.redis.checkpoints import Checkpoint, Fenced, Position, Rows
from stream_rec.storage.redis.meta import Meta
from stream_rec.storage.redis.training import Training

from . import saving
from .live import LiveRows
from .membership import Membership
from .shard import Shard

BUSY_SECONDS = 2.0  # between checkpoints while events keep coming, at least
LONGEST_SECONDS = 30.0
TIME_SHARE = 0.05  # that checkpoints may take while events keep coming
FEED_BYTES = 128 * 2**20  # after so much in the feed, a checkpoint is due whatever the time
TOPIC_SECONDS = 5.0  # between looks at the topic while there is nothing to commit

log = logging.getLogger(__name__)


class Committer:
    def __init__(
        self,
        shard: Shard,
        meta: Meta,
        checkpoints: dict[int, Checkpoint],
        live: LiveRows,
        training: Training,
        broker: Broker,
        membership: Membership,
    ) -> None:
        self._shard, self._meta, self._checkpoints, self._live = shard, meta, checkpoints, live
        self._training, self._broker, self._membership = training, broker, membership
        self._thread = ThreadPoolExecutor(1, "checkpoint")
        self._running: Future[bool] | None = None  # whose result says whether it has committed
        self._receipts: list[Any] = []
        self._examples = 0  # that the trainer has been sent
        self._committed: object = None
        self._started = self._looked = time.monotonic()
        self._took = 0.0

    def send(self, outbox: list[tuple]) -> None:
        """Start sending records that the next checkpoint depends on, and empty the outbox."""
        if outbox:
            self._receipts += self._broker.send(outbox)
            outbox.clear()

    @property
    def is_busy(self) -> bool:
        return bool(self._running and not self._running.done())

    @property
    def is_settled(self) -> bool:
        return not self._running and self._progress() == self._committed

    def tend(self, quiet: float, behind: bool) -> None:
        """Start a checkpoint if one is due, and raise what went wrong with the last.

        One is due early after `quiet` seconds without a record, if those would have sufficed.
        """
        if self.is_busy:
            return
        self.wait()
        now = time.monotonic()
        pause = 0 if quiet > self._took else max(self._took / TIME_SHARE, BUSY_SECONDS)
        pause = LONGEST_SECONDS if behind else min(pause, LONGEST_SECONDS)
        if self._progress() != self._committed or self._shard.erased:
            due = now >= self._started + pause or self._live.feed_bytes > FEED_BYTES
            if due and not self._is_held():
                self.start()
        elif now >= self._looked + TOPIC_SECONDS:
            self._running = self._thread.submit(self._check_topic)

    def start(self) -> None:
        """Call only when the live rows show all that has been learned."""
        self.wait()
        self._started, self._committed = time.monotonic(), self._progress()
        receipts, self._receipts = self._receipts, []
        changes = saving.changed_rows(self._shard, self._meta, self._checkpoints)
        self._live.checkpoint_began()
        log = self._shard.core.examples
        examples, self._examples = log.latest(self._examples), log.count
        self._running = self._thread.submit(self._commit, receipts, changes, examples)

    def wait(self) -> None:
        running, self._running = self._running, None
        if running and running.result():
            self._live.checkpoint_stored()

    def close(self) -> None:
        self._thread.shutdown()

    def _commit(
        self,
        receipts: list[Any],
        changes: dict[int, tuple[Rows, Position]],
        examples: np.ndarray,
    ) -> bool:
        self._broker.confirm(receipts)
        self._check_topic()
        for partition, (rows, position) in changes.items():
            self._checkpoints[partition].save(rows, position)
        self._training.add_examples([example.tobytes() for example in examples], WINDOW)
        self._membership.commit({p: position.offset for p, (_, position) in changes.items()})
        self._took = time.monotonic() - self._started
        return True

    def _check_topic(self) -> bool:
        self._looked = time.monotonic()
        try:
            topic = self._broker.topic(self._meta.topic)
        except ConnectionError as error:
            log.warning("waiting for %s", error)
            return False
        if not topic or {topic.id} != {each.topic_id for each in self._shard.positions.values()}:
            raise Fenced(f"the topic {self._meta.topic} was deleted")
        return False

    def _progress(self) -> object:
        users, items = self._shard.progress()
        return users, ITEM_SHARD in self._checkpoints and (items, self._shard.exchange.offset)

    def _is_held(self) -> bool:
        return any(checkpoint.is_held() for checkpoint in self._checkpoints.values())
