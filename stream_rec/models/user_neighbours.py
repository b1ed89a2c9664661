"""User neighbours: who else lately met the user's latest items, and what else they met.

The window keeps each item's latest raters and where in their sequences it lies. Those who share
most of the user's latest items are the neighbours. They vote for what they met around that point,
unless they dislike it. Their sequences are compared with the user's by the improved Pearson and
cosine (see `similarity`) to predict ratings:

    r̂(u, i) = r̄ᵤ + Σᵥ sim(u, v)·(rᵥᵢ − r̄ᵥ) / Σᵥ |sim(u, v)|
"""

from typing import NamedTuple

import numpy as np

from stream_rec.kernels.jit import Record, f32, fill, inner, kernel, roughly_descending, u32
from stream_rec.kernels.simd import mix, multiply_add, prefetch, prefetch_cells
from stream_rec.models.base import Candidates, Context, Votes
from stream_rec.models.compiled import Compiled
from stream_rec.models.places import Places, gather
from stream_rec.models.similarity import NOTHING_SHARED, add_shared, improved_similarity
from stream_rec.state.cells import LOG_LENGTH
from stream_rec.state.history import NOWHERE, Query
from stream_rec.state.ragged import Pool, cells_of
from stream_rec.state.window import RATERS
from stream_rec.state.worth import counts_for

MATCHED = 12  # of the user's latest items, whose raters are looked at
RECENCY = 0.85  # of an item's weight, for each step back in the user's history
STALENESS = 0.996  # of a rater's weight, for each later rater of the item
APART = 0.3  # of the weight of a shared item that is not near the first one
MOST_RATERS = MATCHED * RATERS + 1
NEIGHBOURS = 48
REACH = 100  # how far from the match a long history is read, either way
FETCHED = 16  # cells of each that are asked for at once, so that the waits overlap
NEARBY = 32  # steps from the match
PROPOSED = 20  # how far from the match it proposes
NEARNESS = 0.95  # of a vote, for each step from the match
BEHIND = 0.6  # of a vote for an item before the match
SOON = 4  # steps after the match
BACK = 0.87  # of a shared item's part in `company`, for each step back in the user's history
FAR_BACK = 0.98  # the same in `lasting`
FRESHNESS = 0.9  # of a vote, for each neighbour who was at their match later
ONE_SIDED = 0.1  # w of the improved similarities

FIRST = np.dtype([("sequence", "i4"), ("position", "i4"), ("item", "i4")])
OWN = np.dtype([(name, "f4") for name in ("stars", "liked", "company", "lasting")])
NEIGHBOUR = np.dtype(
    [
        ("sequence", "i4"),
        ("match", "i4"),  # a position in it
        ("mean", "f4"),
        ("company", "f4"),  # how much of the user's latest items lies around the match
        ("lasting", "f4"),  # the same, looking further back
        ("freshness", "f4"),
        ("kinship", "f4"),  # how much of the two whole histories is shared
        ("pearson", "f4"),
        ("cosine", "f4"),
    ]
)
_BACK = (BACK ** np.arange(LOG_LENGTH)).clip(1e-12).astype(np.float32)
_FAR_BACK = (FAR_BACK ** np.arange(LOG_LENGTH)).astype(np.float32)
_FRESH = (FRESHNESS ** np.arange(NEIGHBOURS)).astype(np.float32)
_STALE = (STALENESS ** np.arange(RATERS)).astype(np.float32)

# A feature is a lane of one vector: Σ_neighbours weight(neighbour) · shape(offset from the match)
VOTES, CLOSEST, LASTING, FRESH, EVER, KIN, NEXT, VOTERS, BEFORE = range(9)
PEARSON, CLOSEST_PEARSON, COSINE, SUPPORT, COSINE_SUPPORT = range(BEFORE + 1, BEFORE + 6)
SUMS = np.dtype([("lanes", "f4", 16)])
_LEAST = f32([0.01, 0.01, 0.01, 0.03, 0.03, 0.03])  # added to the lanes that end as logarithms


def _shapes() -> np.ndarray:
    """A row for each offset from −REACH on, and then one for a visit that gives no vote."""
    offsets, shapes = np.arange(-REACH, REACH + 1), np.zeros(2 * REACH + 2, SUMS)
    lanes, away = shapes["lanes"][:-1].T, NEARNESS ** abs(offsets)
    lanes[[VOTES, CLOSEST, LASTING]] = away * np.where(offsets > 0, 1, BEHIND)
    lanes[FRESH], lanes[[EVER, KIN]], lanes[VOTERS] = away, 1, abs(offsets) <= NEARBY
    lanes[NEXT], lanes[BEFORE] = (offsets > 0) & (offsets <= SOON), offsets < -SOON
    return shapes


_SHAPES = _shapes()
_AROUND = np.sqrt(_SHAPES["lanes"][:, FRESH])


