"""Training the sequence model: a GRU (Cho et al., 2014) that picks out each next item.

    x = vector(item) + mood(rating) + pace(time since the visit before)
    r, z = σ(x·W + h·U)        c = tanh(x·W + r ⊙ h·U)        h ← z ⊙ h + (1 − z) ⊙ c

The loss is a softmax of h · vector(i) + bias(i) over the next item and some negatives, which are
drawn from the visits and so by popularity. Steps are Adam's, at a rate that falls to nothing.
"""

from typing import NamedTuple

import numpy as np

from stream_rec.kernels.jit import f32, kernel

WIDTH = 64
MOODS, PACES = 7, 8
LENGTH = 24  # visits in a run
BATCH = 16  # runs
NEGATIVES = 256  # shared by a batch
RATE = 0.025
DECAY = 0.05  # of the weights, times the rate
DROPOUT = 0.15
SPREAD = 0.05
EPSILON = 0.1  # larger than usual, as most rows get few steps

_GATES = slice(2 * WIDTH)  # r and z, among the three
_CANDIDATE = slice(2 * WIDTH, None)


class Weights(NamedTuple):
    items: np.ndarray  # a row an item: its vector, then its bias
    signs: np.ndarray  # the moods, then the paces
    inputs: np.ndarray  # W
    recurrent: np.ndarray  # U

    @classmethod
    def random(cls, items: int, rng: np.random.Generator) -> "Weights":
        shapes = (items, WIDTH + 1), (MOODS + PACES, WIDTH), *[(WIDTH, 3 * WIDTH)] * 2
        spreads = SPREAD, SPREAD, WIDTH**-0.5, WIDTH**-0.5
        return cls(*(f32(rng.normal(0, *each)) for each in zip(spreads, shapes, strict=True)))


class Runs(NamedTuple):
    """Stretches of sequences. Each array has a row for a step and a column for a run."""

    items: np.ndarray
    moods: np.ndarray
    paces: np.ndarray
    goes_on: np.ndarray  # 0 where a user's sequence starts
    targets: np.ndarray  # the next items
    weights: np.ndarray  # of those in the loss


def gradients(
    weights: Weights, runs: Runs, negatives: np.ndarray, kept: np.ndarray
) -> tuple[float, np.ndarray, Weights]:
    """The loss, the item rows that it depends on, and its gradient. `kept` is the dropout mask."""
    signs = np.eye(MOODS + PACES, dtype=kept.dtype)
    signs = signs[runs.moods] + signs[MOODS + runs.paces]
    inputs = (weights.items[runs.items, :WIDTH] + signs @ weights.signs) * kept
    states, memory = _forward(weights, inputs, runs.goes_on)
    loss, by_state, by_target, by_negative = _softmax(weights, _flat(states), runs, negatives)
    by_sums, by_recurrent = _backward(weights, by_state.reshape(states.shape), memory, runs.goes_on)
    by_input = (by_sums @ weights.inputs.T) * _flat(kept)
    named = np.concatenate([runs.items.ravel(), runs.targets.ravel(), negatives])
    rows, at = np.unique(named, return_inverse=True)
    by_item = np.zeros((len(rows), WIDTH + 1), kept.dtype)
    for start, part in ((0, by_input), (len(by_input), by_target), (-len(negatives), by_negative)):
        _add_rows(by_item, at[start:][: len(part)], part)
    by_signs, by_inputs = _flat(signs).T @ by_input, _flat(inputs).T @ by_sums
    return loss, rows, Weights(by_item, by_signs, by_inputs, by_recurrent)


def _forward(
    weights: Weights, inputs: np.ndarray, goes_on: np.ndarray
) -> tuple[np.ndarray, list[tuple[np.ndarray, ...]]]:
    memory: list[tuple[np.ndarray, ...]] = []
    states, state = np.empty_like(inputs), np.zeros_like(inputs[0])
    for step, sums in enumerate((_flat(inputs) @ weights.inputs).reshape(*goes_on.shape, -1)):
        before = state * goes_on[step, :, None]
        recurrent = before @ weights.recurrent
        gates = 0.5 + 0.5 * np.tanh(0.5 * (sums[:, _GATES] + recurrent[:, _GATES]))
        candidate = np.tanh(sums[:, _CANDIDATE] + gates[:, :WIDTH] * recurrent[:, _CANDIDATE])
        states[step] = state = candidate + gates[:, WIDTH:] * (before - candidate)
        memory.append((before, recurrent[:, _CANDIDATE], gates, candidate))
    return states, memory


