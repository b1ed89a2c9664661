"""One partition's checkpoint: rows and the Kafka offset that they reflect, committed together.

Redis has no rollback, and a large transaction stalls its readers. So changed rows are staged in
pieces, one small write commits them with the position, and then they are folded into the rest.
Before that write the staged rows do not count; after it, anyone can finish the folding.
"""

from collections.abc import Iterable, Iterator, Mapping
from importlib.resources import files
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from stream_rec.events.checks import Id
from stream_rec.storage.kafka.producer import ITEM_SHARD
from stream_rec.storage.redis.connection import Command, Store

PIECE_ROWS = 250
PIECE_BYTES = 192 * 1024  # a millisecond or two of the server, for which its readers wait
SAMPLED_PAGES = 200  # at most: among the items' rows, users may be few and far between
HOLD_MS = 5_000
ALIVE_MS = 6_000
DELETED = b""
USER = b"user:"  # a user's rows are one field, named by their id; any other is `table:row`

Rows = Iterable[tuple[bytes, bytes]]  # fields, each once, and their values

_SCRIPT = files(__package__).joinpath("checkpoint.lua").read_text()


class Fenced(ConnectionError):
    """The partition in Redis is not as this process left it."""


class Position(msgspec.Struct):
    """How far a partition's rows have come."""

    stamp: str  # of the state that it belongs to
    topic_id: str
    offset: int
    events: int = 0
    refused: int = 0
    user_rows: int = 0
    sent: dict[int, int] = {}  # by home partition: our offset past the last record sent there
    received: dict[int, int] = {}  # the same, by source partition, for records sent here
    ahead: dict[int, float] = {}  # what the partition's `Clock` remembers
    # The item shard's rows also hold the items' tables, which reflect this much:
    applied: dict[int, int] = {}  # of each partition
    next_step: int = 0  # of the steps topic


class Head(NamedTuple):
    """These names are those of the fields in Redis."""

    version: int
    position: Position | None
    marked: int  # events before this offset are in the seen sets,
    listed: int  # before this one, in the lists,
    settled: int  # and before this one, durably so
    nodes: int  # on these nodes of a cluster


class StoredUser(msgspec.Struct, array_like=True, gc=False):
    row: int
    offset: int  # of the checkpoint that last changed them
    tables: list[bytes]


encode_user = msgspec.msgpack.Encoder().encode
decode_user = msgspec.msgpack.Decoder(StoredUser).decode


def user_field(user: Id) -> bytes:
    return USER + str(user).encode()


def row_field(table: str, row: int) -> bytes:
    return f"{table}:{row}".encode()


