"""The history embedding: pooled vectors of the latest items, trained to pick out the next one.

    h = Σₖ RECENCY^distanceₖ · source(itemₖ), scaled          affinity(i) = h · target(i)

The loss is a softmax over the item met and a few drawn from recent events (Covington et al.,
2016), with AdaGrad steps. As the negatives are drawn by popularity, affinity is the log of how much
likelier than usual an item is for this user, and adding the log trend gives its probability.
Disliked items are left out on both sides.
"""

from typing import NamedTuple

import numpy as np

from stream_rec.kernels.jit import Record, f32, fill, inner, kernel, scramble
from stream_rec.kernels.simd import dot, mix, prefetch_rows
from stream_rec.models.base import Candidates, Context
from stream_rec.models.compiled import Compiled
from stream_rec.state.history import QUERY_DEPTH, Query
from stream_rec.state.tables import Fixed
from stream_rec.state.window import SAME_VISIT

WIDTH = 64
POOLED = 10  # latest items
RECENCY = 0.8
SHORT_RECENCY, LONG_RECENCY = 0.5, 0.98  # for two more views of the same vectors
NEGATIVES = 31
MEMORY = 16_384  # recent events from which negatives are drawn
RATE = 0.75
L2 = 0.03
FORGETTING = 0.998  # of the squared gradients, so that steps never shrink to nothing
SPREAD = 0.1

VECTOR = np.dtype([("vector", "f4", WIDTH), ("squares", "f4")])
STREAM = np.dtype([("events", "i8"), ("items", "i4", MEMORY)])


class Scratch(NamedTuple):
    """Working space for one step or one query."""

    pooled: np.ndarray  # one VECTOR
    gradient: np.ndarray  # of the log-likelihood by the pooled vector
    weights: np.ndarray  # of the pooled items
    choices: np.ndarray  # the item met, then its negatives
    errors: np.ndarray


class Embedding(Compiled):
    name = "embedding"
    features = ("affinity", "latest", "lasting", "likeness")
    formula = {"affinity": 0.35}  # noqa: RUF012

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        seed = context.settings.seed
        self.sources = self.table("sources", Fixed("item", VECTOR, {"vector": (0, SPREAD)}, seed))
        self.targets = self.table("targets", Fixed("item", VECTOR))
        self.stream = self.table("stream", Fixed("stream", STREAM))
        self._negatives_marked: int | None = None

    def learn(self, steps: np.ndarray, notes: np.ndarray) -> None:
        self.mark(steps)
        seed = self.context.settings.seed
        _learn(self.sources.rows, self.targets.rows, self.stream.rows, steps, seed)

    def mark(self, steps: np.ndarray) -> None:
        """Before learning: steps also move their recent items, and any item may be a negative.

        One that joins the negatives later is a step's item, and so is marked anyway.
        """
        self.sources.mark(steps["recent"][:, :POOLED])
        if self.targets.tracking and self._negatives_marked != self.targets.epoch:
            self.targets.mark(self.stream.rows["items"])
            self._negatives_marked = self.targets.epoch

    def items_freed(self, freed: np.ndarray) -> None:
        """Other recent items stand in for the freed ones as negatives."""
        stream = self.stream.rows[0]
        negatives = stream["items"][: stream["events"]]
        gone = freed[negatives]
        negatives[gone] = np.resize(negatives[~gone], gone.sum())
        stream["events"] *= not gone.all()
        self._negatives_marked = None

    def kernels(self) -> "EmbeddingKernels":
        return EmbeddingKernels(self.sources.rows, self.targets.rows)


class EmbeddingKernels(NamedTuple):
    sources: np.ndarray
    targets: np.ndarray

    @kernel
    def describe(self, query: Query, candidates: Candidates, out: np.ndarray) -> None:
        (sources, targets), items, recent = self, candidates.items, query.recent
        affinity, latest, lasting, likeness = out
        work = new_scratch()
        prefetch_rows(targets, items)
        prefetch_rows(sources, items)
        for pooled_rows, scored_rows, depth, recency, values in (
            (sources, targets, POOLED, RECENCY, affinity),
            (sources, targets, POOLED, SHORT_RECENCY, latest),
            (sources, targets, len(recent), LONG_RECENCY, lasting),
            (targets, sources, POOLED, RECENCY, likeness),
        ):
            pool(pooled_rows, recent[:depth], query.distances, query.against, recency, work)
            for at, item in enumerate(items):
                values[at] = dot(work.pooled[0].vector, scored_rows[item].vector)


