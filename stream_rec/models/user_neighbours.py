"""User neighbours: who else lately met the user's latest items, and what else they met.

Each item keeps its latest raters and where in their histories it lies. Those who share most of the
user's latest items are the neighbours. They vote for what they met around that point, and their
whole histories are compared with the user's by the improved Pearson and cosine (see `similarity`)
to predict ratings:

    r̂(u, i) = r̄ᵤ + Σᵥ sim(u, v)·(rᵥᵢ − r̄ᵥ) / Σᵥ |sim(u, v)|
"""

import numpy as np

from stream_rec.kernels.jit import Record, f32, inner, kernel, numbered, roughly_descending
from stream_rec.kernels.simd import prefetch, prefetch_cells
from stream_rec.models.base import Candidates, Context, Model, Votes
from stream_rec.models.places import Places, gather
from stream_rec.models.similarity import NOTHING_SHARED, add_shared, improved_similarity
from stream_rec.state.cells import MET
from stream_rec.state.history import Query
from stream_rec.state.ragged import Pool, Ragged, cells_of, lengthen

RATERS = 192  # kept for each item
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

RATER = np.dtype([("user", "i4"), ("position", "i4")])
NEIGHBOUR = np.dtype(
    [
        ("user", "i4"),
        ("match", "i4"),  # a position in their history
        ("mean", "f4"),
        ("company", "f4"),  # how much of the user's latest items lies around the match
        ("freshness", "f4"),
        ("kinship", "f4"),  # how much of the two whole histories is shared
        ("pearson", "f4"),
        ("cosine", "f4"),
    ]
)
_BACK = (BACK ** np.arange(2 * REACH + 1)).astype(np.float32)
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
        self.raters = self.table("raters", Ragged("item", RATER))
        self._own = Places(context.state)

    def learn(self, steps: np.ndarray, notes: np.ndarray) -> None:
        self.raters.feed(_learn, steps)

    def consider(self, query: Query) -> np.ndarray:
        neighbours, history = _find_neighbours(self.raters.pool, query), self.context.history
        own = query.cells[-2 * REACH :]
        with self._own.of(own["item"].copy()) as place:
            _compare(neighbours, history.cells.pool, history.totals.rows, query, own, place)
        return neighbours

    def propose(self, view: np.ndarray) -> Votes:
        return Votes(*_propose(view, self.context.history.cells.pool))

    def describe(self, view: np.ndarray, candidates: Candidates, out: np.ndarray) -> None:
        _describe(view, self.context.history.cells.pool, candidates.place, out)

    def forget(self, user: int) -> None:
        items = self.context.history.cells[user]["item"].copy()
        self.raters.mark(items)
        _drop_rater(self.raters.pool, items, user)

    def users_moved(self) -> None:
        users, cells = self.context.history.every_cell()
        steps = np.ones(
            len(cells), [*RATER.descr, ("item", "i4"), ("first", "?"), ("user_side", "?")]
        )
        steps["user"], steps["item"] = users, cells["item"]
        steps["position"] = np.arange(len(users)) - np.searchsorted(users, users)
        items = np.arange(self.context.state.items.count)
        self.raters.clear(items)
        self.raters.mark(items)
        self.learn(steps[np.argsort(cells["time"], kind="stable")], steps)


@kernel
def _learn(raters: Pool, steps: np.ndarray) -> int:
    """All on the user side: a learner's neighbours come from its own users."""
    for done, step in enumerate(steps):
        if not (step.user_side and step.first):
            continue
        row = cells_of(raters, step.item)
        if len(row) == RATERS:
            for at in range(RATERS - 1):
                row[at] = row[at + 1]
        elif not lengthen(raters, step.item):
            return done
        latest = cells_of(raters, step.item)[-1]
        latest.user, latest.position = step.user, step.position
    return len(steps)


@kernel
def _drop_rater(raters: Pool, items: np.ndarray, user: int) -> None:
    for item in items:
        row, kept = cells_of(raters, item), 0
        for rater in row:
            if rater.user != user:
                row[kept] = rater
                kept += 1
        raters.spans[item].size = kept


