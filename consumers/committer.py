"""The checkpoint, in order. The changed rows are copied between events; a thread does the rest.

1. Kafka confirms the dead letters, forwarded records and steps that were sent so far.
2. Each partition's rows are staged, committed with its position, and folded in.
3. The examples go to the trainer, and the offsets to the consumer group.
4. The live rows that the checkpoint has replaced are deleted.

A crash before a partition's commit leaves its previous checkpoint, and its events are read again.
What step 1 sent is then sent twice, and whoever receives it knows it by its offset.
"""

import logging
import math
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

from .copier import Copier
from .live import LiveRows
from .membership import Membership
from .shard import Shard

BUSY_SECONDS = 2.0  # between checkpoints while events keep coming, at least
LONGEST_SECONDS = 30.0
TIME_SHARE = 0.05  # that checkpoints may take while events keep coming
QUIET_SECONDS = 0.1  # without a record, after which a checkpoint is due at once
COPYING_SECONDS = 0.003  # between two reads of the log
REST_SECONDS = 0.004  # after each piece while events keep coming, so that Redis serves them first
RESTING_SECONDS = 10.0  # after which a checkpoint no longer rests
POLL_SECONDS = 0.02  # between looks at a checkpoint that is due or under way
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
        self._running: Future | None = None  # whose result is true if it has committed
        self._copier = Copier(shard, meta)
        self._receipts: list[Any] = []
        self._examples = 0  # that the trainer has been sent
        self._committed: object = None
        self._started = self._looked = time.monotonic()
        self._took, self._may_rest = 0.0, False

    def send(self, outbox: list[tuple]) -> None:
        """Start sending records that the next checkpoint depends on, and empty the outbox."""
        if outbox:
            self._receipts += self._broker.send(outbox)
            outbox.clear()

    @property
    def is_busy(self) -> bool:
        return bool(self._running and not self._running.done())

    def tend(self, quiet: float, behind: bool) -> float:
        """Work on a checkpoint if one is due, and raise what went wrong with the last.

        Returns the seconds until there is more to do.
        """
        if self.is_busy:
            self._may_rest = quiet < 0 and not behind
            return POLL_SECONDS
        self.wait()
        if self._progress() == self._committed and not self._shard.erased:
            if time.monotonic() >= self._looked + TOPIC_SECONDS:
                self._running = self._thread.submit(self._check_topic)
            return math.inf
        if self._is_due(quiet, behind) and not self._is_held():
            if not (behind or self._copier.copy_for(COPYING_SECONDS)):
                return 0
            self.start()
        return POLL_SECONDS

    def start(self) -> None:
        """Call only when the live rows show all that has been learned."""
        self.wait()
        self._started, self._committed = time.monotonic(), self._progress()
        receipts, self._receipts = self._receipts, []
        changes = self._copier.finish(self._checkpoints)
        self._copier = Copier(self._shard, self._meta)
        self._live.checkpoint_began()
        log = self._shard.core.examples
        examples, self._examples = log.latest(self._examples), log.count
        self._running = self._thread.submit(self._commit, receipts, changes, examples)

    def wait(self) -> None:
        running, self._running, self._may_rest = self._running, None, False
        if running and running.result():
            self._live.checkpoint_stored()

    def close(self) -> None:
        self._may_rest = False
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
            self._checkpoints[partition].save(rows, position, self._rest)
        self._training.add_examples([example.tobytes() for example in examples], WINDOW)
        self._membership.commit({p: position.offset for p, (_, position) in changes.items()})
        self._took = time.monotonic() - self._started
        return True

    def _rest(self) -> None:
        if self._may_rest and time.monotonic() < self._started + RESTING_SECONDS:
            time.sleep(REST_SECONDS)

    def _check_topic(self) -> None:
        self._looked = time.monotonic()
        try:
            topic = self._broker.topic(self._meta.topic)
        except ConnectionError as error:
            log.warning("waiting for %s", error)
            return
        if not topic or {topic.id} != {each.topic_id for each in self._shard.positions.values()}:
            raise Fenced(f"the topic {self._meta.topic} was deleted")

    def _is_due(self, quiet: float, behind: bool) -> bool:
        if self._copier.has_begun or self._live.feed_bytes > FEED_BYTES:
            return True
        if quiet > min(self._took, QUIET_SECONDS) and not behind:
            return True
        pause = math.inf if behind else max(self._took / TIME_SHARE, BUSY_SECONDS)
        return time.monotonic() >= self._started + min(pause, LONGEST_SECONDS)

    def _progress(self) -> object:
        users, items = self._shard.progress()
        return users, ITEM_SHARD in self._checkpoints and (items, self._shard.exchange.offset)

    def _is_held(self) -> bool:
        return any(checkpoint.is_held() for checkpoint in self._checkpoints.values())
