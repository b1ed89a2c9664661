"""A user's history, read from the checkpoint."""

import json

import numpy as np

from stream_rec.events.checks import Id
from stream_rec.state.cells import CELL, ENTRY, read_history
from stream_rec.storage.kafka.producer import ITEM_SHARD, home
from stream_rec.storage.redis.checkpoints import (
    Checkpoint,
    decode_user,
    row_field,
    user_field,
)
from stream_rec.storage.redis.connection import Store, until
from stream_rec.storage.redis.meta import Meta
from stream_rec.verbs import Rated

PATIENCE = 15.0  # seconds to wait for the next checkpoint


def read(store: Store, meta: Meta, user: Id) -> list[Rated]:
    """Waits, while a learner runs, for the checkpoint to catch up with the lists."""
    shard, items = Checkpoint(store, home(user, meta.shards)), Checkpoint(store, ITEM_SHARD)
    marked = shard.head().marked

    def settled() -> bool:
        own, named = shard.head().position, items.head().position
        reached = min(own.offset, named.applied.get(shard.partition, 0)) if own and named else 0
        return reached >= marked or not shard.is_alive()

    until(settled, PATIENCE)
    (stored,) = shard.peek([user_field(user)])
    if stored is None:
        return []
    tables = dict(zip(meta.user_tables, decode_user(stored).tables, strict=True))
    cells, log = (
        np.frombuffer(tables["history.cells"], CELL),
        np.frombuffer(tables["history.log"], ENTRY),
    )
    met = read_history(cells, log, meta.settings.scale)
    ids = items.peek([row_field("ids.items", row) for row, *_ in met])
    if not all(ids):
        raise ConnectionError("the latest items are not in a checkpoint yet: is a learner running?")
    return [Rated(json.loads(id or ""), *cell[1:3]) for id, cell in zip(ids, met, strict=True)]
