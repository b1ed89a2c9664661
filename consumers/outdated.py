"""Reading a state's rows as plain bytes, whatever their format and layouts. Nothing is written."""

from collections import defaultdict
from contextlib import closing
from itertools import count

import msgspec
import numpy as np

from stream_rec.state.tables import Packed
from stream_rec.storage.kafka.broker import Broker
from stream_rec.storage.kafka.producer import ITEM_SHARD
from stream_rec.storage.redis import items, users
from stream_rec.storage.redis.checkpoints import Checkpoint, Head, Page, Position, scan
from stream_rec.storage.redis.connection import Store
from stream_rec.storage.redis.meta import Meta

from .exchange import Exchange
from .whole import Bookmark, checkpoints_of


class Outdated:
    def __init__(self, store: Store, meta: Meta) -> None:
        self._store, self._meta = store, meta
        self._checkpoints = list(checkpoints_of(store, meta).values())
        self._heads = self._read_heads()

    def has_learners(self) -> bool:
        return any(checkpoint.is_alive() for checkpoint in self._checkpoints)

    def has_changed(self) -> bool:
        return self._read_heads() != self._heads

    def is_listed(self) -> bool:
        """Whether the stored lists reflect the checkpoints."""
        return all(head.position.offset <= head.listed for head in self._heads if head.position)

    def bookmark(self) -> Bookmark:
        positions = {p: head.position or Position("", 0) for p, head in enumerate(self._heads)}
        copies = msgspec.convert(msgspec.to_builtins(positions), dict[int, Position])
        return Bookmark(self._meta.shards, self._meta.lineage, copies, copies[ITEM_SHARD].applied)

    def arrays(self, broker: Broker) -> dict[str, np.ndarray]:
        """The tables, as a model file holds them."""
        tables: defaultdict[str, dict[int, bytes]] = defaultdict(dict)
        numbers = count()
        for checkpoint, head in zip(self._checkpoints, self._heads, strict=True):
            rows = self._rows(checkpoint, head)
            tables.update(items.by_table(rows))
            stored = map(users.decode_stored, users.named(rows, users.STORED).values())
            for user, number in zip(stored, numbers, strict=False):
                for name, row in zip(self._meta.user_tables, user.tables, strict=True):
                    tables[name][number] = row
        if self.has_changed():
            raise ConnectionError("the state has changed while it was being read: try again")
        if self._meta.format == 1:
            self._add_announced_items(broker, tables["ids.items"])
        packed = {name: _packed(tables[name], form) for name, form in self._meta.layouts.items()}
        return {
            f"tables/{name}/{part}": array
            for name, table in packed.items()
            for part, array in table._asdict().items()
        }

    def _read_heads(self) -> list[Head]:
        return [checkpoint.head() for checkpoint in self._checkpoints]

    def _rows(self, checkpoint: Checkpoint, head: Head) -> Page:
        keys, rows = checkpoint.keys, Page()
        for key in [*{keys.users, keys.items}, *[keys.staged] * head.unfolded]:
            for page in scan(self._store, key):
                rows |= page
        return {field: value for field, value in rows.items() if value}

    def _add_announced_items(self, broker: Broker, ids: dict[int, bytes]) -> None:
        """Another partition's users may know items that the items' checkpoint does not."""
        keeper = self._heads[ITEM_SHARD].position
        known = {str(msgspec.json.decode(id)) for id in ids.values()}
        with closing(Exchange(broker, self._meta)) as exchange:
            for id in exchange.announced(keeper.next_step if keeper else self._meta.first_step):
                if str(id) not in known:
                    known.add(str(id))
                    ids[len(ids)] = msgspec.json.encode(id)


def _packed(rows: dict[int, bytes], layout: str) -> Packed:
    """A row that was never stored is blank."""
    if layout == "json":
        blank = b"null"
    else:
        blank = b"" if layout.startswith("many ") else bytes(len(next(iter(rows.values()), b"")))
    return Packed.join([rows.get(row, blank) for row in range(max(rows, default=-1) + 1)])