@kernel
def _find_neighbours(raters: Pool, query: Query) -> np.ndarray:
    """The raters who share most of the latest items, each matched at the latest one shared."""
    most = MATCHED * RATERS
    users, positions = np.empty(most, np.int32), np.empty(most, np.int32)
    weights, count = np.empty(most, np.float32), 0
    prefetch_cells(raters, query.recent[:MATCHED])
    for back, item in enumerate(query.recent[:MATCHED]):
        weight = f32(RECENCY ** query.distances[back])
        for rater in cells_of(raters, item)[::-1]:
            users[count], positions[count], weights[count] = rater.user, rater.position, weight
            count += rater.user != query.user
            weight *= f32(STALENESS)
    numbers, distinct = numbered(users[:count])
    shared, first_at = np.zeros(distinct, np.float32), np.empty(distinct, np.int32)
    for at in range(count - 1, -1, -1):
        first_at[numbers[at]] = at
    for at in range(count):
        apart = abs(positions[at] - positions[first_at[numbers[at]]])
        shared[numbers[at]] += weights[at] * (1.0 if apart <= NEARBY else 0.3)
    order = roughly_descending(shared)[:NEIGHBOURS]
    neighbours = np.empty(len(order), NEIGHBOUR)
    for place, number in enumerate(order):
        neighbour = neighbours[place]
        neighbour.user, neighbour.match = users[first_at[number]], positions[first_at[number]]
    return neighbours


@inner
def _window(neighbour: Record, reach: int) -> tuple[int, int]:
    """Where in their history the reading starts, and the match's place from there."""
    start = max(neighbour.match - reach, 0)
    return start, neighbour.match - start


@kernel
def _compare(
    neighbours: np.ndarray,
    histories: Pool,
    totals: np.ndarray,
    query: Query,
    own: np.ndarray,
    place: np.ndarray,
) -> None:
    hits, times = np.empty(2 * REACH + 2, np.int32), np.empty(len(neighbours))
    for neighbour in neighbours:
        prefetch(totals[neighbour.user])
        start = histories.spans[neighbour.user].start + _window(neighbour, REACH)[0]
        for ahead in range(0, FETCHED, 2):
            prefetch(histories.cells[start + ahead])
    for number, neighbour in enumerate(neighbours):
        start, match = _window(neighbour, REACH)
        theirs = cells_of(histories, neighbour.user)[start : neighbour.match + REACH + 1]
        total = totals[neighbour.user]
        mean = total.stars / max(total.ratings, 1)
        pearson = cosine = NOTHING_SHARED
        shared, company = gather(theirs, place, hits), f32(0)
        for position in hits[:shared]:
            cell, own_position = theirs[position], place[theirs[position].item]
            company += _BACK[len(own) - 1 - own_position] * np.sqrt(_AWAY[abs(position - match)])
            stars = own[own_position].stars
            pearson = add_shared(pearson, stars - query.mean, cell.stars - mean)
            cosine = add_shared(cosine, stars, cell.stars)
        spread = total.squares - mean * total.stars
        neighbour.mean, neighbour.company = mean, company**2
        neighbour.kinship = (shared / np.sqrt(len(own) * len(theirs) + 1)) ** 3
        neighbour.pearson = improved_similarity(pearson, query.spread, spread, ONE_SIDED)
        neighbour.cosine = improved_similarity(cosine, query.squares, total.squares, ONE_SIDED)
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
def _propose(neighbours: np.ndarray, histories: Pool) -> tuple[np.ndarray, np.ndarray]:
    most = len(neighbours) * (2 * NEARBY + 1)
    items, weights, count = np.empty(most, np.int32), np.empty(most, np.float32), 0
    for neighbour in neighbours:
        start, match = _window(neighbour, NEARBY)
        theirs = cells_of(histories, neighbour.user)[start : neighbour.match + NEARBY + 1]
        for position, cell in enumerate(theirs):
            items[count], weights[count] = cell.item, _vote(neighbour, position - match)
            count += cell.flags & MET != 0
    return items[:count], weights[:count]


@kernel
def _describe(neighbours: np.ndarray, histories: Pool, place: np.ndarray, out: np.ndarray) -> None:
    votes, closest_votes, next_votes, fresh_votes, best_vote, agreeing_votes, voters = out[:7]
    met_before, met_ever, kin, pearson, closest_pearson, cosine, support, company = out[7:]
    cosine_support, hits = np.zeros(len(votes), np.float32), np.empty(2 * REACH + 2, np.int32)
    all_company = all_kinship = f32(1e-9)
    for rank, neighbour in enumerate(neighbours):
        all_company += neighbour.company
        all_kinship += neighbour.kinship
        start, match = _window(neighbour, REACH)
        theirs = cells_of(histories, neighbour.user)[start : neighbour.match + REACH + 1]
        for position in hits[: gather(theirs, place, hits)]:
            cell, offset = theirs[position], position - match
            at, vote = place[cell.item], _vote(neighbour, offset)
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
