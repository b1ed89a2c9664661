"""User neighbours: who else lately met the user's latest items, and what else they met.

The window keeps each item's latest raters and where in their sequences it lies. Those who share
most of the user's latest items are the neighbours. They vote for what they met around that point,
unless they dislike it. Their sequences are compared with the user's by the improved Pearson and
cosine (see `similarity`) to predict ratings:

    r̂(u, i) = r̄ᵤ + Σᵥ sim(u, v)·(rᵥᵢ − r̄ᵥ) / Σᵥ |sim(u, v)|
"""

import numpy as np

from stream_rec.kernels.jit import Record, f32, inner, kernel, numbered, roughly_descending
from stream_rec.kernels.simd import prefetch, prefetch_cells
from stream_rec.models.base import Candidates, Context, Model, Votes
from stream_rec.models.places import Places, gather
from stream_rec.models.similarity import NOTHING_SHARED, add_shared, improved_similarity
from stream_rec.state.cells import LOG_LENGTH
from stream_rec.state.history import NOWHERE, Query
from stream_rec.state.ragged import Pool, cells_of
from stream_rec.state.window import RATERS
from stream_rec.state.worth import counts_for

MATCHED = 10  # of the user's latest items, whose raters are looked at
RECENCY = 0.82  # of an item's weight, for each step back in the user's history
STALENESS = 0.993  # of a rater's weight, for each later rater of the item
NEIGHBOURS = 48
CLOSEST = 8
REACH = 300  # how far from the match a long history is read, either way
FETCHED = 16  # cells of each that are asked for at once, so that the waits overlap
NEARBY = 32  # how far from the match it proposes
NEARNESS = 0.95  # of a vote, for each step from the match
BEHIND = 0.6  # of a vote for an item before the match
NEXT = 4  # steps after the match
BACK = 0.87  # of a shared item's part in `company`, for each step back in the user's history
FRESHNESS = 0.9  # of a vote, for each neighbour who was at their match later
ONE_SIDED = 0.1  # w of the improved similarities
LEAST_VOTE, LEAST_MET = 0.01, 0.03  # added before taking logarithms

NEIGHBOUR = np.dtype(
    [
        ("sequence", "i4"),
        ("match", "i4"),  # a position in it
        ("mean", "f4"),
        ("company", "f4"),  # how much of the user's latest items lies around the match
        ("freshness", "f4"),
        ("kinship", "f4"),  # how much of the two whole histories is shared
        ("pearson", "f4"),
        ("cosine", "f4"),
    ]
)
_BACK = (BACK ** np.arange(LOG_LENGTH)).clip(1e-12).astype(np.float32)
_FRESH = (FRESHNESS ** np.arange(NEIGHBOURS)).astype(np.float32)
_AWAY = (NEARNESS ** np.arange(REACH + 1)).astype(np.float32)


class UserNeighbours(Model):
    name = "user_neighbours"
    features = (
        "votes",
        "closest_votes",
        "next_votes",
        "fresh_votes",
        "best_vote",
        "agreeing_votes",
        "voters",
        "met_before",
        "met_ever",
        "kin",
        "pearson",
        "closest_pearson",
        "cosine",
        "support",
        "company",
    )
    relative = ("votes", "next_votes")
    formula = {"votes": 0.6, "kin": 0.15, "pearson": 0.3}  # noqa: RUF012
    say = 1.0

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._own = Places(context.state)

    def learn(self, steps: np.ndarray, notes: np.ndarray) -> None:
        pass  # the window has learned them

    def consider(self, query: Query) -> np.ndarray:
        window, log = self.context.window, query.log
        tables = window.heads.rows, window.visits.pool
        latest = query.recent, query.distances, query.against
        neighbours = _find_neighbours(*tables, window.raters.pool, query.pseudonym, *latest)
        totals = query.least_stars, query.mean, query.spread, query.squares
        with self._own.of(log["item"].copy()) as place:
            _compare(neighbours, *tables, self.context.history.tariff, log, *totals, place)
        return neighbours

    def propose(self, view: np.ndarray) -> Votes:
        return Votes(*_propose(view, self.context.window.visits.pool))

    def describe(self, view: np.ndarray, candidates: Candidates, out: np.ndarray) -> None:
        _describe(view, self.context.window.visits.pool, candidates.place, out)


