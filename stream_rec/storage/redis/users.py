"""A user's rows in Redis: as of the last checkpoint, and what has changed since.

Both are fields of their partition's hash, so a replica gets them in one atomic read.
"""

from collections.abc import Iterator

import msgspec

from stream_rec.events.checks import Id
from stream_rec.storage.redis.checkpoints import Page, scan
from stream_rec.storage.redis.connection import Store
from stream_rec.storage.redis.meta import Meta

STORED, LIVE = b"user:", b"live:"  # a field is one of these and the user's id


class StoredUser(msgspec.Struct, array_like=True, gc=False):
    row: int
    offset: int  # of the checkpoint that last changed them
    tables: list[bytes]  # in the order of `Meta.user_tables`
    item_rows: int = 0  # how many there were: a replica may not have heard of them all yet


class LiveUser(msgspec.Struct, array_like=True, gc=False):
    """A long history is not written again: its tables are None, and `events` lead from the stored
    ones to the present. An erased user has no tables."""

    tables: list[bytes | None]
    item_rows: int = 0
    events: bytes = b""


encode = msgspec.msgpack.Encoder().encode
decode_stored = msgspec.msgpack.Decoder(StoredUser).decode
decode_live = msgspec.msgpack.Decoder(LiveUser).decode


def field(kind: bytes, user: Id) -> bytes:
    return kind + str(user).encode()


def named(page: Page, kind: bytes) -> dict[str, bytes]:
    """A page's values of one kind, by user."""
    return {f.removeprefix(kind).decode(): value for f, value in page.items() if f.startswith(kind)}


def present(stored: bytes | None, live: bytes | None) -> LiveUser:
    """The user with every table filled in; with none, if they are unknown."""
    if live is None:
        if stored is None:
            return LiveUser([])
        user = decode_stored(stored)
        return LiveUser([*user.tables], user.item_rows)
    now = decode_live(live)
    if None in now.tables and stored is not None:
        pairs = zip(now.tables, decode_stored(stored).tables, strict=True)
        now.tables = [old if new is None else new for new, old in pairs]
    return now


def everyone(store: Store, meta: Meta) -> Iterator[str]:
    """Each user once. Only the ids of one partition are held at a time."""
    for partition in range(meta.shards):
        stored: set[str] = set()
        live: dict[str, bool] = {}
        for page in scan(store, store.keys.shard(meta, partition).users):
            stored.update(named(page, STORED))
            live |= {id: bool(decode_live(row).tables) for id, row in named(page, LIVE).items()}
        yield from sorted(id for id in stored | live.keys() if live.get(id, True))
