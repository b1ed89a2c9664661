"""All partitions of a state as one model in memory: reading it, and writing it as a new state."""

import logging
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager

import msgspec
import numpy as np

from stream_rec.ranking.examples import WINDOW
from stream_rec.runtime.core import Core
from stream_rec.runtime.erasure import clock_after
from stream_rec.runtime.trained import Trained
from stream_rec.storage.kafka.broker import Broker, Offsets
from stream_rec.storage.redis import lists
from stream_rec.storage.redis import meta as metas
from stream_rec.storage.redis.checkpoints import Checkpoint, Fenced, Position
from stream_rec.storage.redis.connection import Store
from stream_rec.storage.redis.meta import Meta
from stream_rec.storage.redis.training import Training

from . import saving
from .copier import Copier
from .exchange import Exchange
from .live import LiveRows
from .publisher import Publisher
from .shard import Changes, Shard

ATTEMPTS = 10  # at reading a partition between two of its commits
# What format 1 wrote and later ones do not: whole keys, and the starts of keys.
RELEASED_KEYS = ("terms", "items-version", "examples", "blenders")
RELEASED_STARTS = ("shard:{", "profile:")
UNTIDY = "-"  # among the drafts, it keeps their key until all that is unused has gone

log = logging.getLogger(__name__)


class Bookmark(msgspec.Struct):
    """Where in Kafka a model stands."""

    shards: int
    lineage: str
    positions: dict[int, Position]
    applied: Offsets

    @property
    def is_settled(self) -> bool:
        """No event is half learned, or on its way to another partition."""
        positions = self.positions
        return all(
            (source >= self.shards or self.applied.get(source, 0) == position.offset)
            and all(positions[to].received.get(source) == at for to, at in position.sent.items())
            for source, position in positions.items()
        )


def checkpoints_of(store: Store, meta: Meta) -> dict[int, Checkpoint]:
    """The users' partitions, and those that the topic has gained since."""
    count = meta.shards
    while Checkpoint(store, meta, count).head().position:
        count += 1
    return {partition: Checkpoint(store, meta, partition) for partition in range(count)}


def read(store: Store, broker: Broker, meta: Meta) -> tuple[Core, Bookmark]:
    for _ in range(ATTEMPTS):
        with closing(Exchange(broker, meta)) as exchange:
            try:
                shard = saving.restore(store, meta, checkpoints_of(store, meta), exchange, "").shard
            except Fenced as error:
                log.info("reading again: %s", error)
                continue
        Trained(shard.core, Training(store, meta)).pick_up()
        shard.engine.fits_inline = True
        for position in shard.positions.values():
            shard.core.redated |= position.redated
        return shard.core, Bookmark(meta.shards, meta.lineage, shard.positions, shard.applied)
    raise ConnectionError("the state keeps changing while it is read: try again")


@contextmanager
def drafted(
    store: Store, broker: Broker, core: Core, bookmark: Bookmark, listed: bool = False
) -> Iterator[Meta]:
    """Write a state that counts once the caller stores its meta. Stored lists are written too,
    unless they are `listed` already."""
    meta = saving.new_meta(broker, core, bookmark.shards, bookmark.lineage)
    store.call("SADD", store.keys.drafts, meta.stamp, UNTIDY)
    try:
        _write(store, broker, meta, core, bookmark, listed)
        yield meta
    except Exception:
        _delete_states(store, meta.stamp)
        raise
    tidy(store, meta)


def tidy(store: Store, meta: Meta) -> None:
    """Delete the state that `meta` has replaced, and what an interrupted upgrade, rebuild or
    import has left. Erasure would not reach those."""
    prefix = store.keys.prefix
    store.delete(f"{prefix}:{name}" for name in RELEASED_KEYS)
    for start in RELEASED_STARTS:
        store.delete_all(f"{prefix}:{start}")
    if not meta.settings.stored_lists:
        lists.delete_all(store)
    _delete_states(store)


def _delete_states(store: Store, stamp: str = "") -> None:
    """One or all, but not the one that stands. Each first ceases to be a draft, so that it cannot
    come to stand meanwhile. The key of the drafts sorts last."""
    start = store.keys.states
    names = [stamp + rest for rest in store.suffixes(start + stamp)]
    store.call("SREM", store.keys.drafts, stamp, *{name.partition(":")[0] for name in names})
    meta = metas.read(store)
    store.delete(start + name for name in names if not (meta and name.startswith(meta.stamp)))


def _write(
    store: Store, broker: Broker, meta: Meta, core: Core, bookmark: Bookmark, listed: bool
) -> None:
    state, clock = core.state, clock_after(core.engine, core.redated)
    own = {partition: Checkpoint(store, meta, partition) for partition in bookmark.positions}
    for partition, checkpoint in own.items():
        checkpoint.claim(uuid.uuid4().hex)
        position = bookmark.positions[partition]
        position.feed, position.ahead = b"", position.ahead | clock.ahead
        position.redated = clock.redated or position.redated
    state.track_changes()
    for table in state.tables.values():
        table.mark(np.arange(state.count(table.owner)))
    with closing(Exchange(broker, meta)) as exchange:
        exchange.offset = meta.first_step
        shard = Shard(core, bookmark.positions, bookmark.applied, exchange)
        commit(shard, meta, own)
    training = Training(store, meta)
    training.add_examples([example.tobytes() for example in core.examples.latest()], WINDOW)
    Trained(core, training).publish()
    if meta.settings.stored_lists:
        _write_lists(Publisher(shard, store, own, meta.shards), core, listed)
    for checkpoint in own.values():
        checkpoint.report({}, leaving=True)


def commit(shard: Shard, meta: Meta, own: dict[int, Checkpoint]) -> None:
    """A checkpoint by someone who has claimed every partition, and learns nothing."""
    live = LiveRows(shard, meta, own)
    live.write(shard.take_changes())
    live.checkpoint_began()
    for partition, (rows, position) in Copier(shard, meta).finish(own).items():
        own[partition].save(rows, position)
    live.checkpoint_stored()


def _write_lists(publisher: Publisher, core: Core, listed: bool) -> None:
    if not listed:
        publisher.request(range(core.state.users.count), range(core.state.items.count))
    publisher.note(Changes())
    while publisher.has_pending:
        publisher.work(busy=False, may_spare=False)
