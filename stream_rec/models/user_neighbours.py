"""User neighbours: who else lately met the user's latest items, and what they met around them.

Each item keeps its latest raters and where in their histories it lies. A neighbour is a stretch of
such a history, around the match. With d the deviations from each user's mean, the improved Pearson
similarity (Wang and Li) also counts the items that only one of the two has rated:

    sim(u, v) = Σ_both dᵤ·dᵥ / (√(Σ_both dᵤ² + w·Σ_only_u dᵤ²) · √(Σ_both dᵥ² + w·Σ_only_v dᵥ²))

The improved cosine is the same with ratings for d. w = 0 gives the plain forms.
"""

from typing import NamedTuple

import numpy as np

from stream_rec.jit import Record, f32, inner, kernel, numbered, roughly_descending
from stream_rec.models.base import Candidates, Context, Model, Votes
from stream_rec.state.cells import MET
from stream_rec.state.history import NOWHERE, Query, find
from stream_rec.state.ragged import Pool, Ragged, cells_of, lengthen

RATERS = 64  # kept for each item
MATCHED = 8  # of the user's latest items, whose raters are looked at
RECENCY = 0.8  # of an item's weight, for each step back in the user's history
STALENESS = 0.98  # of a rater's weight, for each later rater of the item
NEIGHBOURS = 40
CLOSEST = 8
BEHIND, AHEAD = 12, 20  # how far a stretch reaches from its match
NEARNESS = 0.88  # of a vote, for each step from the match
ONE_SIDED = 0.1  # w in the formula
LEAST_VOTE = 1e-3

RATER = np.dtype([("user", "i4"), ("position", "i4")])
NEIGHBOUR = np.dtype(
    [
        ("user", "i4"),
        ("match", "i4"),  # a position in their history
        ("overlap", "f4"),
        ("pearson", "f4"),
        ("cosine", "f4"),
        ("first_vote", "i4"),
        ("votes", "i4"),
    ]
)
_BACK = (RECENCY ** np.arange(64)).astype(np.float32)
_AWAY = (NEARNESS ** np.arange(64)).astype(np.float32)


class Neighbourhood(NamedTuple):
    """The neighbours, and a vote for each item of their stretches."""

    neighbours: np.ndarray
    items: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray  # from the match
    deviations: np.ndarray