@kernel
def _find_neighbours(
    heads: np.ndarray,
    visits: Pool,
    raters: Pool,
    own_pseudonym: int,
    recent: np.ndarray,
    distances: np.ndarray,
    against: np.ndarray,
) -> np.ndarray:
    """The raters who share most of the latest items, each matched at the latest one shared."""
    rows, positions, items = np.empty((3, MATCHED * RATERS), np.int32)
    weights, count = np.empty(len(rows), np.float32), 0
    prefetch_cells(raters, recent[:MATCHED])
    for back, item in enumerate(recent[:MATCHED]):
        weight = f32(RECENCY ** distances[back])
        for rater in cells_of(raters, item)[::-1]:
            rows[count], positions[count] = rater.sequence, rater.position
            items[count], weights[count] = item, weight
            count += not against[back]
            weight *= f32(STALENESS)
    numbers, distinct = numbered(rows[:count])
    shared, first_at = np.zeros(distinct, np.float32), np.empty(distinct, np.int32)
    for at in range(count - 1, -1, -1):
        first_at[numbers[at]] = at
    for at in range(count):
        apart = abs(positions[at] - positions[first_at[numbers[at]]])
        shared[numbers[at]] += weights[at] * (1.0 if apart <= NEARBY else 0.3)
    neighbours, found = np.empty(NEIGHBOURS + 1, NEIGHBOUR), 0
    for number in roughly_descending(shared)[: NEIGHBOURS + 1]:
        at, neighbour = int(first_at[number]), neighbours[found]
        neighbour.sequence, head = rows[at], heads[rows[at]]
        neighbour.match = _locate(
            cells_of(visits, rows[at]), items[at], positions[at] - head.dropped
        )
        found += neighbour.match != NOWHERE and head.pseudonym != own_pseudonym
    return neighbours[: min(found, NEIGHBOURS)]


@inner
def _locate(sequence: np.ndarray, item: int, start: int) -> int:
    """Late visits may have moved the item on from where it was entered."""
    for position in range(max(start, 0), len(sequence)):
        if sequence[position].item == item:
            return position
    return NOWHERE


@inner
def _window(neighbour: Record, reach: int) -> tuple[int, int]:
    """Where in their history the reading starts, and the match's place from there."""
    start = max(neighbour.match - reach, 0)
    return start, neighbour.match - start


@kernel
def _compare(
    neighbours: np.ndarray,
    heads: np.ndarray,
    visits: Pool,
    tariffs: np.ndarray,
    own: np.ndarray,
    least_stars: float,
    own_mean: float,
    own_spread: float,
    own_squares: float,
    place: np.ndarray,
) -> None:
    hits, times = np.empty(2 * REACH + 2, np.int32), np.empty(len(neighbours))
    for neighbour in neighbours:
        start = visits.spans[neighbour.sequence].start + _window(neighbour, REACH)[0]
        for ahead in range(0, FETCHED, 4):
            prefetch(visits.cells[start + ahead])
    liked = np.empty(len(own), np.float32)
    for at, entry in enumerate(own):
        liked[at] = counts_for(tariffs[0], entry, least_stars)
    for number, neighbour in enumerate(neighbours):
        start, match = _window(neighbour, REACH)
        theirs = cells_of(visits, neighbour.sequence)[start : neighbour.match + REACH + 1]
        total = heads[neighbour.sequence]
        mean = total.stars / max(total.ratings, 1)
        pearson = cosine = NOTHING_SHARED
        shared = company = f32(0)
        for position in hits[: gather(theirs, place, hits)]:
            cell, own_position = theirs[position], place[theirs[position].item]
            nearness = _BACK[len(own) - 1 - own_position] * np.sqrt(_AWAY[abs(position - match)])
            shared += liked[own_position]
            company += liked[own_position] * nearness
            stars = own[own_position].stars
            pearson = add_shared(pearson, stars - own_mean, cell.stars - mean)
            cosine = add_shared(cosine, stars, cell.stars)
        spread = total.squares - mean * total.stars
        neighbour.mean, neighbour.company = mean, company**2
        neighbour.kinship = (shared / np.sqrt(len(own) * len(theirs) + 1)) ** 3
        neighbour.pearson = improved_similarity(pearson, own_spread, spread, ONE_SIDED)
        neighbour.cosine = improved_similarity(cosine, own_squares, total.squares, ONE_SIDED)
        times[number] = theirs[match].time
    for number, neighbour in enumerate(neighbours):
        later = 0
        for time in times:
            later += time > times[number]
        neighbour.freshness = _FRESH[later]


