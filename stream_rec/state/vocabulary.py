"""Between users' and items' ids and their row numbers."""

import hashlib
import heapq
from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np

from stream_rec.events.checks import Id
from stream_rec.state.tables import Objects, Owner, Packed, Table

UNKNOWN = -1
DEAD = ""  # in place of the id of a row that has lost it, and is not free yet


def pseudonym(user: Id) -> int:
    """A positive 63-bit hash, which stands for a user wherever their id must not."""
    return int.from_bytes(hashlib.blake2b(str(user).encode(), digest_size=8).digest()) >> 1 or 1


class Vocabulary(Objects):
    """The ids of one owner, as first given. It keeps that owner's tables long enough."""

    def __init__(self, owner: Owner) -> None:
        super().__init__(owner, Id)
        self.rows: dict[str, int] = {}  # by text: 7 and "7" are one id
        self.count = 0  # rows in use, and erased ones below them
        self.tables: list[Table] = [self]
        #: A list, where someone has to delete what is stored under the ids that are erased.
        self.erased_ids: list[Id] | None = None
        self.on_add: Callable[[Id, int], None] | None = None  # is given each new id and its row
        self._erased: list[int] | None = []  # a heap; None until it is needed after a restore

    def find(self, id: Id) -> int:
        return self.rows.get(str(id), UNKNOWN)

    def add(self, id: Id) -> int:
        """The id's row. A new id takes the lowest row that is free."""
        row = self.rows.get(str(id))
        if row is None:
            if self._erased is None:
                self._erased = [at for at in range(self.count) if self.values[at] is None]
            row = heapq.heappop(self._erased) if self._erased else self.count
            self.reserve(row + 1)
            self.put(row, id)
            self.mark(row)
            if self.on_add:
                self.on_add(id, row)
        return row

    def add_each(self, ids: list[Id]) -> list[int]:
        rows: list[Any] = list(map(self.rows.get, map(str, ids)))
        if None in rows:
            return [self.add(id) if row is None else row for id, row in zip(ids, rows, strict=True)]
        return rows

    def latest(self, count: int) -> list[Id]:
        """The ids that were added last, in that order."""
        return [self.values[row] for row in islice(reversed(self.rows.values()), count)][::-1]

    def add_all(self, ids: list[Id], codes: np.ndarray) -> np.ndarray:
        """Each id's row. New ones are added in the order in which `codes` first points at them."""
        first_at = np.empty(len(ids), np.uint32)
        first_at[codes[::-1]] = np.arange(len(codes), dtype=np.uint32)[::-1]
        rows, order = np.empty(len(ids), np.int32), first_at.argsort()
        rows[order] = [self.add(ids[code]) for code in order.tolist()]
        return rows

    def reserve(self, count: int) -> None:
        """Make rows up to `count` exist in every table, with a spare one after them."""
        self.count = max(self.count, count)
        self.make_room(count)

    def make_room(self, count: int) -> None:
        """The same, but the rows do not count as used."""
        if count >= len(self.values):
            for table in self.tables:
                table.grow(count + count // 2 + 64)

    def erase(self, rows: np.ndarray) -> None:
        if self.erased_ids is not None:
            self.erased_ids += map(self.values.__getitem__, rows.tolist())
        for table in self.tables:
            table.clear(rows)
            table.mark(rows)
        if self._erased is not None:
            for row in rows.tolist():
                heapq.heappush(self._erased, row)

    def restore(self, rows: np.ndarray, packed: Packed) -> None:
        super().restore(rows, packed)
        self._erased = None

    def put(self, row: int, value: Id | None) -> None:
        old = self.values[row]
        if old is not None and self.find(old) == row:
            del self.rows[str(old)]
        if value is not None and value != DEAD:
            self.rows[str(value)] = row
        self.values[row] = value
