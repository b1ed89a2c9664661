"""What a node of a Redis Cluster may have lost when it restarted, or when a replica took over.

One server loses a checkpoint together with everything written after it, and the fence shows that.
On a cluster the readers' keys lie on other nodes than the checkpoint. So each partition notes the
nodes that it wrote to, and an offset whose writes they have had time to make durable. When the
nodes are no longer the same, all that the records since then name is published again.
"""

import logging
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress

from stream_rec.events import schema
from stream_rec.events.checks import Id
from stream_rec.storage.kafka.broker import Broker, Offsets
from stream_rec.storage.kafka.producer import home
from stream_rec.storage.redis.checkpoints import Checkpoint, Fenced, Head
from stream_rec.storage.redis.connection import Store
from stream_rec.storage.redis.meta import Meta

from .publisher import Publisher

SETTLING_SECONDS = 30.0  # an append-only file lags by two at most, and a replica seldom by more
LOOK_SECONDS = 2.0

log = logging.getLogger(__name__)


class Repairer:
    def __init__(
        self, store: Store, checkpoints: dict[int, Checkpoint], publisher: Publisher
    ) -> None:
        self._store, self._checkpoints, self._publisher = store, checkpoints, publisher
        self._nodes = store.nodes()
        self._settling: deque[tuple[float, Offsets]] = deque()
        self._look_at = 0.0

    def begin(self, broker: Broker, meta: Meta, heads: dict[int, Head], starts: Offsets) -> None:
        """Records from `starts` on are learned again, and so need no repair."""
        for partition, head in heads.items() if self._nodes else ():
            if not head.nodes:
                self._settle({partition: head.listed})
            elif head.nodes != self._nodes:
                log.warning("publishing partition %d again from offset %d", partition, head.settled)
                dirty = range(head.settled, starts[partition])
                records = (record.value for record in broker.records(partition, dirty))
                self._publisher.redo(*_named(records, partition, meta))

    def tend(self) -> None:
        now = time.monotonic()
        if not self._nodes or now < self._look_at:
            return
        self._look_at = now + LOOK_SECONDS
        if self._store.nodes() != self._nodes:
            raise Fenced("a node of the Redis Cluster has restarted or been replaced")
        if self._publisher.has_caught_up:  # until then, what `begin` asked for is still pending
            listed = {p: checkpoint.head().listed for p, checkpoint in self._checkpoints.items()}
            self._settling.append((now + SETTLING_SECONDS, listed))
        while self._settling and self._settling[0][0] <= now:
            self._settle(self._settling.popleft()[1])

    def _settle(self, offsets: Offsets) -> None:
        for partition, offset in offsets.items():
            self._checkpoints[partition].report({"nodes": self._nodes, "settled": offset})


def _named(records: Iterable[bytes], partition: int, meta: Meta) -> tuple[set[Id], set[Id]]:
    """The users who acted and the items that were described, if they are this partition's."""
    users: set[Id] = set()
    items: set[Id] = set()
    for record in records:
        with suppress(ValueError):
            event = schema.checked(schema.decode(record), meta.settings.scale)
            if home(event.user, meta.shards) == partition:
                found, id = (items, event.item) if event.user is None else (users, event.user)
                found.add(id)
    return users, items