class UserNeighbours(Compiled):
    name = "user_neighbours"
    features = (  # in the order of the lanes
        "votes",
        "closest_votes",
        "lasting_votes",
        "fresh_votes",
        "met_ever",
        "kin",
        "next_votes",
        "voters",
        "met_before",
        "pearson",
        "closest_pearson",
        "cosine",
        "support",
        "company",
    )
    formula = {"votes": 0.6, "kin": 0.15, "pearson": 0.3}  # noqa: RUF012
    say = 1.0

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._own, self._found = Places(context.state.items), Places(context.state.sequences)

    def kernels(self) -> "WindowKernels":
        window, scratch = self.context.window, (self._own.empty(), self._found.empty())
        tables = window.heads.rows, window.visits.pool, window.raters.pool
        return WindowKernels(*tables, self.context.history.tariff, *scratch)


class WindowKernels(NamedTuple):
    heads: np.ndarray
    visits: Pool
    raters: Pool
    tariffs: np.ndarray
    own: np.ndarray  # scratch: each item's place in the user's log
    found: np.ndarray  # scratch: each sequence's place among the raters

    @kernel
    def consider(self, query: Query) -> np.ndarray:
        neighbours = _find_neighbours(self, query)
        for at, entry in enumerate(query.log):
            self.own[entry.item] = at
        _compare(self, query, neighbours)
        for entry in query.log:
            self.own[entry.item] = NOWHERE
        return neighbours

    @kernel
    def propose(self, neighbours: np.ndarray) -> Votes:
        most = len(neighbours) * (2 * PROPOSED + 1)
        items, weights, count = np.empty(most, np.int32), np.empty(most, np.float32), u32(0)
        for neighbour in neighbours:
            start, stop, shift = _around(self.visits, neighbour, PROPOSED)
            for position in range(start, stop):
                visit, shape = self.visits.cells[position], _SHAPES[u32(position + shift)].lanes
                items[count], weights[count] = visit.item, neighbour.company * shape[VOTES]
                count = u32(count + (visit.worth >= 0))
        return Votes(items[:count], weights[:count])

    @kernel
    def describe(self, neighbours: np.ndarray, candidates: Candidates, out: np.ndarray) -> None:
        sums: Record = np.zeros(len(candidates.items) + 4, SUMS)
        weights, totals, hits = sums[-3:], sums[-4].lanes, np.empty(2 * REACH + 2, np.uint32)
        for neighbour in neighbours:
            _weigh(neighbour, weights[0].lanes, weights[1].lanes, weights[2].lanes)
            mix(1, totals, 1, weights[0].lanes)
            _add_visits(self.visits, neighbour, weights, candidates.place, hits, sums)
        for at in range(len(candidates.items)):
            own = sums[at].lanes
            for lane in range(PEARSON):
                share = own[lane] / (totals[lane] + f32(1e-30))
                out[lane, at] = np.log(share + _LEAST[lane]) if lane < len(_LEAST) else share
            out[PEARSON, at] = own[PEARSON] / (own[SUPPORT] + f32(0.5))
            out[CLOSEST_PEARSON, at] = own[CLOSEST_PEARSON] / (own[SUPPORT] + f32(0.5))
            out[COSINE, at], out[SUPPORT, at] = (
                own[COSINE] / (own[COSINE_SUPPORT] + 1),
                own[SUPPORT],
            )
        fill(out[-1], np.log1p(totals[VOTES]))


@inner
def _weigh(neighbour: Record, votes: np.ndarray, ratings: np.ndarray, support: np.ndarray) -> None:
    """A neighbour's weights: of a vote, of a rating's deviation, and of there being a rating."""
    votes[VOTES] = votes[EVER] = votes[NEXT] = votes[BEFORE] = neighbour.company
    votes[CLOSEST], votes[LASTING] = neighbour.company**2, neighbour.lasting
    votes[FRESH], votes[KIN], votes[VOTERS] = neighbour.freshness, neighbour.kinship, 1
    ratings[PEARSON], support[SUPPORT] = neighbour.pearson, abs(neighbour.pearson)
    ratings[CLOSEST_PEARSON] = neighbour.pearson * abs(neighbour.pearson)
    ratings[COSINE] = support[COSINE_SUPPORT] = neighbour.cosine


@inner
def _add_visits(
    visits: Pool,
    neighbour: Record,
    weights: np.ndarray,
    place: np.ndarray,
    hits: np.ndarray,
    sums: np.ndarray,
) -> None:
    start, stop, shift = _around(visits, neighbour, REACH)
    theirs = visits.cells[start:stop]
    for position in hits[: gather(theirs, place, hits)]:
        visit = theirs[position]
        own, rated = sums[u32(place[visit.item])].lanes, not np.isnan(visit.stars)
        shape = _SHAPES[u32(position + start + shift if visit.worth >= 0 else len(_SHAPES) - 1)]
        multiply_add(own, weights[0].lanes, shape.lanes, own)
        mix(1, own, visit.stars - neighbour.mean if rated else f32(0), weights[1].lanes)
        mix(1, own, f32(rated), weights[2].lanes)


