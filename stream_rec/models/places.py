"""Matching a long row of items against a short list, without hashing."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from stream_rec.kernels.jit import inner, kernel, u32
from stream_rec.state.history import NOWHERE
from stream_rec.state.vocabulary import Vocabulary


class Places(threading.local):
    """For each row of a vocabulary, its index in a list, or NOWHERE. Each thread has its own."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary, self._place = vocabulary, np.zeros(0, np.int32)

    def empty(self) -> np.ndarray:
        """Of no list. A kernel that sets places in it must take them away again."""
        if len(self._place) != (capacity := len(self._vocabulary.values)):
            self._place = np.full(capacity, NOWHERE, np.int32)
        return self._place

    @contextmanager
    def of(self, items: np.ndarray) -> Iterator[np.ndarray]:
        try:
            set_places(self.empty(), items, True)
            yield self._place
        finally:
            set_places(self._place, items, False)


@kernel
def set_places(place: np.ndarray, items: np.ndarray, present: bool) -> None:
    for at, item in enumerate(items):
        place[item] = at if present else NOWHERE


@inner
def gather(cells: np.ndarray, place: np.ndarray, hits: np.ndarray) -> int:
    """Put into `hits` (uint32) the positions of the cells whose item has a place; return how many.

    A pass without branches, which is faster than a test that the CPU cannot predict.
    """
    count = 0
    for position, cell in enumerate(cells):
        hits[u32(count)] = position
        count += place[cell.item] != NOWHERE
    return count
