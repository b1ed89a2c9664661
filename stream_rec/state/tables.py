"""Tables: a row for each user, item or sequence of the window, or a single row for the stream.

Growth, dirty rows, the model file, checkpoints and erasure are written against `Table` alone.
"""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from stream_rec.kernels.jit import chance, kernel

Owner = Literal["user", "item", "sequence", "erasure", "tombstone", "stream"]


class Packed(NamedTuple):
    """Several rows as bytes, end to end."""

    lengths: np.ndarray
    data: np.ndarray

    @classmethod
    def join(cls, rows: Sequence[bytes]) -> "Packed":
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        return cls(lengths, np.frombuffer(bytearray().join(rows), np.uint8))

    @classmethod
    def stored(cls, arrays: Mapping[str, np.ndarray], table: str) -> "Packed":
        """A table's rows among the arrays of a model file."""
        return cls(arrays[f"tables/{table}/lengths"], arrays[f"tables/{table}/data"])

    def split(self) -> Iterator[bytes]:
        data, ends = self.data.data, np.cumsum(self.lengths).tolist()
        return (bytes(data[start:end]) for start, end in pairwise([0, *ends]))


class Table(ABC):
    def __init__(self, owner: Owner, layout: str) -> None:
        self.owner = owner
        self.layout = layout  # stored rows fit only a table with the same layout
        self.dirty = np.zeros(0, bool)
        self.tracking = False
        self.fitted = False  # by a batch job, whose result is passed on whole
        self.epoch = 0  # how often the changes have been taken

    def grow(self, capacity: int) -> None:
        self.dirty = extended(self.dirty, capacity)

    def mark(self, rows: Any) -> None:
        """Note that these rows have changed. -1, for no row, lands on a spare one."""
        if self.tracking:
            self.dirty[rows] = True

    @abstractmethod
    def dump(self, rows: np.ndarray) -> Packed: ...

    @abstractmethod
    def restore(self, rows: np.ndarray, packed: Packed) -> None: ...

    def overwrite(self, row: int, data: bytes) -> bool:
        """A quick `restore` of one row that moves no other. False if that cannot be done."""
        return False

    @abstractmethod
    def clear(self, rows: np.ndarray) -> None:
        """Make the rows as they were before anything was learned."""


class Fixed(Table):
    """Rows of one width. They start as zeros, but for vectors given a `start`: centre ± spread."""

    def __init__(
        self,
        owner: Owner,
        dtype: np.dtype,
        start: dict[str, tuple[Any, float]] | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(owner, str(dtype))
        self.rows = np.zeros(0, dtype)
        self._start = start or {}
        self._seed = seed

    def value(self, field: str) -> Any:
        """A field of the stream's one row, as a Python number."""
        return self.rows[field].item()

    def grow(self, capacity: int) -> None:
        super().grow(capacity)
        added = np.arange(len(self.rows), capacity)
        self.rows = extended(self.rows, capacity)
        self._start_vectors(added)

    def dump(self, rows: np.ndarray) -> Packed:
        return Packed(np.full(len(rows), self.rows.itemsize), self._bytes()[rows].ravel())

    def restore(self, rows: np.ndarray, packed: Packed) -> None:
        self._bytes()[rows] = packed.data.reshape(len(rows), self.rows.itemsize)

    def overwrite(self, row: int, data: bytes) -> bool:
        self.rows[row : row + 1].view(np.uint8).data[:] = data
        return True

    def clear(self, rows: np.ndarray) -> None:
        self._bytes()[rows] = 0
        self._start_vectors(rows)

    def _bytes(self) -> np.ndarray:
        return self.rows.view(np.uint8).reshape(-1, self.rows.itemsize)

    def _start_vectors(self, rows: np.ndarray) -> None:
        for field, (centre, spread) in self._start.items():
            seed, vectors = zlib.crc32(field.encode(), self._seed), self.rows[field]
            if spread or np.any(centre):
                vectors[rows] = centre + _noise(seed, rows, vectors.shape[1], spread)


class Objects(Table):
    """A Python value a row, or None; stored as JSON."""

    def __init__(self, owner: Owner, kind: Any) -> None:
        super().__init__(owner, "json")
        self.values: list[Any] = []
        self._decode = msgspec.json.Decoder(kind | None).decode

    def grow(self, capacity: int) -> None:
        super().grow(capacity)
        self.values.extend([None] * (capacity - len(self.values)))

    def dump(self, rows: np.ndarray) -> Packed:
        return Packed.join([msgspec.json.encode(self.values[row]) for row in rows.tolist()])

    def restore(self, rows: np.ndarray, packed: Packed) -> None:
        for row, text in zip(rows.tolist(), packed.split(), strict=True):
            self.put(row, self._decode(text))

    def clear(self, rows: np.ndarray) -> None:
        for row in rows.tolist():
            self.put(row, None)

    def put(self, row: int, value: Any) -> None:
        self.values[row] = value


def extended(array: np.ndarray, length: int) -> np.ndarray:
    """A longer copy, padded with zeros that take no memory until they are written."""
    longer = np.zeros(length, array.dtype)
    longer.view(np.uint8)[: array.nbytes] = array.view(np.uint8)
    return longer


@kernel
def _noise(seed: int, rows: np.ndarray, width: int, spread: float) -> np.ndarray:
    """Depends on the row's number alone, so not on when the table happened to grow."""
    values = np.empty((len(rows), width), np.float32)
    for at, row in enumerate(rows):
        for k in range(width):
            values[at, k] = spread * (2 * chance(seed, row * width + k) - 1)
    return values
