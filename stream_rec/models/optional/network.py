"""The history network: the history embedding, with side features and a hidden layer on top.

    x = (h, categories of the latest items, their mean rating, the last rating, log length, 1)
    user = h + W₂ · relu(W₁ x)          affinity(i) = user · target(i)

h, the targets and the sampled softmax are the embedding's (Covington et al., 2016). The layers
start by adding nothing to h, and learn by the setting `optimiser`.
"""

import zlib

import numpy as np

from stream_rec.kernels.jit import Record, fill, inner, kernel
from stream_rec.kernels.simd import dot, mix
from stream_rec.models import embedding
from stream_rec.models.base import Candidates, Context
from stream_rec.models.embedding import POOLED, RECENCY, WIDTH, Embedding, Scratch
from stream_rec.models.factored import USUAL_STARS
from stream_rec.models.optimisers import Optimiser, descend, weights
from stream_rec.state.history import Query
from stream_rec.state.tables import Fixed

HIDDEN = 32
MARKS = 32  # a category is so many random signs, so any number of them fit
MEAN, LATEST, LENGTH, CONSTANT = range(WIDTH + MARKS, WIDTH + MARKS + 4)  # places in x
INPUTS = CONSTANT + 1
PACE = 0.04  # every event moves the layers, so they take a share of the learning rate
L2 = 0.01
STEEPEST = 3.0  # a longer gradient is shortened to this

LABELS = np.dtype([("marks", "f4", MARKS)])
PASS = np.dtype([("inputs", "f4", INPUTS), ("hidden", "f4", HIDDEN), ("errors", "f4", HIDDEN)])


class Network(Embedding):
    name = "network"
    features = ("affinity",)  # type: ignore[assignment]

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        settings = context.settings
        self.labels = self.table("labels", Fixed("item", LABELS))
        unit = np.dtype([("into", weights(settings, INPUTS)), ("out", weights(settings, WIDTH))])
        self._layers = self.table("layers", Fixed("stream", np.dtype([("units", unit, HIDDEN)])))
        start = np.random.default_rng(settings.seed).normal(0, INPUTS**-0.5, (HIDDEN, INPUTS))
        self.units["into"]["vector"] = start
        self.optimiser = Optimiser.of(settings.optimiser, PACE * settings.learning_rate, L2)

    @property
    def units(self) -> np.ndarray:
        """The hidden units, each with its row of W₁ and its column of W₂."""
        return self._layers.rows["units"][0]

    def item_described(self, item: int) -> None:
        hashes = [zlib.crc32(name.encode()) for name in self.context.catalogue[item].categories]
        signs = 2 * (np.array(hashes, np.int64)[:, None] >> np.arange(MARKS) & 1) - 1
        self.labels.rows["marks"][item] = signs.sum(axis=0) / np.sqrt(max(signs.size, 1))
        self.labels.mark(item)

    def learn(self, steps: np.ndarray, notes: np.ndarray) -> None:
        self.mark(steps)
        seed = self.context.settings.seed
        _learn(*self._tables(), self.stream.rows, self.optimiser, steps, seed)

    def describe(self, view: Query, candidates: Candidates, out: np.ndarray) -> None:
        if len(view.recent):
            _describe(*self._tables(), view, candidates.items, out)

    def _tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return self.sources.rows, self.targets.rows, self.labels.rows, self.units


@kernel
def _learn(
    sources: np.ndarray,
    targets: np.ndarray,
    labels: np.ndarray,
    units: np.ndarray,
    streams: np.ndarray,
    optimiser: Optimiser,
    steps: np.ndarray,
    seed: int,
) -> None:
    stream, passes, work = streams[0], np.empty(1, PASS), embedding.new_scratch()
    for step in steps:
        if not embedding.teaches(step):
            continue
        if step.depth and stream.events:
            recent = step.recent[: min(step.depth, POOLED)]
            embedding.pool(sources, recent, step.distances, step.against, RECENCY, work)
            _habits(step.recent_stars[: len(recent)], step.position, passes[0])
            _forward(labels, units, recent, passes[0], work)
            embedding.move_targets(targets, stream, step.item, seed, work)
            _backward(optimiser, units, passes[0], work.gradient[0])
            embedding.move_sources(sources, recent, work)
        embedding.remember(stream, step.item)


@inner
def _habits(recent_stars: np.ndarray, length: int, seen: Record) -> None:
    """From earlier events alone: a step's own mean holds the rating that is yet to come."""
    fill(seen.inputs, 0)
    for stars in recent_stars:
        if not np.isnan(stars):
            seen.inputs[MEAN] += (stars - USUAL_STARS) / len(recent_stars)
    if not np.isnan(recent_stars[0]):
        seen.inputs[LATEST] = recent_stars[0] - USUAL_STARS
    seen.inputs[LENGTH], seen.inputs[CONSTANT] = np.log(length + 1) / 2 - 2, 1


@inner
def _forward(
    labels: np.ndarray, units: np.ndarray, recent: np.ndarray, seen: Record, work: Scratch
) -> None:
    """Turn the pooled vector h into the user's vector."""
    user = work.pooled[0]
    mix(0, seen.inputs[:WIDTH], 1, user.vector)
    for k, item in enumerate(recent):
        mix(1, seen.inputs[WIDTH:MEAN], work.weights[k], labels[item].marks)
    for at in range(HIDDEN):
        seen.hidden[at] = max(dot(units[at].into.vector, seen.inputs), 0)
        mix(1, user.vector, seen.hidden[at], units[at].out.vector)


@inner
def _backward(optimiser: Optimiser, units: np.ndarray, seen: Record, gradient: Record) -> None:
    """Move the layers, and turn the gradient by the user's vector into the gradient by h."""
    sizes = dot(gradient.vector, gradient.vector) * dot(seen.inputs, seen.inputs)
    clipped = min(STEEPEST / np.sqrt(sizes), 1)
    for at in range(HIDDEN):
        seen.errors[at] = dot(units[at].out.vector, gradient.vector) * (seen.hidden[at] > 0)
        if seen.hidden[at]:
            descend(optimiser, units[at].out, clipped * seen.hidden[at], gradient.vector)
    for at in range(HIDDEN):
        if seen.errors[at]:
            mix(1, gradient.vector, seen.errors[at], units[at].into.vector)
            descend(optimiser, units[at].into, clipped * seen.errors[at], seen.inputs)


@kernel
def _describe(
    sources: np.ndarray,
    targets: np.ndarray,
    labels: np.ndarray,
    units: np.ndarray,
    query: Query,
    items: np.ndarray,
    out: np.ndarray,
) -> None:
    passes, work, recent = np.empty(1, PASS), embedding.new_scratch(), query.recent[:POOLED]
    embedding.pool(sources, recent, query.distances, query.against, RECENCY, work)
    _habits(query.recent_stars[:POOLED], query.met, passes[0])
    _forward(labels, units, recent, passes[0], work)
    for at, item in enumerate(items):
        out[0, at] = dot(work.pooled[0].vector, targets[item].vector)
