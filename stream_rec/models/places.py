"""Matching a long row of items against a short list, without hashing."""

import threading

import numpy as np

from stream_rec.kernels.jit import inner, kernel
from stream_rec.state.history import NOWHERE
from stream_rec.state.state import State


class Places(threading.local):
    """In `with places.of(items) as place`, `place[item]` is its index there, or NOWHERE.

    Each thread has its own.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self._place = self._items = np.zeros(0, np.int32)

    def of(self, items: np.ndarray) -> "Places":
        self._items = items
        return self

    def __enter__(self) -> np.ndarray:
        if len(self._place) != len(self._state.items.values):
            self._place = np.full(len(self._state.items.values), NOWHERE, np.int32)
        _set_places(self._place, self._items, True)
        return self._place

    def __exit__(self, *error: object) -> None:
        _set_places(self._place, self._items, False)


@kernel
def _set_places(place: np.ndarray, items: np.ndarray, present: bool) -> None:
    for at, item in enumerate(items):
        place[item] = at if present else NOWHERE


@inner
def gather(cells: np.ndarray, place: np.ndarray, hits: np.ndarray) -> int:
    """Put into `hits` the positions of the cells whose item has a place; return how many.

    A pass without branches, which is faster than a test that the CPU cannot predict.
    """
    count = 0
    for position, cell in enumerate(cells):
        hits[np.uint32(count)] = position
        count += place[cell.item] != NOWHERE
    return count
