"""Each item's terms, and an inverted index from a term to its items.

Only the terms are stored. The index follows from them alone, whatever the order of the changes,
so a restored one equals the one that was saved.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_rec.kernels.jit import bucket_of, f32, first_from, inner, kernel
from stream_rec.state.ragged import Pool, Ragged, cells_of, lengthen
from stream_rec.state.tables import Packed

TERM = np.dtype([("term", "i4"), ("weight", "f4")])
FREQUENCY = np.dtype([("items", "i4"), ("log", "f4")])  # the log is of one more than the items
COUNTERS = 1 << 20  # terms that share one count as one in their frequency
BUCKETS = 1 << 16
ERA_BITS = 15  # a term's items go in another bucket every 2¹⁵ rows, which bounds a change's work


class Corpus(NamedTuple):
    """The table as kernels see it."""

    terms: Pool
    postings: Pool  # each bucket is sorted, and a cell is term · 2³² + row
    frequencies: np.ndarray
    size: int  # items that have terms
    log_size: float
    newest: int  # a row. Rows are used again in turn, so those below it are the next newest


class Terms(Ragged):
    def __init__(self) -> None:
        super().__init__("item", TERM)
        self.size = 0  # items that have terms
        self._postings = Ragged("stream", np.dtype(np.int64))
        self._postings.grow(BUCKETS)
        self._frequencies = np.zeros(COUNTERS, FREQUENCY)

    def corpus(self, newest: int) -> Corpus:
        log_size = math.log(self.size + 2)
        return Corpus(
            self.pool, self._postings.pool, self._frequencies, self.size, log_size, newest
        )

    def put(self, row: int, cells: np.ndarray) -> None:
        self.restore(np.array([row]), Packed(np.array([cells.nbytes]), cells.view(np.uint8)))
        self.mark(row)

    def restore(self, rows: np.ndarray, packed: Packed) -> None:
        self._index(rows, -1)
        super().restore(rows, packed)
        self._index(rows, 1)

    def clear(self, rows: np.ndarray) -> None:
        self._index(rows, -1)
        super().clear(rows)

    def _index(self, rows: np.ndarray, sign: int) -> None:
        keys, count = _keys(self.pool, rows.astype(np.int64, copy=False))
        if count:
            self.size += sign * count
            self._postings.feed(_post, keys, self._frequencies, sign)


@inner
def rarity(corpus: Corpus, term: int) -> float:
    """The inverse document frequency."""
    return max(f32(corpus.log_size) - corpus.frequencies[term % COUNTERS].log, f32(1e-3))


@inner
def is_shared(corpus: Corpus, term: int) -> bool:
    return corpus.frequencies[term % COUNTERS].items > 1


@inner
def newest_with(corpus: Corpus, term: int, out: np.ndarray) -> int:
    """Put the newest items that have the term into `out`, and return how many there are."""
    out = out[: corpus.frequencies[term % COUNTERS].items]
    count = _highest(corpus.postings, term, 0, corpus.newest + 1, out)
    older = corpus.newest + 1, len(corpus.terms.spans)
    return count + _highest(corpus.postings, term, older[0], older[1], out[count:])


@inner
def _highest(postings: Pool, term: int, start: int, stop: int, out: np.ndarray) -> int:
    count = 0
    while count < len(out) and stop > start:
        first = max((stop - 1) >> ERA_BITS << ERA_BITS, start)
        bucket = cells_of(postings, _bucket(_key(term, first)))
        at = first_from(bucket, _key(term, stop)) - 1
        while at >= 0 and bucket[at] >= _key(term, first) and count < len(out):
            out[count] = bucket[at] & 0xFFFF_FFFF
            at, count = at - 1, count + 1
        stop = first
    return count


@inner
def _key(term: int, row: int) -> int:
    return int(np.int64(term) << 32) + row


@inner
def _bucket(key: int) -> int:
    return bucket_of((key >> 32) + 7919 * ((key & 0xFFFF_FFFF) >> ERA_BITS), BUCKETS)


@kernel
def _keys(terms: Pool, rows: np.ndarray) -> tuple[np.ndarray, int]:
    """The rows' postings, and how many of the rows have any."""
    total = count = 0
    for row in rows:
        total += terms.spans[row].size
        count += terms.spans[row].size > 0
    keys, at = np.empty(total, np.int64), 0
    for row in rows:
        for cell in cells_of(terms, row):
            keys[at] = _key(cell.term, row)
            at += 1
    return keys, count


@kernel
def _post(postings: Pool, keys: np.ndarray, frequencies: np.ndarray, sign: int) -> int:
    for done, key in enumerate(keys):
        row = _bucket(key)
        place = first_from(cells_of(postings, row), key)
        if sign > 0 and not lengthen(postings, row):
            return done
        bucket = cells_of(postings, row)
        if sign > 0:
            for at in range(len(bucket) - 1, place, -1):
                bucket[at] = bucket[at - 1]
            bucket[place] = key
        else:
            for at in range(place, len(bucket) - 1):
                bucket[at] = bucket[at + 1]
            postings.spans[row].size -= 1
        frequency = frequencies[(key >> 32) % COUNTERS]
        frequency.items += sign
        frequency.log = np.log(frequency.items + 1)
    return len(keys)