@kernel
def new_scratch() -> Scratch:
    vectors, choices = np.empty(2, VECTOR), np.empty(1 + NEGATIVES, np.int32)
    weights, errors = np.empty(QUERY_DEPTH, np.float32), np.empty(1 + NEGATIVES, np.float32)
    return Scratch(vectors[:1], vectors[1:], weights, choices, errors)


@kernel
def _learn(
    sources: np.ndarray, targets: np.ndarray, streams: np.ndarray, steps: np.ndarray, seed: int
) -> None:
    stream, work = streams[0], new_scratch()
    for step in steps:
        if not teaches(step):
            continue
        if step.depth and stream.events:
            recent = step.recent[: min(step.depth, POOLED)]
            pool(sources, recent, step.distances, step.against, RECENCY, work)
            move_targets(targets, stream, step.item, seed, work)
            move_sources(sources, recent, work)
        remember(stream, step.item)


@inner
def teaches(step: Record) -> bool:
    return step.item_side and step.gap >= SAME_VISIT and step.worth >= 0


@inner
def remember(stream: Record, item: int) -> None:
    stream.items[stream.events % MEMORY] = item
    stream.events += 1


@inner
def pool(
    rows: np.ndarray,
    recent: np.ndarray,
    distances: np.ndarray,
    against: np.ndarray,
    recency: float,
    work: Scratch,
) -> None:
    """Sum the items' vectors, with weights that fall with distance and whose squares sum to one."""
    pooled, weights, squares = work.pooled[0].vector, work.weights, f32(1e-30)
    for k in range(len(recent)):
        weights[k] = np.exp(f32(np.log(recency)) * min(distances[k] - distances[0], f32(40)))
        weights[k] *= not against[k]
        squares += weights[k] ** 2
    fill(pooled, 0)
    for k, item in enumerate(recent):
        weights[k] /= np.sqrt(squares)
        mix(1, pooled, weights[k], rows[item].vector)


@inner
def move_targets(targets: np.ndarray, stream: Record, item: int, seed: int, work: Scratch) -> None:
    """Draw negatives, favour the item over them, and leave the gradient by the pooled vector."""
    choices, errors, pooled, gradient = work.choices, work.errors, work.pooled[0], work.gradient[0]
    choices[0] = item
    for k in range(1, len(choices)):
        draw = scramble(seed, stream.events * NEGATIVES + k)
        choices[k] = stream.items[(draw * min(stream.events, MEMORY)) >> 31]
    prefetch_rows(targets, choices)
    for k, choice in enumerate(choices):
        errors[k] = dot(pooled.vector, targets[choice].vector)
    _softmax_errors(errors)
    fill(gradient.vector, 0)
    pooled.squares = dot(pooled.vector, pooled.vector)
    for k, choice in enumerate(choices):
        mix(1, gradient.vector, errors[k], targets[choice].vector)
        _adagrad(targets[choice], errors[k], pooled)


@inner
def _softmax_errors(affinities: np.ndarray) -> None:
    """Replace each by the log-likelihood's gradient; the first is the right choice."""
    best, total = f32(-np.inf), f32(0)
    for affinity in affinities:
        best = max(best, affinity)
    for k in range(len(affinities)):
        affinities[k] = np.exp(max(affinities[k] - best, f32(-20)))
        total += affinities[k]
    for k in range(len(affinities)):
        affinities[k] = f32(k == 0) - affinities[k] / total


@inner
def move_sources(sources: np.ndarray, recent: np.ndarray, work: Scratch) -> None:
    gradient = work.gradient[0]
    gradient.squares = dot(gradient.vector, gradient.vector)
    for k, item in enumerate(recent):
        _adagrad(sources[item], work.weights[k], gradient)


@inner
def _adagrad(row: Record, scale: float, direction: Record) -> None:
    """Step along scale · direction, with one accumulator for the whole row."""
    row.squares = f32(FORGETTING) * row.squares + scale * scale * direction.squares
    stride = scale * f32(RATE) / np.sqrt(row.squares + f32(0.1))
    mix(f32(1) - f32(L2) * abs(stride), row.vector, stride, direction.vector)
