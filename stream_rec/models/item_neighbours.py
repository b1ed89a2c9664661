"""Item neighbours: what users meet next to an item, and whether they rate the two alike.

When a user meets item q, k steps after item p, the pair gains DECAYᵏ: forward in p's row and
backward in q's, each unless the user dislikes the item that it leads to. If both are rated, with
deviations d from the user's mean, the pair also adds to the sums of the adjusted cosine
(Sarwar et al., 2001):

    sim(p, q) = Σᵤ dᵤₚ·dᵤq / (√Σᵤ dᵤₚ² · √Σᵤ dᵤq²)

A row is a small hash table that grows with the item's traffic, up to MOST_SLOTS. In a full bucket
the weakest pair wears down and gives way, so a row keeps the neighbours that matter.

What flows from a disliked item counts against a candidate: its share of all flow is the aversion.
"""

from typing import NamedTuple

import numpy as np

from stream_rec.kernels.jit import Record, brief_kernel, bucket_of, f32, fill, inner, kernel, u32
from stream_rec.kernels.simd import prefetch, prefetch_cells, prefetch_rows
from stream_rec.models.base import Candidates, Context, Votes, novelty
from stream_rec.models.compiled import Compiled
from stream_rec.models.places import gather
from stream_rec.state.history import NOWHERE, Query
from stream_rec.state.ragged import Pool, Ragged, cells_of, has_room, relocate
from stream_rec.state.tables import Fixed
from stream_rec.state.window import SAME_VISIT

DECAY = 0.85  # of a pair's weight, for each step between its items
RECENCY = 0.8  # of an item's say in a list, for each step back in the user's history
SLOW_RECENCY = 0.93  # the same for a second view, and for the reasons
NEAR = 10  # the latest items, which propose
FAR = 24  # and those that describe
BACKWARD = 0.6  # how much a backward count says about what comes next
WAYS = 4  # slots in a bucket
FEWEST_SLOTS = 16
MOST_SLOTS = 256
MOST_MASS = 4_000.0  # a row that has gained this much fades, so that it follows change
FADE = 0.8
PRIOR_MASS = 12.0
PRIOR_SQUARES = 3.0  # shrinks the cosine of a pair with few raters
LEAST_FLOW = 2e-4
INDIFFERENCE = 0.01  # the flow from disliked items at which, with no other, aversion is a half
REASONS = 3

PAIR = np.dtype(
    [
        ("item", "i4"),  # NOWHERE in an empty slot
        ("forward", "f4"),
        ("backward", "f4"),
        ("products", "f4"),
        ("own_squares", "f4"),
        ("other_squares", "f4"),
    ]
)
TRAFFIC = np.dtype([("mass", "f4"), ("pairs", "i4")])


class ItemNeighbours(Compiled):
    name = "item_neighbours"
    features = (
        "flow",
        "slow_flow",
        "broad_flow",
        "forward",
        "backward",
        "latest",
        "earlier",
        "lift",
        "mass",
        "liked_flow",
        "similarity",
        "deviation",
        "support",
        "aversion",
    )
    formula = {"broad_flow": 0.8, "flow": 0.2, "deviation": 0.3}  # noqa: RUF012
    penalties = {"aversion": 1.0}  # noqa: RUF012
    say = 1.0

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.pairs = self.table("pairs", Ragged("item", PAIR))
        self.traffic = self.table("traffic", Fixed("item", TRAFFIC))

    def learn(self, steps: np.ndarray, notes: np.ndarray) -> None:
        self.pairs.mark(steps["recent"])
        self.traffic.mark(steps["recent"])
        self.pairs.feed(_learn, steps, self.traffic.rows)

    def kernels(self) -> "PairKernels":
        return PairKernels(self.pairs.pool, self.traffic.rows)

    def similar(self, item: int) -> Votes:
        """Co-occurrence as a cosine, from nothing to double as the ratings disagree or agree."""
        return Votes(*_similar(*self.kernels(), item))

    def items_freed(self, freed: np.ndarray) -> None:
        _drop_pairs(self.pairs.pool, freed, self.pairs.dirty)

    def explain(self, query: Query, items: np.ndarray) -> np.ndarray:
        latest = query.recent, query.recent_stars, query.distances, query.against
        return _explain(*self.kernels(), self.context.history.tariff, *latest, items)


