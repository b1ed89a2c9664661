"""How kernels are compiled, and the arithmetic that they share."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from numba.extending import register_jitable
from threadpoolctl import ThreadpoolController

from stream_rec.kernels import cache

F = TypeVar("F", bound=Callable[..., Any])
f32: Any = np.float32  # keeps arithmetic in single precision, where Python's floats are double
u32: Any = np.uint32  # an index of this type is spared the test for counting from the end
Record = Any  # one row of a structured array; kernels read its fields as attributes


# No fastmath: with it, freshly compiled code and the same code from the cache round differently.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def inner(function: F) -> F:
    """Part of a kernel. It runs without reference counting, which would cost more than its work,
    so it can neither make an array nor return one."""
    return register_jitable(_nrt=False, **_OPTIONS)(function)


def inlined(function: F) -> F:
    """A one-liner that is pasted into its callers, and so may return a view."""
    return numba.njit(inline="always")(function)


def kernel(function: F, nogil: bool = True) -> F:
    """Compiled on first use, and kept on disk. Other threads run while it does."""
    with cache.located():
        return numba.njit(cache=True, nogil=nogil, **_OPTIONS)(function)


def brief_kernel(function: F) -> F:
    """It keeps the GIL, since getting that back from another thread takes longer than it does."""
    return kernel(function, nogil=False)


class Specialised:
    """A kernel whose arguments always have the types that they had first.

    They are not checked again: for fifty arrays, that takes a quarter of a list's time.
    """

    def __init__(self, kernel: Any) -> None:
        self._kernel, self._entry = kernel, None

    def __call__(self, *arguments: Any) -> Any:
        self._entry = self._entry or self._kernel.compile(tuple(map(numba.typeof, arguments)))
        return self._entry(*arguments)


def one_thread() -> Any:
    """A context in which NumPy's linear algebra keeps to one core."""
    return _thread_pools().limit(limits=1, user_api="blas")


_thread_pools = functools.cache(ThreadpoolController)  # finding them takes milliseconds


@inner
def scramble(seed: int, number: int) -> int:
    """31 random bits, always the same for the same arguments (SplitMix64's mixer)."""
    x = np.uint64(seed) * np.uint64(0xD1342543DE82EF95)
    x += (np.uint64(number) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64(x >> np.uint64(33)))


@inner
def chance(seed: int, number: int) -> float:
    """Uniform on [0, 1), always the same for the same arguments."""
    return scramble(seed, number) / 2**31


@inner
def bucket_of(item: int, buckets: int) -> int:
    """Spread item rows over a number of buckets (Fibonacci hashing)."""
    return (((item * 0x9E3779B1) & 0xFFFFFFFF) * buckets) >> 32


@inner
def first_from(ascending: np.ndarray, key: int) -> int:
    """Where the values from this one on begin. numba is slow to compile `np.searchsorted`."""
    at, end = 0, len(ascending)
    while at < end:
        middle = (at + end) // 2
        at, end = (middle + 1, end) if ascending[middle] < key else (at, middle)
    return at


@inner
def fill(target: np.ndarray, value: Any) -> None:
    """`target[:] = value`, which numba is slow to compile."""
    for k in range(len(target)):
        target[k] = value


@kernel
def roughly_descending(scores: np.ndarray) -> np.ndarray:
    """The order of non-negative float32 scores, to within an eighth, in linear time.

    A counting sort on the floats' leading bits, which grow with their logarithm.
    """
    levels = 256
    bits = scores.view(np.int32)
    best = 0
    for b in bits:
        best = max(best, b >> 20)
    starts = np.zeros(levels + 1, np.int32)
    for b in bits:
        starts[min(best - (b >> 20), levels - 1) + 1] += 1
    for level in range(levels):
        starts[level + 1] += starts[level]
    order = np.empty(len(scores), np.int32)
    for at, b in enumerate(bits):
        level = min(best - (b >> 20), levels - 1)
        order[starts[level]] = at
        starts[level] += 1
    return order


@kernel
def numbered(keys: np.ndarray) -> tuple[np.ndarray, int]:
    """Number the distinct keys in order of appearance: each key's number, and their count."""
    first_at = np.zeros(4 * len(keys) + 1, np.int32)  # an open hash of indices, plus one
    numbers, count = np.empty(len(keys), np.int32), 0
    for at, key in enumerate(keys):
        slot = bucket_of(key, len(first_at))
        while first_at[slot] and keys[first_at[slot] - 1] != key:
            slot = slot - 1 if slot else len(first_at) - 1
        if first_at[slot]:
            numbers[at] = numbers[first_at[slot] - 1]
        else:
            first_at[slot], numbers[at] = at + 1, count
            count += 1
    return numbers, count


@kernel
def distinct(keys: np.ndarray) -> np.ndarray:
    """Each key once, in order of appearance."""
    numbers, count = numbered(keys)
    found = np.empty(count, keys.dtype)
    for at, number in enumerate(numbers):
        found[number] = keys[at]
    return found
