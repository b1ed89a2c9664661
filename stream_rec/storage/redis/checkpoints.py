"""One partition's checkpoint: rows and the Kafka offset that they reflect, committed together.

Redis has no rollback, and a large transaction stalls its readers. So changed rows are staged in
pieces, one small write commits them with the position, and then they are folded into the rest.
Before that write the staged rows do not count; after it, anyone can finish the folding.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from importlib.resources import files
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from stream_rec.storage.kafka.producer import ITEM_SHARD
from stream_rec.storage.redis.connection import Command, Store
from stream_rec.storage.redis.meta import Meta

PIECE_ROWS = 250
PIECE_BYTES = 192 * 1024  # a millisecond or two of the server, for which its readers wait
HOLD_MS = 5_000
ALIVE_MS = 6_000
DELETED = b""

Rows = Iterable[tuple[bytes, bytes]]  # fields, each once, and their values
Page = dict[bytes, bytes]
Rest = Callable[[], None]  # is called after each piece
Step = Sequence[Any]  # of checkpoint.lua: its name, and its arguments after the fence's

_SCRIPT = files(__package__).joinpath("checkpoint.lua").read_bytes()


class Fenced(ConnectionError):
    """The partition in Redis is not as this process left it."""


class Position(msgspec.Struct):
    """How far a partition's rows have come."""

    topic_id: str
    offset: int
    events: int = 0
    refused: int = 0
    user_rows: int = 0
    sent: dict[int, int] = {}  # by home partition: our offset past the last record sent there
    received: dict[int, int] = {}  # the same, by source partition, for records sent here
    ahead: dict[int, float] = {}  # what the partition's `Clock` remembers
    redated: dict[str, float] = {}  # likewise
    # The item shard also holds the items' tables, which reflect this much:
    applied: dict[int, int] = {}  # of each partition
    next_step: int = 0  # of the steps topic
    remover: str = ""  # the owner whose removals count at that place
    unlisted_kinds: list[str] = []  # for the status
    feed: bytes = b""  # of the feed, as a cursor


class Head(NamedTuple):
    """These names are those of the fields in Redis."""

    version: int
    position: Position | None
    unfolded: int  # 1 while some of this version's rows are still staged
    marked: int  # events before this offset are in the users' rows,
    listed: int  # before this one, in the stored lists,
    settled: int  # and before this one, durably so
    nodes: int  # on these nodes of a cluster


class Checkpoint:
    """Anyone may read; `claim` makes this the only object that can write."""

    def __init__(self, store: Store, meta: Meta, partition: int) -> None:
        self.partition, self.keys = partition, store.keys.shard(meta, partition)
        self._store, self.owner, self.version, self._round = store, "", 0, 0

    def head(self) -> Head:
        version, position, *marks = self._store.call("HMGET", self.keys.head, *Head._fields)
        position = position and msgspec.msgpack.decode(position, type=Position)
        return Head(int(version or 0), position, *(int(mark or 0) for mark in marks))

    def read(self) -> tuple[Head, Iterator[Page]]:
        """The head, and all its rows in pages. The owner is asked to hold back its next commit."""
        self._store.call(*self._hold())
        head = self.head()
        self.fold()
        return head, self._pages(head.version)

    def is_held(self) -> bool:
        return bool(self._store.call("EXISTS", self.keys.hold))

    def is_alive(self) -> bool:
        return bool(self._store.call("EXISTS", self.keys.alive))

    def has_listed_items(self, offsets: Mapping[int, int]) -> bool:
        found = self._store.call("HGETALL", self.keys.head)
        listed = {p: int(found.get(items_field("listed", p).encode(), 0)) for p in offsets}
        return all(listed[partition] >= offset for partition, offset in offsets.items())

    def claim(self, owner: str) -> None:
        self._store.call(*self._step("claim", owner))
        self.owner, self.version, self._round = owner, self.head().version, 0

    def save(self, rows: Rows, position: Position, rest: Rest = lambda: None) -> None:
        count = 0
        for piece in pieces(rows):
            self._fenced("stage", *piece)
            count += len(piece) // 2
            rest()
        self._fenced("commit", count, msgspec.msgpack.encode(position))
        self.version += 1
        self.fold(rest)

    def fold(self, rest: Rest = lambda: None) -> None:
        while self._store.call(*self._step("fold", PIECE_ROWS, PIECE_BYTES)):
            rest()

    def publish(self, steps: Iterable[Step], marks: Mapping[str, int], alive: bool = True) -> None:
        """In one round trip: take the steps, set fields of the head, and give a sign of life."""
        report = "report", ALIVE_MS if alive else 1, *chain(*marks.items())
        commands = [
            self._step(name, self.owner, round, *arguments)
            for round, (name, *arguments) in enumerate([*steps, report], self._round)
        ]
        self._expect(all(self._store.batch(commands)))
        self._round += len(commands)

    def report(self, marks: Mapping[str, int], leaving: bool = False) -> None:
        self.publish((), marks, alive=not leaving)

    def ask_redo(self, names: list[bytes]) -> None:
        """Have the owner publish these again: a learner that it replaced may have written them."""
        self._store.call("SADD", self.keys.redo, *names)

    def take_redo(self) -> list[bytes]:
        return self._store.call("SPOP", self.keys.redo, 10_000)

    def _pages(self, version: int) -> Iterator[Page]:
        for page in chain(scan(self._store, self.keys.users), scan(self._store, self.keys.items)):
            _, now = self._store.batch([self._hold(), ("HGET", self.keys.head, "version")])
            if int(now or 0) != version:
                raise Fenced(f"partition {self.partition} changed while it was being read")
            yield page
        self._store.call("DEL", self.keys.hold)

    def _hold(self) -> Command:
        # Unlike SET, a script that begins by deleting is allowed in a Redis that is full.
        script = "redis.call('DEL', KEYS[1]) redis.call('SET', KEYS[1], 1, 'PX', ARGV[1])"
        return "EVAL", script, 1, self.keys.hold, HOLD_MS

    def _fenced(self, step: str, *arguments: Any) -> None:
        self._expect(self._store.call(*self._step(step, self.owner, self.version, *arguments)))

    def _expect(self, accepted: bool) -> None:
        if not accepted:
            raise Fenced(
                f"another learner has taken partition {self.partition}, or Redis has lost writes"
            )

    def _step(self, *arguments: Any) -> Command:
        return "EVAL", _SCRIPT, 6, *self.keys[:6], *arguments


def reflected(store: Store, meta: Meta, offsets: Mapping[int, int], stored_lists: bool) -> bool:
    """Whether replicas can see every event before these offsets, or stored lists show them."""
    mark = "listed" if stored_lists and meta.settings.stored_lists else "marked"
    heads = {p: store.keys.shard(meta, p).head for p in (*offsets, ITEM_SHARD)}
    users = [("HGET", heads[partition], mark) for partition in offsets]
    items = [("HGET", heads[ITEM_SHARD], items_field(mark, partition)) for partition in offsets]
    reached = zip(store.batch(users + items), 2 * [*offsets.values()], strict=True)
    return all(int(found or 0) >= wanted for found, wanted in reached)


def items_field(mark: str, partition: int) -> str:
    """In the item shard's head: the same mark, for the item side of a partition's events."""
    return f"{mark}:{partition}"


def scan(store: Store, key: str) -> Iterator[Page]:
    cursor = None
    while cursor != 0:
        cursor, page = store.call("HSCAN", key, cursor or 0, "COUNT", 4 * PIECE_ROWS)
        yield page


def pieces(rows: Rows) -> Iterator[list[bytes]]:
    """Fields and values in turn, in lists that are small enough for one command."""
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
