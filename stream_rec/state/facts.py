"""Items' attributes and categories in the form that filters test, with an index to find them by.

A fact is a term and a number. A numeric attribute's term is the hash of its name. Any other value
is hashed together with its name, and its number is 0. So every test is a term and a range.

All of this is derived from the catalogue's entries, and none of it is stored.
"""

import functools
import hashlib
import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from stream_rec.kernels.jit import first_from, inner, kernel
from stream_rec.state.ragged import Pool, Ragged
from stream_rec.state.tables import Packed

FACT = np.dtype([("term", "i8"), ("number", "f8")])
TEST = np.dtype([("term", "i8"), ("low", "f8"), ("high", "f8"), ("clause", "i8")])  # a bit each
CATEGORY = ""  # the name of the categories' facts; no attribute has it
NUMBER_BITS = 36  # of an index key; the others are the term's
BATCH = 4096  # changed items that wait for a request before they are read anyway
UNSORTED = 256  # changed items that every search looks at before they are sorted
RUN_RATIO = 8  # how much larger each sorted run is than the next
BROAD = 16  # the index does not help a clause that one item in so many passes
REMEMBERED = 32  # filters
_NO_ROWS = np.zeros(0, np.int32)


class Clause(NamedTuple):
    """An item has a fact in one of these ranges, or if it is not `wanted`, in none of them."""

    ranges: tuple[tuple[int, float, float], ...]  # term, lowest and highest number
    wanted: bool = True

    @classmethod
    def any_of(cls, name: str, values: Iterable[Any], wanted: bool = True) -> "Clause":
        facts = (fact(name, value) for value in values)
        return cls(tuple((term, number, number) for term, number in facts), wanted)

    @classmethod
    def between(cls, name: str, low: float, high: float) -> "Clause":
        return cls(((_term(name), low, high),))


class Matcher(NamedTuple):
    """Some clauses as kernels see them."""

    facts: Pool
    tests: np.ndarray  # sorted by term
    wanted: int  # the bits of the clauses that must be met; the others must not
    maybe: np.ndarray  # a bit an item row, which is clear if the item is known not to match


class Run(NamedTuple):
    """The facts that some items had when the run was made, sorted by key."""

    covered: np.ndarray
    keys: np.ndarray
    rows: np.ndarray