def _backward(
    weights: Weights,
    by_states: np.ndarray,
    memory: list[tuple[np.ndarray, ...]],
    goes_on: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The gradients by x·W at every step, and by U."""
    by_sums, by_recurrent = np.empty((2, *goes_on.shape, 3 * WIDTH), by_states.dtype)
    carried, turned = np.zeros_like(by_states[0]), weights.recurrent.T.copy()
    for step in reversed(range(len(memory))):
        before, recurrent, gates, candidate = memory[step]
        by_state, sums = by_states[step] + carried, by_sums[step]
        passed = by_state * gates[:, WIDTH:]
        sums[:, _CANDIDATE] = by_candidate = (by_state - passed) * (1 - candidate * candidate)
        sums[:, :WIDTH] = by_candidate * recurrent
        sums[:, WIDTH : 2 * WIDTH] = by_state * (before - candidate)
        sums[:, _GATES] *= gates * (1 - gates)
        by_recurrent[step] = sums
        by_recurrent[step, :, _CANDIDATE] *= gates[:, :WIDTH]
        carried = (passed + by_recurrent[step] @ turned) * goes_on[step, :, None]
    befores = np.concatenate([before for before, *_ in memory])
    return _flat(by_sums), befores.T @ _flat(by_recurrent)


def _softmax(
    weights: Weights, states: np.ndarray, runs: Runs, negatives: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """The loss, and its gradients by the states, the targets' rows and the negatives' rows."""
    states = np.column_stack([states, np.ones(len(states), states.dtype)])
    targets, others = weights.items[runs.targets.ravel()], weights.items[negatives]
    odds = states @ others.T
    odds -= np.einsum("tk,tk->t", states, targets)[:, None]
    np.exp(np.minimum(odds, 30, out=odds), out=odds)
    total, counts = 1 + odds.sum(axis=1, keepdims=True), runs.weights.reshape(-1, 1)
    odds *= counts / total
    missed = counts * (1 - 1 / total)
    by_state = (odds @ others - missed * targets)[:, :WIDTH]
    return float((counts * np.log(total)).sum()), by_state, -missed * states, odds.T @ states


@kernel
def _add_rows(totals: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    for at, row in enumerate(rows):
        for k in range(values.shape[1]):
            totals[row, k] += values[at, k]


def _flat(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1, array.shape[-1])


def train(weights: Weights, tokens: Runs, starts: np.ndarray, rng: np.random.Generator) -> None:
    """In place. `tokens` are all sequences end to end, and `starts` has a row for each batch."""
    moments = [np.zeros((2, *each.shape), np.float32) for each in weights]
    masks = f32(rng.random((4 * LENGTH, BATCH, WIDTH)) > DROPOUT) / f32(1 - DROPOUT)
    drawn = starts.ravel()
    for step, some in enumerate(starts):
        places = some + np.arange(LENGTH)[:, None]
        runs = Runs(*(column.take(places, mode="wrap") for column in tokens))
        places = rng.choice(drawn, NEGATIVES) + rng.integers(LENGTH, size=NEGATIVES)
        kept = masks[rng.integers(3 * LENGTH) :][:LENGTH]
        _, rows, found = gradients(weights, runs, tokens.items.take(places, mode="wrap"), kept)
        rate = RATE * min((step + 1) / 20, 1 - step / len(starts))
        for values, gradient, moment in zip(weights, found, moments, strict=True):
            own = rows if values is weights.items else np.arange(len(values))
            _adam(values, own, gradient, moment, f32(rate), f32(1 - 0.99 ** (step + 1)))


@kernel
def _adam(
    values: np.ndarray,
    rows: np.ndarray,
    gradients: np.ndarray,
    moments: np.ndarray,
    rate: float,
    warmth: float,
) -> None:
    for at, row in enumerate(rows):
        own, gradient, mean, square = values[row], gradients[at], moments[0, row], moments[1, row]
        for k in range(len(own)):
            mean[k] += f32(0.2) * (gradient[k] - mean[k])
            square[k] += f32(0.01) * (gradient[k] * gradient[k] - square[k])
            stride = mean[k] / (np.sqrt(square[k] / warmth) + f32(EPSILON))
            own[k] -= rate * (stride + f32(DECAY) * own[k])
