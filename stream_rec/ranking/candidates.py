"""Choosing candidates: add up the models' votes, and take the best that a list may hold."""

from typing import NamedTuple

import numpy as np

from stream_rec.kernels.jit import f32, first_from, inner, kernel, roughly_descending, u32
from stream_rec.kernels.simd import prefetch_cells, prefetch_rows
from stream_rec.models.base import Votes
from stream_rec.state.facts import Matcher, matches
from stream_rec.state.history import flags_of
from stream_rec.state.ragged import Pool, cells_of
from stream_rec.state.recording import verdict

NO_ITEMS = np.zeros(0, np.int32)
CANDIDATES, MOST_CANDIDATES = 64, 128  # multiples of the network's lanes
DECISIVE = 0.4  # the share of the votes with which the fewer candidates are enough
BATCH = 32  # items whose facts are fetched at once


class Filter(NamedTuple):
    """Which items a list may hold."""

    status: np.ndarray  # the catalogue's
    cells: np.ndarray  # the user's history
    seen: int  # the flags that keep one of their items out
    needed: int = 0  # if any, the flags of which their history must have one for the item
    excluded: np.ndarray = NO_ITEMS  # sorted
    expiries: np.ndarray = np.zeros(0)  # the catalogue's
    now: float = 0.0


class VoteTotals(NamedTuple):
    """Scratch space, a cell an item. Between uses the totals are zero."""

    totals: np.ndarray
    voted: np.ndarray

    @classmethod
    def for_items(cls, count: int) -> "VoteTotals":
        return cls(np.zeros(count, np.float32), np.zeros(count + 1, np.int32))


@kernel
def tally(votes: VoteTotals, count: int, items: np.ndarray, weights: np.ndarray, say: float) -> int:
    """Add one model's votes, scaled to sum to its say. Returns how many items have votes."""
    sums = np.zeros(8, np.float32)  # side by side, so that no addition waits for the last
    for at, weight in enumerate(weights):
        sums[at & 7] += weight
    scale, voted = f32(say) / (sums.sum() + f32(1e-12)), u32(count)
    for at, item in enumerate(items):
        votes.voted[voted], total = item, votes.totals[u32(item)]
        votes.totals[u32(item)] = total + scale * weights[at] + f32(1e-12)
        voted = u32(voted + (total == 0))
    return int(np.int64(voted))


@kernel
def ranking(votes: VoteTotals, count: int) -> Votes:
    """The items with votes, roughly best first. Clears the votes."""
    totals, weights = np.empty(count, np.float32), np.empty(count, np.float32)
    for at, item in enumerate(votes.voted[:count]):
        totals[at], votes.totals[u32(item)] = votes.totals[u32(item)], 0
    ranked = roughly_descending(totals)
    for at in range(count):
        ranked[at], weights[at] = votes.voted[u32(ranked[at])], totals[u32(ranked[at])]
    return Votes(ranked, weights)


@kernel
def choose(allowed: Filter, ranked: Votes) -> np.ndarray:
    """The first items that pass. Where the votes are spread thinly, it takes more of them."""
    passed, count = np.empty(MOST_CANDIDATES, np.int32), 0
    held, left = f32(0), ranked.weights.sum()
    for at, item in enumerate(ranked.items):
        passes, passed[count] = allows(allowed, item), item
        count += passes
        held, left = held + passes * ranked.weights[at], left - ranked.weights[at]
        if count == len(passed) or (count == CANDIDATES and held >= DECISIVE * (held + left)):
            break
    return passed[:count]


@kernel
def sift(allowed: Filter, items: np.ndarray, most: int) -> np.ndarray:
    """The first `most` of the items that pass."""
    passed, count = np.empty(min(most, len(items)), np.int32), 0
    for item in items:
        if count == len(passed):
            break
        passed[count] = item
        count += allows(allowed, item)
    return passed[:count]


@kernel
def sift_matching(allowed: Filter, matcher: Matcher, items: np.ndarray, most: int) -> np.ndarray:
    """The first `most` of the items that pass and match."""
    passed, batch = np.empty(min(most, len(items)), np.int32), np.empty(BATCH, np.int32)
    count = waiting = 0
    for at, item in enumerate(items):
        batch[waiting] = item
        waiting += matcher.maybe[item >> 6] >> (item & 63) & 1
        if waiting == BATCH or at == len(items) - 1:
            count += _admit(allowed, matcher, batch[:waiting], passed[count:])
            waiting = 0
            if count == len(passed):
                break
    return passed[:count]


@kernel
def scan(allowed: Filter, matcher: Matcher, below: int, most: int) -> np.ndarray:
    """The highest `most` rows that pass and match, highest first."""
    passed, batch = np.empty(min(most, below), np.int32), np.empty(BATCH + 64, np.int32)
    count = waiting = 0
    for word in range((below - 1) >> 6, -1, -1):
        bits = matcher.maybe[word]
        for bit in range(min(below - 64 * word, 64) - 1 if bits else -1, -1, -1):
            batch[waiting] = 64 * word + bit
            waiting += bits >> bit & 1
        if waiting >= BATCH or not word:
            count += _admit(allowed, matcher, batch[:waiting], passed[count:])
            waiting = 0
            if count == len(passed):
                break
    return passed[:count]


@inner
def _admit(allowed: Filter, matcher: Matcher, items: np.ndarray, passed: np.ndarray) -> int:
    """The items lie far apart in memory, so their rows are fetched together."""
    prefetch_rows(matcher.facts.spans, items)
    prefetch_rows(allowed.status, items)
    prefetch_cells(matcher.facts, items)
    count = 0
    for item in items:
        if count < len(passed) and matches(matcher, item) and allows(allowed, item):
            passed[count] = item
            count += 1
    return count


@inner
def allows(allowed: Filter, item: int) -> bool:
    if _has_seen(allowed.cells, item, allowed.seen):
        return False
    if allowed.needed and not _has_seen(allowed.cells, item, allowed.needed):
        return False
    if len(allowed.expiries) and allowed.expiries[item] <= allowed.now:
        return False
    status = allowed.status[item]
    return status.listed and not status.hidden and not _holds(allowed.excluded, item)


@kernel
def disliked(cells: np.ndarray, tariffs: np.ndarray) -> np.ndarray:
    """The items that a user has returned, disliked or rated low. One may come several times."""
    items, count = np.empty(len(cells), np.int32), 0
    for cell in cells:
        items[count] = cell.item
        count += verdict(cells, tariffs[0], cell.item)[1]
    return items[:count]


@kernel
def have_seen(histories: Pool, users: np.ndarray, items: np.ndarray, seen: int) -> np.ndarray:
    """For each pair of rows, whether the user's history keeps the item off their list."""
    answers = np.empty(len(users), np.bool_)
    for at, user in enumerate(users):
        answers[at] = _has_seen(cells_of(histories, user), items[at], seen)
    return answers


@inner
def _has_seen(cells: np.ndarray, item: int, seen: int) -> bool:
    return seen != 0 and flags_of(cells, item) & seen != 0


@inner
def _holds(ascending: np.ndarray, item: int) -> bool:
    at = first_from(ascending, item)
    return at < len(ascending) and ascending[at] == item