class FactIndex:
    """A log-structured index: a change adds to the smallest run, and runs merge as they grow.

    It only narrows a search down. `matches` decides, so a run's outdated facts do no harm.
    """

    def __init__(self, facts_of: Callable[[int], list[tuple[int, float]]]) -> None:
        self._facts_of, self._facts = facts_of, Ragged("item", FACT)
        self._changed: set[int] = set()
        self._unsorted = _NO_ROWS
        self._runs: list[Run] = []
        self._remembered: dict[tuple[Clause, ...], tuple[np.ndarray, int, np.ndarray]] = {}
        self._lock = threading.Lock()  # readers share the index, and bring it up to date

    def grow(self, capacity: int) -> None:
        self._facts.grow(capacity)
        self._remembered.clear()

    def changed(self, row: int) -> None:
        self._changed.add(row)
        if len(self._changed) >= BATCH:
            self._catch_up()

    def matcher(self, clauses: tuple[Clause, ...]) -> Matcher:
        """Valid until the catalogue changes."""
        with self._lock:
            if self._changed:
                self._catch_up()
            plan = self._remembered.pop(clauses, None)  # to move it to the end
            self._remembered[clauses] = plan or self._plan(clauses)
            if len(self._remembered) > REMEMBERED:
                del self._remembered[next(iter(self._remembered))]
            return Matcher(self._facts.pool, *self._remembered[clauses])

    def _catch_up(self) -> None:
        rows = np.fromiter(self._changed, np.int32, len(self._changed))
        self._changed.clear()
        each = list(map(self._facts_of, rows.tolist()))
        cells = np.array([fact for facts in each for fact in facts], FACT)
        sizes = np.array(list(map(len, each))) * FACT.itemsize
        self._facts.restore(rows, Packed(sizes, cells.view(np.uint8)))
        for *_, maybe in self._remembered.values():
            _set_bits(maybe, rows)
        self._unsorted = np.concatenate([self._unsorted, rows])
        if len(self._unsorted) > UNSORTED:
            self._sort()

    def _sort(self) -> None:
        covered, self._unsorted = self._unsorted, _NO_ROWS
        while self._runs and len(self._runs[-1].covered) < RUN_RATIO * len(covered):
            covered = np.concatenate([self._runs.pop().covered, covered])
        covered = np.sort(covered)
        covered = covered[np.diff(covered, prepend=-1) > 0]
        packed = self._facts.dump(covered)
        cells = packed.data.view(FACT)
        keys = _keys(cells["term"], cells["number"])
        order = keys.argsort()
        rows = np.repeat(covered, packed.lengths // FACT.itemsize)
        self._runs.append(Run(covered, keys[order], rows[order]))

    def _plan(self, clauses: tuple[Clause, ...]) -> tuple[np.ndarray, int, np.ndarray]:
        tests = [(*one, 1 << at) for at, clause in enumerate(clauses) for one in clause.ranges]
        table = np.array(sorted(tests), TEST)
        wanted = [1 << at for at, clause in enumerate(clauses) if clause.wanted]
        capacity = len(self._facts.pool.spans)
        maybe = np.full(capacity // 64 + 1, -1)
        counts = {bit: sum(_count(run.keys, table, bit) for run in self._runs) for bit in wanted}
        if counts and min(counts.values()) <= capacity // BROAD:
            maybe[:] = 0
            _set_bits(maybe, self._unsorted)
            for run in self._runs:
                _mark(run.keys, run.rows, table, min(counts, key=counts.__getitem__), maybe)
        return table, sum(wanted), maybe


def fact(name: str, value: Any) -> tuple[int, float]:
    if isinstance(value, str | bool):
        return _term(name, value), 0.0
    return _term(name), float(value)


@functools.lru_cache(1024)
def _term(*parts: str | bool) -> int:
    return int.from_bytes(hashlib.blake2b(ascii(parts).encode(), digest_size=8).digest()) >> 1


@inner
def matches(matcher: Matcher, item: int) -> bool:
    """A failure is noted, so that the next search passes over the item."""
    if not matcher.maybe[item >> 6] >> (item & 63) & 1:
        return False
    span, tests, met = matcher.facts.spans[item], matcher.tests, 0
    for cell in matcher.facts.cells[span.start : span.start + span.size]:
        at, end = 0, len(tests)
        while at < end:
            middle = (at + end) // 2
            at, end = (middle + 1, end) if tests[middle].term < cell.term else (at, middle)
        while at < len(tests) and tests[at].term == cell.term:
            met |= tests[at].clause if tests[at].low <= cell.number <= tests[at].high else 0
            at += 1
    if met != matcher.wanted:
        matcher.maybe[item >> 6] &= ~(1 << (item & 63))  # a race can only leave a bit set
    return met == matcher.wanted


@inner
def _key(term: int, number: float) -> int:
    """In the order of the term, then of the number. Near values may share a key."""
    bits: Any = np.float64(number + 0.0).view(np.int64)  # adding turns -0.0 into 0.0
    ordered = bits ^ (bits >> 63 & 0x7FFF_FFFF_FFFF_FFFF)
    return (term >> NUMBER_BITS << NUMBER_BITS) + (ordered >> 64 - NUMBER_BITS)


@kernel
def _keys(terms: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    keys = np.empty(len(terms), np.int64)
    for at in range(len(keys)):
        keys[at] = _key(terms[at], numbers[at])
    return keys


@kernel
def _count(keys: np.ndarray, tests: np.ndarray, clause: int) -> int:
    count = 0
    for test in tests:
        if test.clause == clause:
            count += first_from(keys, _key(test.term, test.high) + 1)
            count -= first_from(keys, _key(test.term, test.low))
    return count


@kernel
def _mark(
    keys: np.ndarray, rows: np.ndarray, tests: np.ndarray, clause: int, maybe: np.ndarray
) -> None:
    for test in tests:
        if test.clause == clause:
            start = first_from(keys, _key(test.term, test.low))
            _set_bits(maybe, rows[start : first_from(keys, _key(test.term, test.high) + 1)])


@kernel
def _set_bits(bits: np.ndarray, rows: np.ndarray) -> None:
    for row in rows:
        bits[row >> 6] |= 1 << (row & 63)


@kernel
def every_match(matcher: Matcher, count: int) -> np.ndarray:
    """Of the rows below `count`, in ascending order."""
    rows, found = np.empty(count, np.int32), 0
    for word, bits in enumerate(matcher.maybe):
        for item in range(64 * word, min(64 * word + 64, count) if bits else 0):
            rows[found] = item
            found += matches(matcher, item)
    return rows[:found].copy()