class PairKernels(NamedTuple):
    pool: Pool
    traffic: np.ndarray

    @kernel
    def propose(self, query: Query) -> Votes:
        most = NEAR * MOST_SLOTS
        items, weights, count = np.empty(most, np.int32), np.empty(most, np.float32), u32(0)
        prefetch_cells(self.pool, query.recent[:FAR])
        prefetch_rows(self.traffic, query.recent[:FAR])
        for back, source in enumerate(query.recent[:NEAR]):
            if query.against[back]:
                continue
            say = _say(self.traffic[source], query.distances[back])
            for pair in cells_of(self.pool, source):
                items[count], weights[count] = pair.item, say * _flow(pair)
                count = u32(count + (pair.item != NOWHERE))
        return Votes(items[:count], weights[:count])

    @kernel
    def describe(self, query: Query, candidates: Candidates, out: np.ndarray) -> None:
        (pool, traffic), (items, place, _) = self, candidates
        flow, slow_flow, broad_flow, forward, backward, latest, earlier, lift, mass = out[:9]
        liked_flow, similarity, deviation, support, aversion = out[9:]
        hits = np.empty(MOST_SLOTS + 1, np.uint32)
        prefetch_rows(traffic, items)
        for back, source in enumerate(query.recent[:FAR]):
            row, per_mass = cells_of(pool, source), _say(traffic[source], f32(0))
            recency = np.exp(f32(np.log(RECENCY)) * query.distances[back])
            slow_recency = np.exp(f32(np.log(SLOW_RECENCY)) * query.distances[back])
            rated, against = f32(query.recent_stars[back] - query.mean), query.against[back]
            for slot in hits[: gather(row, place, hits)]:
                pair = row[slot]
                at, own_flow, cosine = u32(place[pair.item]), _flow(pair), _cosine(pair)
                share = per_mass * own_flow
                if against:
                    aversion[at] += slow_recency * share
                else:
                    forward[at] += recency * per_mass * pair.forward
                    backward[at] += recency * per_mass * pair.backward
                    slow_flow[at] += slow_recency * share
                    broad_flow[at] += recency * np.sqrt(share)  # rewards links from many items
                    lift[at] += recency * own_flow
                    latest[at] += share * f32(back < 2)
                    earlier[at] += share * f32(back >= NEAR)
                if not np.isnan(rated):
                    liked_flow[at] += recency * share * rated
                    similarity[at] += cosine
                    deviation[at] += cosine * rated
                    support[at] += abs(cosine)
        for at, item in enumerate(items):
            total = f32(forward[at] + BACKWARD * backward[at] + LEAST_FLOW)
            flow[at] = np.log(total)
            liked_flow[at] /= total + aversion[at]
            aversion[at] /= aversion[at] + slow_flow[at] + f32(INDIFFERENCE)
            slow_flow[at] = np.log(slow_flow[at] + f32(4 * LEAST_FLOW))
            broad_flow[at] = np.log(broad_flow[at] + f32(np.sqrt(2 * LEAST_FLOW)))
            mass[at] = np.log(traffic[item].mass + f32(PRIOR_MASS))
            lift[at] = np.log(f32(lift[at] / (traffic[item].mass + PRIOR_MASS) + 4 * LEAST_FLOW))
            deviation[at] /= support[at] + 0.5


@kernel
def _learn(pool: Pool, steps: np.ndarray, traffic: np.ndarray) -> int:
    for done, step in enumerate(steps):
        if not has_room(pool, MOST_SLOTS):
            return done
        if step.item_side and step.gap > 0:
            _tend_row(pool, traffic[step.item], step)
            _add_pairs(pool.spans, pool.cells, traffic, step)
    return len(steps)


@inner
def _add_pairs(spans: np.ndarray, cells: np.ndarray, traffic: np.ndarray, step: Record) -> None:
    for earlier in step.recent[: step.depth]:
        _fetch(cells, spans[earlier], step.item)
        _fetch(cells, spans[step.item], earlier)
    deviation, news = step.stars - step.mean, novelty(step.gap, SAME_VISIT)
    for k in range(step.depth):
        weight = news * np.exp(f32(np.log(DECAY)) * step.distances[k])
        earlier, earlier_deviation = step.recent[k], step.recent_stars[k] - step.mean
        forward, backward = weight * f32(step.worth >= 0), weight * f32(not step.against[k])
        at = _claim(cells, spans[earlier], step.item, forward)
        if at != NOWHERE:
            cells[at].forward += forward
            _add_ratings(cells[at], earlier_deviation, deviation)
        at = _claim(cells, spans[step.item], earlier, backward)
        if at != NOWHERE:
            cells[at].backward += backward
            _add_ratings(cells[at], deviation, earlier_deviation)
        traffic[earlier].mass += forward
        traffic[step.item].mass += backward


@inner
def _add_ratings(pair: Record, own: float, other: float) -> None:
    if not np.isnan(own * other):
        pair.products += own * other
        pair.own_squares += own * own
        pair.other_squares += other * other


