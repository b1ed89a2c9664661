"""The history embedding: pooled vectors of the latest items, trained to pick out the next one.

    h = Σₖ RECENCYᵏ · source(itemₖ), scaled          affinity(i) = h · target(i)

The loss is a softmax over the item met and a few drawn from recent events (Covington et al.,
2016), with AdaGrad steps. As the rivals are drawn by popularity, affinity is the log of how much
likelier than usual an item is for this user, and adding the log trend gives its probability.
"""

import numpy as np

from stream_rec.jit import Record, add_scaled, dot, f32, fill, inner, kernel, scramble
from stream_rec.models.base import Candidates, Context, Model
from stream_rec.state.history import Query
from stream_rec.state.tables import Fixed

WIDTH = 48
POOLED = 10  # latest items
RECENCY = 0.8
RIVALS = 20
MEMORY = 4096  # recent events from which rivals are drawn
RATE = 0.25
FORGETTING = 0.998  # of the squared gradients, so that steps never shrink to nothing
SPREAD = 0.1

VECTOR = np.dtype([("vector", "f4", WIDTH), ("squares", "f4")])
STREAM = np.dtype([("events", "i8"), ("items", "i4", MEMORY)])


class Embedding(Model):
    name = "embedding"
    features = ("affinity", "latest", "lasting", "likeness")
    relative = ("affinity", "latest")
    formula = {"affinity": 0.45}  # noqa: RUF012

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        seed = context.settings.seed
        self.sources = self.table("sources", Fixed("item", VECTOR, {"vector": (0, SPREAD)}, seed))
        self.targets = self.table("targets", Fixed("item", VECTOR))
        self.stream = self.table("stream", Fixed("stream", STREAM))

    def learn(self, steps: np.ndarray, notes: np.ndarray) -> None:
        if self.targets.tracking:
            self.sources.mark(steps["recent"][:, :POOLED])
            self.targets.mark(self.stream.rows["items"])
        seed = self.context.settings.seed
        _learn(self.sources.rows, self.targets.rows, self.stream.rows, steps, seed)

    def describe(self, view: Query, candidates: Candidates, out: np.ndarray) -> None:
        _describe(self.sources.rows, self.targets.rows, view.recent, candidates.items, out)


@kernel
def _learn(
    sources: np.ndarray, targets: np.ndarray, streams: np.ndarray, steps: np.ndarray, seed: int
) -> None:
    stream = streams[0]
    scratch: Record = np.empty(2, VECTOR)
    pooled, gradient = scratch
    choices, errors = np.empty(1 + RIVALS, np.int32), np.empty(1 + RIVALS, np.float32)
    for step in steps:
        if not (step.item_side and step.first):
            continue
        if step.depth and stream.events:
            recent = step.recent[: min(step.depth, POOLED)]
            _pool(sources, recent, RECENCY, pooled.vector)
            _draw(stream, step.item, seed, choices)
            _softmax_errors(targets, choices, pooled, errors)
            _move_targets(targets, choices, errors, pooled, gradient)
            _move_sources(sources, recent, gradient)
        stream.items[stream.events % MEMORY] = step.item
        stream.events += 1


@inner
def _weight(recency: float, count: int) -> float:
    """The latest item's weight, such that the squares of all `count` weights sum to one."""
    return np.sqrt((1 - recency**2) / (1 - recency ** (2 * count)))


@inner
def _pool(sources: np.ndarray, recent: np.ndarray, recency: float, pooled: np.ndarray) -> None:
    fill(pooled, 0)
    weight = _weight(recency, len(recent))
    for item in recent:
        add_scaled(pooled, weight, sources[item].vector)
        weight *= recency


@inner
def _draw(stream: Record, item: int, seed: int, choices: np.ndarray) -> None:
    choices[0] = item
    for k in range(1, len(choices)):
        draw = scramble(seed, stream.events * RIVALS + k)
        choices[k] = stream.items[(draw * min(stream.events, MEMORY)) >> 31]


@inner
def _softmax_errors(
    targets: np.ndarray, choices: np.ndarray, pooled: Record, errors: np.ndarray
) -> None:
    """The log-likelihood's gradient by each choice's affinity; the first is the right one."""
    best, total = f32(-np.inf), f32(0)
    for k, item in enumerate(choices):
        errors[k] = dot(pooled.vector, targets[item].vector)
        best = max(best, errors[k])
    for k in range(len(errors)):
        errors[k] = np.exp(errors[k] - best)
        total += errors[k]
    for k in range(len(errors)):
        errors[k] = f32(k == 0) - errors[k] / total


@inner
def _move_targets(
    targets: np.ndarray, choices: np.ndarray, errors: np.ndarray, pooled: Record, gradient: Record
) -> None:
    """Also gathers the gradient by the pooled vector."""
    fill(gradient.vector, 0)
    pooled.squares = dot(pooled.vector, pooled.vector)
    for k, item in enumerate(choices):
        add_scaled(gradient.vector, errors[k], targets[item].vector)
        _adagrad(targets[item], errors[k], pooled)


@inner
def _move_sources(sources: np.ndarray, recent: np.ndarray, gradient: Record) -> None:
    gradient.squares = dot(gradient.vector, gradient.vector)
    weight = f32(_weight(RECENCY, len(recent)))
    for item in recent:
        _adagrad(sources[item], weight, gradient)
        weight *= f32(RECENCY)


@inner
def _adagrad(row: Record, scale: float, direction: Record) -> None:
    """Step along scale · direction, with one accumulator for the whole row."""
    row.squares = f32(FORGETTING) * row.squares + scale * scale * direction.squares
    rate = f32(RATE) / np.sqrt(row.squares + f32(0.1))
    add_scaled(row.vector, rate * scale, direction.vector)


@kernel
def _describe(
    sources: np.ndarray, targets: np.ndarray, recent: np.ndarray, items: np.ndarray, out: np.ndarray
) -> None:
    if not len(recent):
        return
    affinity, latest, lasting, likeness = out
    scratch: Record = np.empty(4, VECTOR)
    usual, short, long, alike = scratch
    _pool(sources, recent[:POOLED], RECENCY, usual.vector)
    _pool(sources, recent[:3], 0.5, short.vector)
    _pool(sources, recent, 0.98, long.vector)
    _pool(targets, recent[:POOLED], RECENCY, alike.vector)
    for at, item in enumerate(items):
        target = targets[item].vector
        affinity[at] = dot(usual.vector, target)
        latest[at] = dot(short.vector, target)
        lasting[at] = dot(long.vector, target)
        likeness[at] = dot(alike.vector, sources[item].vector)
