"""Between the engine's tables and the rows of checkpoints. It knows no model."""

import copy
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from stream_rec.runtime.core import Core
from stream_rec.state.state import State
from stream_rec.state.tables import Packed
from stream_rec.storage import model_file
from stream_rec.storage.kafka.broker import KEEP_A_WEEK, Broker
from stream_rec.storage.kafka.producer import ITEM_SHARD, home
from stream_rec.storage.redis import checkpoints
from stream_rec.storage.redis.checkpoints import (
    DELETED,
    USER,
    Checkpoint,
    Head,
    Position,
    Rows,
    StoredUser,
)
from stream_rec.storage.redis.connection import Store
from stream_rec.storage.redis.meta import Meta

from .exchange import Exchange
from .shard import Shard

Page = dict[bytes, bytes]

REBUILD = "under an empty STREAM_REC_PREFIX, import a backup or let the learners rebuild"


class Restored(NamedTuple):
    shard: Shard
    heads: dict[int, Head]
    unlisted: list[int]  # rows of users whose lists are older than their checkpoint
    items_listed: bool  # the items' lists are not


def new_meta(broker: Broker, model: Core, shards: int, lineage: str = "") -> Meta:
    state, deployment, first_step = model.engine.state, broker.deployment, 0
    if shards > 1:
        broker.ensure_topic(deployment.steps_topic, keep=KEEP_A_WEEK)
        first_step = broker.held(deployment.steps_topic)[0].stop
    stamp = uuid.uuid4().hex[:12]
    users = [name for name, table in state.tables.items() if table.owner == "user"]
    layouts = model_file.layouts(state)
    return Meta(
        model.settings,
        deployment.topic,
        shards,
        layouts,
        users,
        lineage or stamp,
        stamp,
        first_step,
    )


def restore(
    store: Store, meta: Meta, own: Collection[int], exchange: Exchange, topic_id: str
) -> Restored:
    """Load these partitions' users and then all items, which are so never behind the users."""
    model = Core(meta.settings)
    state = model.engine.state
    if model_file.layouts(state) != meta.layouts:
        raise ValueError(f"the stored tables are not those of this release's models: {REBUILD}")
    heads, positions, unlisted = {}, {}, []
    for partition in [*sorted({*own} - {ITEM_SHARD}), ITEM_SHARD]:
        heads[partition], pages = Checkpoint(store, partition).read()
        positions[partition] = _position(heads[partition], meta, topic_id)
        for page in pages:
            _restore_items(state, page)
            if partition in own:
                unlisted += _restore_users(state, meta, page, heads[partition].listed)
    items = positions[ITEM_SHARD]
    items_listed = Checkpoint(store, ITEM_SHARD).has_listed_items(items.applied)
    shard = Shard(model, {p: positions[p] for p in own}, dict(items.applied), exchange)
    state.track_changes()
    if exchange.shared:
        _catch_up_items(store, meta, shard, items.next_step)
    else:
        state.users.reserve(items.user_rows)
    return Restored(shard, {p: heads[p] for p in own}, unlisted, items_listed)


def changed_rows(shard: Shard, meta: Meta) -> dict[int, tuple[Rows, Position]]:
    """For each partition, what has changed since the last call, and the position it reflects.

    The rows are copies, which another thread may read at leisure.
    """
    state, positions = shard.state, copy.deepcopy(shard.positions)
    users: dict[int, Page] = {partition: {} for partition in positions}
    for user in shard.erased:
        users[home(user, meta.shards)][checkpoints.user_field(user)] = DELETED
    shard.erased = []
    for row, tables in _changed_users(state, meta):
        if (user := state.users.values[row]) is not None:
            partition = home(user, meta.shards)
            stored = StoredUser(row, positions[partition].offset, tables)
            users[partition][checkpoints.user_field(user)] = checkpoints.encode_user(stored)
    rows: dict[int, Rows] = {partition: page.items() for partition, page in users.items()}
    if keeper := positions.get(ITEM_SHARD):
        rows[ITEM_SHARD] = chain(rows[ITEM_SHARD], *_changed_items(state))
        keeper.applied, keeper.next_step = dict(shard.applied), shard.exchange.offset
        keeper.user_rows = state.users.count
    return {partition: (rows[partition], position) for partition, position in positions.items()}


def _position(head: Head, meta: Meta, topic_id: str) -> Position:
    position = head.position or Position(meta.stamp, topic_id, 0, next_step=meta.first_step)
    if position.stamp != meta.stamp:
        raise ValueError(f"Redis holds a checkpoint that is left from another state: {REBUILD}")
    return position


def _catch_up_items(store: Store, meta: Meta, shard: Shard, next_step: int) -> None:
    """Steps that have expired are missed only if a checkpoint's users are ahead of the items."""
    held = shard.exchange.held()
    if not held.start <= next_step <= held.stop:
        for partition in range(meta.shards):
            position = Checkpoint(store, partition).head().position
            if position and position.offset > shard.applied.get(partition, 0):
                raise ValueError(f"{meta.topic}.steps no longer has offset {next_step}: {REBUILD}")
        next_step = held.start
    # Names first: a model may read the restored histories, whose items must all have their rows.
    for names_only in (True, False):
        shard.exchange.open(next_step)
        while shard.exchange.offset < held.stop:
            shard.listen(wait=True, names_only=names_only)


def _changed_users(state: State, meta: Meta) -> Iterable[tuple[int, Any]]:
    rows = np.unique(np.concatenate([state.take_changes(name) for name in meta.user_tables]))
    columns = [state.tables[name].dump(rows).split() for name in meta.user_tables]
    return zip(rows.tolist(), zip(*columns, strict=True), strict=True)


def _changed_items(state: State) -> Iterator[Rows]:
    """An empty row is stored as none at all, and is restored as it began: empty."""
    for name, table in state.tables.items():
        if table.owner != "user":
            rows = state.take_changes(name)
            fields = map(partial(checkpoints.row_field, name), rows.tolist())
            yield zip(fields, table.dump(rows).split(), strict=True)


def _restore_users(state: State, meta: Meta, page: Page, listed: int) -> list[int]:
    """A single shard keeps its row numbers; a learner with a share of the users makes its own."""
    found = {field: value for field, value in page.items() if field.startswith(USER)}
    users = list(map(checkpoints.decode_user, found.values()))
    if meta.shards == 1:
        rows = [user.row for user in users]
    else:
        rows = [state.users.add(field.removeprefix(USER).decode()) for field in found]
    columns = zip(*(user.tables for user in users), strict=True)
    for name, column in zip(meta.user_tables, columns, strict=False):
        state.restore(name, np.array(rows), Packed.join(column))
    return [row for row, user in zip(rows, users, strict=True) if user.offset > listed]


def _restore_items(state: State, page: Page) -> None:
    tables: defaultdict[bytes, dict[int, bytes]] = defaultdict(dict)
    for field, value in page.items():
        if not field.startswith(USER):
            name, _, row = field.rpartition(b":")
            tables[name][int(row)] = value
    for name, rows in tables.items():
        state.restore(name.decode(), np.array(list(rows)), Packed.join(list(rows.values())))