@inner
def _vote(neighbour: Record, offset: int) -> float:
    return neighbour.company * _AWAY[abs(offset)] * f32(1 if offset > 0 else BEHIND)


@kernel
def _propose(neighbours: np.ndarray, visits: Pool) -> tuple[np.ndarray, np.ndarray]:
    most = len(neighbours) * (2 * NEARBY + 1)
    items, weights, count = np.empty(most, np.int32), np.empty(most, np.float32), 0
    for neighbour in neighbours:
        start, match = _window(neighbour, NEARBY)
        theirs = cells_of(visits, neighbour.sequence)[start : neighbour.match + NEARBY + 1]
        for position, cell in enumerate(theirs):
            items[count], weights[count] = cell.item, _vote(neighbour, position - match)
            count += cell.worth >= 0
    return items[:count], weights[:count]


@kernel
def _describe(neighbours: np.ndarray, visits: Pool, place: np.ndarray, out: np.ndarray) -> None:
    votes, closest_votes, next_votes, fresh_votes, best_vote, agreeing_votes, voters = out[:7]
    met_before, met_ever, kin, pearson, closest_pearson, cosine, support, company = out[7:]
    cosine_support, hits = np.zeros(len(votes), np.float32), np.empty(2 * REACH + 2, np.int32)
    all_company = all_kinship = f32(1e-9)
    for rank, neighbour in enumerate(neighbours):
        all_company += neighbour.company
        all_kinship += neighbour.kinship
        start, match = _window(neighbour, REACH)
        theirs = cells_of(visits, neighbour.sequence)[start : neighbour.match + REACH + 1]
        for position in hits[: gather(theirs, place, hits)]:
            cell, offset = theirs[position], position - match
            at, vote = place[cell.item], _vote(neighbour, offset)
            if cell.worth >= 0:
                votes[at] += vote
                closest_votes[at] += vote * (rank < CLOSEST)
                next_votes[at] += vote * (0 < offset <= NEXT)
                fresh_votes[at] += neighbour.freshness * _AWAY[abs(offset)]
                best_vote[at] = max(best_vote[at], vote)
                agreeing_votes[at] += vote * neighbour.pearson
                voters[at] += abs(offset) <= NEARBY
                met_before[at] += neighbour.company * (offset < -NEXT)
                met_ever[at] += neighbour.company
                kin[at] += neighbour.kinship
            if not np.isnan(cell.stars):
                deviation = cell.stars - neighbour.mean
                pearson[at] += neighbour.pearson * deviation
                closest_pearson[at] += neighbour.pearson * abs(neighbour.pearson) * deviation
                support[at] += abs(neighbour.pearson)
                cosine[at] += neighbour.cosine * deviation
                cosine_support[at] += neighbour.cosine
    for at in range(len(votes)):
        votes[at] = np.log(votes[at] / all_company + f32(LEAST_VOTE))
        met_ever[at] = np.log(met_ever[at] / all_company + f32(LEAST_MET))
        kin[at] = np.log(kin[at] / all_kinship + f32(LEAST_MET))
        fresh_votes[at] = np.log(fresh_votes[at] + f32(0.3))
        closest_votes[at] /= all_company
        next_votes[at] /= all_company
        best_vote[at] /= all_company
        agreeing_votes[at] /= all_company
        met_before[at] /= all_company
        pearson[at] /= support[at] + 0.5
        closest_pearson[at] /= support[at] + 0.5
        cosine[at] /= cosine_support[at] + 1
        company[at] = all_company
