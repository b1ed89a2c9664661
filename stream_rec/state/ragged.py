"""Tables whose rows start empty and grow, all in one pool of cells.

A row that outgrows its place moves to the end of the pool. Kernels cannot enlarge the pool, so
they stop when `has_room` says no, and go on after `Ragged.make_room`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stream_rec.kernels.jit import inlined, inner, kernel
from stream_rec.state.tables import Owner, Packed, Table, extended

SPAN = np.dtype([("start", "i8"), ("size", "i4"), ("capacity", "i4")])
LEAST_ROOM = 4096  # cells
RESERVE = 3  # times the pool: untouched memory is free, and a copy holds the cells twice


class Pool(NamedTuple):
    """A ragged table as kernels see it."""

    spans: np.ndarray
    cells: np.ndarray
    used: np.ndarray  # one number: where the free cells begin

    def row(self, row: int) -> np.ndarray:
        start, size, _ = self.spans[row].item()
        return self.cells[start : start + size]


class Ragged(Table):
    def __init__(self, owner: Owner, cell: np.dtype) -> None:
        super().__init__(owner, f"many {cell}")
        self._reserve = np.zeros(LEAST_ROOM, cell)  # the pool is the start of this
        self.pool = Pool(np.zeros(0, SPAN), self._reserve, np.zeros(1, np.int64))

    def __getitem__(self, row: int) -> np.ndarray:
        return self.pool.row(row)

    def copy_of(self, row: int, room: int) -> Pool:
        """A pool of this row alone, with room for so many more cells."""
        own = self[row]
        cells = extended(own, len(own) + room)
        return Pool(np.array([(0, len(own), len(cells))], SPAN), cells, np.array([len(cells)]))

    def grow(self, capacity: int) -> None:
        super().grow(capacity)
        self.pool = self.pool._replace(spans=extended(self.pool.spans, capacity))

    def feed(self, learn: Callable[..., int], steps: np.ndarray, *others: Any) -> None:
        """Run a kernel that returns how many steps it had room for, until it has had them all."""
        while (done := learn(self.pool, steps, *others)) < len(steps):
            self.make_room()
            steps = steps[done:]

    def make_room(self, wanted: int = 0) -> None:
        """Close the gaps that moved rows left, and enlarge the pool if that frees too little."""
        spans, cells, used = self.pool
        order = np.argsort(spans["start"])
        capacities = spans["capacity"][order].astype(np.int64)
        starts = np.cumsum(capacities) - capacities
        self._copy(cells, starts, cells, spans["start"][order], spans["size"][order])
        spans["start"][order] = starts
        used[0] = live = capacities.sum()
        room = max(wanted, live // 8, 2 * capacities.max(initial=0)) + LEAST_ROOM
        if len(cells) - live < room:
            if (length := live + 2 * room) > len(self._reserve):
                self._reserve = extended(cells[:live], RESERVE * length)
            self.pool = self.pool._replace(cells=self._reserve[:length])

    def dump(self, rows: np.ndarray) -> Packed:
        spans, cells = self.pool.spans[rows], self.pool.cells
        sizes = spans["size"].astype(np.int64)
        taken = np.empty(sizes.sum(), cells.dtype)
        self._copy(taken, np.cumsum(sizes) - sizes, cells, spans["start"], sizes)
        return Packed(sizes * cells.itemsize, taken.view(np.uint8))

    def restore(self, rows: np.ndarray, packed: Packed) -> None:
        sizes, odd_bytes = np.divmod(packed.lengths, self.pool.cells.itemsize)
        if odd_bytes.any():
            raise ValueError("a stored row does not hold a whole number of cells")
        count = int(sizes.sum())
        if not has_room(self.pool, count):
            self.make_room(count)
        spans, cells, used = self.pool
        cells[used[0] : used[0] + count].view(np.uint8)[:] = packed.data
        spans["start"][rows] = used[0] + np.cumsum(sizes) - sizes
        spans["size"][rows] = spans["capacity"][rows] = sizes
        used += count

    def overwrite(self, row: int, data: bytes) -> bool:
        spans, cells, _ = self.pool
        (start, _, capacity), size = spans[row].item(), len(data) // cells.itemsize
        if size <= capacity:
            cells[start : start + size].view(np.uint8).data[:] = data
            spans[row] = start, size, capacity
        return size <= capacity

    def clear(self, rows: np.ndarray) -> None:
        self.pool.spans[rows] = 0

    def _copy(
        self,
        target: np.ndarray,
        to: np.ndarray,
        source: np.ndarray,
        at: np.ndarray,
        sizes: np.ndarray,
    ) -> None:
        to, at, sizes = (cells.astype(np.int64) * source.itemsize for cells in (to, at, sizes))
        _copy_bytes(target.view(np.uint8), to, source.view(np.uint8), at, sizes)


@kernel
def _copy_bytes(
    target: np.ndarray, to: np.ndarray, source: np.ndarray, at: np.ndarray, sizes: np.ndarray
) -> None:
    for span in range(len(sizes)):
        written, read = target[to[span] :], source[at[span] :]
        for k in range(sizes[span]):
            written[k] = read[k]


@inlined
def cells_of(pool: Pool, row: int) -> np.ndarray:
    span = pool.spans[row]
    return pool.cells[span.start : span.start + span.size]


@kernel
def has_room(pool: Pool, cells: int) -> bool:
    return pool.used[0] + cells <= len(pool.cells)


@inner
def relocate(pool: Pool, row: int, capacity: int) -> None:
    """Give the row a new place. Its old cells stay readable until the kernel returns."""
    span = pool.spans[row]
    span.start, span.capacity = pool.used[0], capacity
    pool.used[0] += capacity


@inner
def lengthen(pool: Pool, row: int) -> bool:
    """Add a cell to the row for the caller to fill in. False if the pool has no room."""
    span = pool.spans[row]
    if span.size == span.capacity:
        capacity = span.size + span.size // 2 + 2
        if not has_room(pool, capacity):
            return False
        old_start = span.start
        relocate(pool, row, capacity)
        for k in range(span.size):
            pool.cells[span.start + k] = pool.cells[old_start + k]
    span.size += 1
    return True


@inner
def drop_first(pool: Pool, row: int, count: int) -> None:
    span = pool.spans[row]
    span.start += count
    span.size -= count
    span.capacity -= count


@inner
def open_place(cells: np.ndarray, time: float) -> int:
    """In a row in time order that has just been lengthened, free the place for this time."""
    at = len(cells) - 1
    while at and cells[at - 1].time > time:
        cells[at] = cells[at - 1]
        at -= 1
    return at