class UserNeighbours(Model):
    name = "user_neighbours"
    features = (
        "votes",
        "closest_votes",
        "next_votes",
        "past_votes",
        "voters",
        "best_vote",
        "agreeing_votes",
        "pearson",
        "pearson_support",
        "cosine",
        "overlap",
    )
    relative = ("votes", "next_votes")
    formula = {"votes": 0.5, "pearson": 0.3}  # noqa: RUF012
    say = 1.0

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.raters = self.table("raters", Ragged("item", RATER))

    def learn(self, steps: np.ndarray, notes: np.ndarray) -> None:
        while (done := _learn(self.raters.pool, steps)) < len(steps):
            self.raters.make_room()
            steps = steps[done:]

    def consider(self, query: Query) -> Neighbourhood:
        history = self.context.history
        return _consider(self.raters.pool, history.cells.pool, history.totals.rows, query)

    def propose(self, view: Neighbourhood) -> Votes:
        return Votes(view.items, view.weights)

    def describe(self, view: Neighbourhood, candidates: Candidates, out: np.ndarray) -> None:
        _describe(view, candidates.place, out)

    def forget(self, user: int) -> None:
        items = self.context.history.cells[user]["item"].copy()
        self.raters.mark(items)
        _drop_rater(self.raters.pool, items, user)

    def users_moved(self) -> None:
        state, histories = self.context.state, self.context.history.cells
        users, items = np.arange(state.users.count), np.arange(state.items.count)
        packed = histories.dump(users)
        cells = packed.data.view(histories.pool.cells.dtype)
        sizes = packed.lengths // cells.itemsize
        steps = np.ones(
            len(cells), [*RATER.descr, ("item", "i4"), ("first", "?"), ("user_side", "?")]
        )
        steps["user"], steps["item"] = np.repeat(users, sizes), cells["item"]
        steps["position"] = np.arange(len(cells)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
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
def _consider(raters: Pool, histories: Pool, totals: np.ndarray, query: Query) -> Neighbourhood:
    neighbours = _find_neighbours(raters, query)
    most = len(neighbours) * (BEHIND + AHEAD + 1)
    found = Neighbourhood(
        neighbours,
        np.empty(most, np.int32),
        np.empty(most, np.float32),
        np.empty(most, np.int32),
        np.empty(most, np.float32),
    )
    count = 0
    for neighbour in neighbours:
        neighbour.first_vote = count
        _read_stretch(
            neighbour, cells_of(histories, neighbour.user), totals[neighbour.user], query, found
        )
        count += neighbour.votes
    return Neighbourhood(
        neighbours, found.items[:count], found.weights[:count], found.offsets, found.deviations
    )


@inner
def _find_neighbours(raters: Pool, query: Query) -> np.ndarray:
    """The raters who share most of the latest items, each matched at the latest one shared."""
    most = MATCHED * RATERS
    users, positions = np.empty(most, np.int32), np.empty(most, np.int32)
    weights, count = np.empty(most, np.float32), 0
    for back, item in enumerate(query.recent[:MATCHED]):
        weight = _BACK[back]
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
        shared[numbers[at]] += weights[at] * (1.0 if apart <= AHEAD else 0.3)
    order = roughly_descending(shared * shared)[:NEIGHBOURS]
    neighbours = np.empty(len(order), NEIGHBOUR)
    for place, number in enumerate(order):
        neighbour = neighbours[place]
        neighbour.user, neighbour.match = users[first_at[number]], positions[first_at[number]]
        neighbour.overlap = shared[number]
    return neighbours


@inner
def _read_stretch(
    neighbour: Record, cells: np.ndarray, totals: Record, query: Query, found: Neighbourhood
) -> None:
    """Compare the stretch with the user's history, and cast its votes."""
    mean = totals.stars / max(totals.ratings, 1)
    pearson = cosine = (0.0, 0.0, 0.0, 0.0)
    vote, overlap = neighbour.first_vote, 0.0
    for position in range(
        max(neighbour.match - BEHIND, 0), min(neighbour.match + AHEAD + 1, len(cells))
    ):
        cell, offset = cells[position], position - neighbour.match
        if not cell.flags & MET:
            continue
        own, own_stars = find(query.cells, cell.item), np.nan
        if own != NOWHERE:
            own_stars = query.cells[own].stars
            overlap += _BACK[min(len(query.cells) - 1 - own, 63)] * np.sqrt(_AWAY[abs(offset)])
        pearson = add_to_similarity(pearson, own_stars - query.mean, cell.stars - mean)
        cosine = add_to_similarity(cosine, own_stars, cell.stars)
        found.items[vote], found.weights[vote] = cell.item, _AWAY[abs(offset)]
        found.offsets[vote], found.deviations[vote] = offset, cell.stars - mean
        vote += 1
    neighbour.votes = vote - neighbour.first_vote
    neighbour.pearson = improved_similarity(pearson, query.spread, ONE_SIDED)
    neighbour.cosine = improved_similarity(cosine, query.squares, ONE_SIDED)
    neighbour.overlap = overlap * neighbour.overlap
    for at in range(neighbour.first_vote, vote):
        found.weights[at] *= neighbour.overlap * (1.0 if found.offsets[at] > 0 else 0.6)


Sums = tuple[float, float, float, float]


@inner
def add_to_similarity(sums: Sums, own: float, theirs: float) -> Sums:
    """Add one of the neighbour's items; `own` is NaN if the user has not rated it."""
    products, own_shared, theirs_shared, theirs_only = sums
    if np.isnan(theirs):
        return sums
    if np.isnan(own):
        return products, own_shared, theirs_shared, theirs_only + theirs * theirs
    return (
        products + own * theirs,
        own_shared + own * own,
        theirs_shared + theirs * theirs,
        theirs_only,
    )


@inner
def improved_similarity(sums: Sums, own_squares: float, one_sided: float) -> float:
    products, own_shared, theirs_shared, theirs_only = sums
    own = own_shared + one_sided * max(own_squares - own_shared, 0.0)
    norms = np.sqrt(own * (theirs_shared + one_sided * theirs_only))
    return products / norms if norms > 1e-6 else 0.0


@kernel
def _describe(found: Neighbourhood, place: np.ndarray, out: np.ndarray) -> None:
    votes, closest_votes, next_votes, past_votes, voters, best_vote, agreeing_votes = out[:7]
    pearson, pearson_support, cosine, overlap = out[7:]
    cosine_support, total = np.zeros(len(votes), np.float32), 1e-9
    for rank, neighbour in enumerate(found.neighbours):
        total += neighbour.overlap
        for vote in range(neighbour.first_vote, neighbour.first_vote + neighbour.votes):
            at, weight, offset = place[found.items[vote]], found.weights[vote], found.offsets[vote]
            if at == NOWHERE:
                continue
            votes[at] += weight
            closest_votes[at] += weight * (rank < CLOSEST)
            next_votes[at] += weight * (0 < offset <= 4)
            past_votes[at] += weight * (offset < 0)
            voters[at] += 1
            best_vote[at] = max(best_vote[at], weight)
            agreeing_votes[at] += weight * neighbour.pearson
            if not np.isnan(found.deviations[vote]):
                pearson[at] += neighbour.pearson * found.deviations[vote]
                pearson_support[at] += abs(neighbour.pearson)
                cosine[at] += neighbour.cosine * found.deviations[vote]
                cosine_support[at] += neighbour.cosine
    for at in range(len(votes)):
        votes[at] = np.log(votes[at] / total + 10 * LEAST_VOTE)
        closest_votes[at] /= total
        next_votes[at] /= total
        past_votes[at] /= total
        agreeing_votes[at] /= total
        pearson[at] /= pearson_support[at] + 0.3
        cosine[at] /= cosine_support[at] + 0.5
        overlap[at] = total