@inner
def _bucket(span: Record, item: int) -> tuple[int, int]:
    start = span.start + bucket_of(item, span.size // WAYS) * WAYS
    return start, start + min(WAYS, span.size)


@inner
def _fetch(cells: np.ndarray, span: Record, item: int) -> None:
    start, _ = _bucket(span, item)
    prefetch(cells[start])
    prefetch(cells[start + WAYS - 1])


@inner
def _claim(cells: np.ndarray, span: Record, item: int, weight: float) -> int:
    """The item's slot in a row. A newcomer takes the weakest slot unless that far outweighs it."""
    if not span.size:
        return NOWHERE
    start, _ = _bucket(span, item)
    weakest, least = 0, f32(np.inf)
    for way in range(WAYS):
        pair = cells[np.uint64(start + way)]
        strength = pair.forward + pair.backward - f32(1e30) * f32(pair.item == item)
        strength -= f32(pair.item == NOWHERE)
        weakest = way if strength < least else weakest
        least = min(strength, least)
    pair = cells[np.uint64(start + weakest)]
    if least > 2 * weight:
        _fade(pair, f32(1) - weight / least)
        return NOWHERE
    if pair.item != item:
        _reset(pair, item)
    return start + weakest


@inner
def _reset(pair: Record, item: int) -> None:
    pair.item = item
    pair.forward = pair.backward = pair.products = pair.own_squares = pair.other_squares = 0


@kernel
def _drop_pairs(pool: Pool, freed: np.ndarray, dirty: np.ndarray) -> None:
    for row in range(len(freed)):
        for pair in cells_of(pool, row):
            if pair.item != NOWHERE and freed[pair.item]:
                _reset(pair, NOWHERE)
                dirty[row] = True


@inner
def _fade(pair: Record, factor: float) -> None:
    pair.forward *= factor
    pair.backward *= factor


@inner
def _tend_row(pool: Pool, traffic: Record, step: Record) -> None:
    """Before an item's new pairs go in, widen its row if it is busy, and fade it if it is old."""
    size = pool.spans[step.item].size
    if size < MOST_SLOTS:
        traffic.pairs += step.depth + 2
        if traffic.pairs > size:
            _widen(pool, step.item, max(2 * size, FEWEST_SLOTS))
    if traffic.mass > MOST_MASS:
        traffic.mass *= FADE
        for pair in cells_of(pool, step.item):
            _fade(pair, FADE)


@inner
def _widen(pool: Pool, item: int, size: int) -> None:
    """Doubling splits each bucket in two, so every pair finds a slot."""
    old = cells_of(pool, item)
    relocate(pool, item, size)
    pool.spans[item].size = size
    for pair in cells_of(pool, item):
        _reset(pair, NOWHERE)
    for pair in old:
        if pair.item != NOWHERE:
            pool.cells[_claim(pool.cells, pool.spans[item], pair.item, f32(1))] = pair


@inner
def _flow(pair: Record) -> float:
    return pair.forward + f32(BACKWARD) * pair.backward


@inner
def _say(traffic: Record, distance: float) -> float:
    """What turns a row's counts into shares of the user's next event."""
    return f32(np.exp(f32(np.log(RECENCY)) * distance) / (traffic.mass + PRIOR_MASS))


@inner
def _cosine(pair: Record) -> float:
    prior = f32(PRIOR_SQUARES)
    return pair.products / np.sqrt((pair.own_squares + prior) * (pair.other_squares + prior))


@brief_kernel
def _similar(pool: Pool, traffic: np.ndarray, item: int) -> tuple[np.ndarray, np.ndarray]:
    items, weights = np.empty(MOST_SLOTS, np.int32), np.empty(MOST_SLOTS, np.float32)
    count = 0
    for pair in cells_of(pool, item):
        if pair.item != NOWHERE and _flow(pair):
            masses = (traffic[item].mass + PRIOR_MASS) * (traffic[pair.item].mass + PRIOR_MASS)
            together = (pair.forward + pair.backward) / np.sqrt(masses)
            items[count], weights[count] = pair.item, together * (1 + _cosine(pair))
            count += 1
    return items[:count], weights[:count]


@brief_kernel
def _explain(
    pool: Pool,
    traffic: np.ndarray,
    tariffs: np.ndarray,
    recent: np.ndarray,
    stars: np.ndarray,
    distances: np.ndarray,
    against: np.ndarray,
    items: np.ndarray,
) -> np.ndarray:
    reasons = np.empty((len(items), REASONS), np.int32)
    every_flow = np.zeros((len(items), min(len(recent), NEAR)), np.float32)
    for back, source in enumerate(recent[:NEAR]):
        if against[back] or stars[back] < tariffs[0].low_below:
            continue
        say = f32(SLOW_RECENCY) ** distances[back] * _say(traffic[source], f32(0))
        for at, item in enumerate(items):
            start, end = _bucket(pool.spans[source], item)
            for pair in pool.cells[start:end]:
                every_flow[at, back] += say * _flow(pair) * f32(pair.item == item)
    for flows, row in zip(every_flow, reasons):  # noqa: B905
        for place in range(REASONS):
            strongest, row[place] = 0, NOWHERE
            for back in range(len(flows)):
                if flows[back] > 0 and flows[back] >= flows[strongest]:
                    strongest, row[place] = back, recent[back]
            fill(flows[strongest : strongest + 1], 0)
    return reasons
