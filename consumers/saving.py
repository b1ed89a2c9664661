"""Beginning a state, and restoring the engine's tables from its checkpoints. It knows no model."""

import copy
import uuid
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from stream_rec.runtime import rebuild
from stream_rec.runtime.core import Core
from stream_rec.state.state import State
from stream_rec.state.tables import Packed
from stream_rec.storage.kafka.broker import KEEP_A_WEEK, Broker
from stream_rec.storage.kafka.producer import ITEM_SHARD
from stream_rec.storage.redis import items, users
from stream_rec.storage.redis.checkpoints import Checkpoint, Head, Page, Position
from stream_rec.storage.redis.connection import Store
from stream_rec.storage.redis.meta import Meta
from stream_rec.storage.redis.users import LIVE, STORED

from .exchange import Exchange
from .shard import Shard

REBUILD = "under an empty STREAM_REC_PREFIX, import a backup or let the learners rebuild"


class Restored(NamedTuple):
    shard: Shard
    heads: dict[int, Head]
    unlisted: list[int]  # rows of users whose stored lists are older than their checkpoint
    items_listed: bool  # the items' lists are not


def new_meta(broker: Broker, core: Core, shards: int, lineage: str = "") -> Meta:
    state, deployment, first_step = core.state, broker.deployment, 0
    if shards > 1:
        broker.ensure_topic(deployment.steps_topic, keep=KEEP_A_WEEK)
        first_step = broker.held(deployment.steps_topic)[0].stop
    stamp = uuid.uuid4().hex[:12]
    user_tables = [name for name, table in state.tables.items() if table.owner == "user"]
    header = rebuild.header_of(core)
    return Meta(
        core.settings,
        deployment.topic,
        shards,
        header["tables"],
        user_tables,
        lineage or stamp,
        stamp,
        first_step,
        features=header["features"],
        examples=header["examples"],
    )


def restore(
    store: Store, meta: Meta, own: Collection[int], exchange: Exchange, topic_id: str
) -> Restored:
    """Load these partitions' users and then all items, which are so never behind the users."""
    core = Core(meta.settings, fits_inline=False)
    state, keeper = core.state, Checkpoint(store, meta, ITEM_SHARD)
    heads, unlisted = {}, []
    ahead: list[str] = []
    for partition in sorted(own, key=lambda partition: partition == ITEM_SHARD):
        heads[partition], pages = Checkpoint(store, meta, partition).read()
        for page in pages:
            items.restore_page(state, page)
            unlisted += _restore_users(state, meta, page, heads[partition].listed)
            ahead += users.named(page, LIVE)
    start = Position(topic_id, 0, next_step=meta.first_step)
    positions = {p: head.position or copy.deepcopy(start) for p, head in heads.items()}
    of_items = positions.get(ITEM_SHARD) or items.restore(store, keeper, state).position or start
    items_listed = keeper.has_listed_items(of_items.applied)
    shard = Shard(core, positions, dict(of_items.applied), exchange)
    shard.remover = of_items.remover
    shard.changes.users = dict.fromkeys(ahead)  # the last owner's live rows are written again
    state.track_changes()
    core.engine.turnover.catch_up(np.arange(state.users.count))
    if exchange.shared:
        _catch_up_items(store, meta, shard, of_items.next_step)
    else:
        state.users.reserve(of_items.user_rows)
    return Restored(shard, heads, unlisted, items_listed)


def _catch_up_items(store: Store, meta: Meta, shard: Shard, next_step: int) -> None:
    """Steps that have expired are missed only if a checkpoint's users are ahead of the items."""
    held = shard.exchange.held()
    if not held.start <= next_step <= held.stop:
        for partition in range(meta.shards):
            position = Checkpoint(store, meta, partition).head().position
            if position and position.offset > shard.applied.get(partition, 0):
                raise ValueError(f"{meta.topic}.steps no longer has offset {next_step}: {REBUILD}")
        next_step = held.start
    shard.exchange.open(next_step)
    while shard.exchange.offset < held.stop:
        shard.listen(wait=True)


def _restore_users(state: State, meta: Meta, page: Page, listed: int) -> list[int]:
    """A single shard keeps its row numbers; a learner with a share of the users makes its own."""
    found = users.named(page, STORED)
    stored = list(map(users.decode_stored, found.values()))
    rows = [user.row for user in stored] if meta.shards == 1 else list(map(state.users.add, found))
    columns = zip(*(user.tables for user in stored), strict=True)
    for name, column in zip(meta.user_tables, columns, strict=False):
        state.restore(name, np.array(rows), Packed.join(column))
    return [row for row, user in zip(rows, stored, strict=True) if user.offset > listed]