class Checkpoint:
    """Anyone may read; `claim` makes this the only object that can write."""

    def __init__(self, store: Store, partition: int) -> None:
        self.partition, self._store, self._keys = partition, store, store.keys.shard(partition)
        self._owner, self._version, self._round = "", 0, 0

    def head(self) -> Head:
        version, position, *marks = self._store.call("HMGET", self._keys.head, *Head._fields)
        position = position and msgspec.msgpack.decode(position, type=Position)
        return Head(int(version or 0), position, *(int(mark or 0) for mark in marks))

    def peek(self, fields: list[bytes]) -> list[bytes | None]:
        pieces = (fields[at : at + PIECE_ROWS] for at in range(0, len(fields), PIECE_ROWS))
        found = self._store.batch(self._step("peek", *piece) for piece in pieces)
        return [value or None for value in chain.from_iterable(found)]

    def read(self) -> tuple[Head, Iterator[dict[bytes, bytes]]]:
        """The head, and its rows in pages. The owner is asked to hold back its next commit."""
        self._store.call(*self._hold())
        head = self.head()
        self.fold()
        return head, self._pages(head.version)

    def sample_users(self) -> Iterator[StoredUser]:
        """Some or all. Unlike `read`, this holds up no commit, and may straddle one."""
        cursor, only = 0, ("MATCH", USER + b"*", "COUNT", PIECE_ROWS)
        for _ in range(SAMPLED_PAGES):
            cursor, page = self._store.call("HSCAN", self._keys.rows, cursor, *only)
            yield from map(decode_user, page.values())
            if not cursor:
                return

    def is_held(self) -> bool:
        return bool(self._store.call("EXISTS", self._keys.hold))

    def has_listed_items(self, offsets: Mapping[int, int]) -> bool:
        found = self._store.call("HGETALL", self._keys.head)
        return all(int(found.get(items_field(p).encode(), 0)) >= at for p, at in offsets.items())

    def is_alive(self) -> bool:
        return bool(self._store.call("EXISTS", self._keys.alive))

    def claim(self, owner: str) -> None:
        self._store.call(*self._step("claim", owner))
        self._owner, self._version, self._round = owner, self.head().version, 0

    def clear(self) -> None:
        self._store.call("UNLINK", *self._keys)

    def save(self, rows: Rows, position: Position) -> None:
        count = 0
        for piece in _pieces(rows):
            self._fenced("stage", self._version, *piece)
            count += len(piece) // 2
        self._fenced("commit", self._version, count, msgspec.msgpack.encode(position))
        self._version += 1
        self.fold()

    def fold(self) -> None:
        while self._store.call(*self._step("fold", PIECE_ROWS, PIECE_BYTES)):
            pass

    def report(self, offsets: Mapping[str, int], leaving: bool = False) -> None:
        """Say that the owner lives, and how far the readers' keys have come."""
        self._fenced("report", self._round, 1 if leaving else ALIVE_MS, *chain(*offsets.items()))
        self._round += 1

    def ask_redo(self, names: list[bytes]) -> None:
        """Have the owner publish these again: a learner that it replaced may have written them."""
        self._store.call("SADD", self._keys.redo, *names)

    def take_redo(self) -> list[bytes]:
        return self._store.call("SPOP", self._keys.redo, 10_000)

    def _pages(self, version: int) -> Iterator[dict[bytes, bytes]]:
        cursor = None
        while cursor != 0:
            scan = ("HSCAN", self._keys.rows, cursor or 0, "COUNT", 2 * PIECE_ROWS)
            _, (cursor, page), now = self._store.batch(
                [self._hold(), scan, ("HGET", self._keys.head, "version")]
            )
            if int(now or 0) != version:
                raise Fenced(f"partition {self.partition} changed while it was being read")
            yield page
        self._store.call("DEL", self._keys.hold)

    def _hold(self) -> Command:
        # Unlike SET, a script that begins by deleting is allowed in a Redis that is full.
        script = "redis.call('DEL', KEYS[1]) redis.call('SET', KEYS[1], 1, 'PX', ARGV[1])"
        return "EVAL", script, 1, self._keys.hold, HOLD_MS

    def _fenced(self, step: str, *arguments: Any) -> None:
        if not self._store.call(*self._step(step, self._owner, *arguments)):
            raise Fenced(
                f"another learner has taken partition {self.partition}, or Redis has lost writes"
            )

    def _step(self, *arguments: Any) -> Command:
        return "EVAL", _SCRIPT, 4, *self._keys[:4], *arguments


def published(store: Store, offsets: Mapping[int, int]) -> bool:
    """Whether the users' and the items' lists reflect every event before these offsets."""
    heads = {partition: store.keys.shard(partition).head for partition in (*offsets, ITEM_SHARD)}
    users = [("HGET", heads[partition], "listed") for partition in offsets]
    items = [("HGET", heads[ITEM_SHARD], items_field(partition)) for partition in offsets]
    reached = zip(store.batch(users + items), 2 * [*offsets.values()], strict=True)
    return all(int(found or 0) >= wanted for found, wanted in reached)


def items_field(partition: int) -> str:
    return f"items:{partition}"


def _pieces(rows: Rows) -> Iterator[list[bytes]]:
    piece: list[bytes] = []
    size = 0
    for field, value in rows:
        piece += field, value
        size += len(value)
        if size >= PIECE_BYTES or len(piece) == 2 * PIECE_ROWS:
            yield piece
            piece, size = [], 0
    if piece:
        yield piece