@inner
def _around(visits: Pool, neighbour: Record, reach: int) -> tuple[int, int, int]:
    """The cells within reach of the match, and what turns a cell into its row of the shapes."""
    span = visits.spans[neighbour.sequence]
    match = span.start + neighbour.match
    return (
        max(match - reach, span.start),
        min(match + reach + 1, span.start + span.size),
        REACH - match,
    )


@kernel
def _find_neighbours(tables: WindowKernels, query: Query) -> np.ndarray:
    """The raters who share most of the latest items, each matched at the latest one shared."""
    firsts, shared = np.empty(MOST_RATERS, FIRST), np.empty(MOST_RATERS, np.float32)
    count = _count_raters(tables, query, firsts, shared)
    neighbours, found = np.empty(NEIGHBOURS + 1, NEIGHBOUR), 0
    for number in roughly_descending(shared[:count])[: NEIGHBOURS + 1]:
        first: Record = firsts[number]
        neighbour = neighbours[found]
        neighbour.sequence, head = first.sequence, tables.heads[first.sequence]
        theirs = cells_of(tables.visits, first.sequence)
        neighbour.match = _locate(theirs, first.item, first.position - head.dropped)
        found += neighbour.match != NOWHERE and head.pseudonym != query.pseudonym
    return neighbours[: min(found, NEIGHBOURS)]


@inner
def _count_raters(
    tables: WindowKernels, query: Query, firsts: np.ndarray, shared: np.ndarray
) -> int:
    """Each rater once: where they were first found, and how much they share. Returns how many."""
    count = u32(0)
    prefetch_cells(tables.raters, query.recent[:MATCHED])
    for back, item in enumerate(query.recent[:MATCHED]):
        raters, weight = cells_of(tables.raters, item), f32(RECENCY ** query.distances[back])
        for at in range(0 if query.against[back] else len(raters)):
            rater, first = raters[u32(len(raters) - 1 - at)], firsts[count]
            first.sequence, first.position, first.item = rater.sequence, rater.position, item
            shared[count], sequence = 0, u32(rater.sequence)
            number = tables.found[sequence] = min(u32(tables.found[sequence]), count)
            count = u32(count + (number == count))
            is_near = abs(rater.position - firsts[number].position) <= NEARBY
            shared[number] += weight * _STALE[at] * (f32(1) if is_near else f32(APART))
    for first in firsts[:count]:
        tables.found[first.sequence] = NOWHERE
    return count


@inner
def _locate(sequence: np.ndarray, item: int, start: int) -> int:
    """Late visits may have moved the item on from where it was entered."""
    for position in range(max(start, 0), len(sequence)):
        if sequence[position].item == item:
            return position
    return NOWHERE


@kernel
def _compare(tables: WindowKernels, query: Query, neighbours: np.ndarray) -> None:
    visits, own = tables.visits, np.empty(len(query.log), OWN)
    hits, times = np.empty(2 * REACH + 2, np.uint32), np.empty(len(neighbours), np.uint32)
    for number, neighbour in enumerate(neighbours):
        start, _, shift = _around(visits, neighbour, REACH)
        times[number] = visits.cells[REACH - shift].time
        for ahead in range(0, FETCHED, 4):
            prefetch(visits.cells[start + ahead])
    for back, entry in enumerate(query.log[::-1]):
        liked, cell = f32(counts_for(tables.tariffs[0], entry, query.least_stars)), own[-1 - back]
        cell.stars, cell.liked = entry.stars, liked
        cell.company, cell.lasting = liked * _BACK[back], liked * _FAR_BACK[back]
    for number, neighbour in enumerate(neighbours):
        _compare_one(tables, query, own, neighbour, hits)
        later = 0
        for time in times:
            later += time > times[number]
        neighbour.freshness = _FRESH[later]


@inner
def _compare_one(
    tables: WindowKernels, query: Query, own: np.ndarray, neighbour: Record, hits: np.ndarray
) -> None:
    start, stop, shift = _around(tables.visits, neighbour, REACH)
    theirs, head = tables.visits.cells[start:stop], tables.heads[neighbour.sequence]
    mean = neighbour.mean = head.stars / max(head.ratings, 1)
    pearson = cosine = NOTHING_SHARED
    shared = company = lasting = f32(0)
    for position in hits[: gather(theirs, tables.own, hits)]:
        visit, nearness = theirs[position], _AROUND[u32(position + start + shift)]
        cell = own[u32(tables.own[visit.item])]
        shared += cell.liked
        company += cell.company * nearness
        lasting += cell.lasting * nearness
        pearson = add_shared(pearson, cell.stars - query.mean, visit.stars - mean)
        cosine = add_shared(cosine, cell.stars, visit.stars)
    neighbour.company, neighbour.lasting = company**2 * np.sqrt(company), lasting**3
    neighbour.kinship = (shared / np.sqrt(len(own) * len(theirs) + 1)) ** 3
    spread = head.squares - mean * head.stars
    neighbour.pearson = improved_similarity(pearson, query.spread, spread, ONE_SIDED)
    neighbour.cosine = improved_similarity(cosine, query.squares, head.squares, ONE_SIDED)
