"""Training the sequence model: a linear recurrence (Yue et al., 2024) that predicts the next item.

    x = vector(item) + mood(rating) + pace(time since the visit before)
    h ← σ(keep(pace)) ⊙ h + x
    y = DIRECT · h + max(0, h · W + b) · V

The state is linear, so a step through time needs no matrix. The loss is a softmax of
y · vector(i) + bias(i) over the next item and some negatives, which are drawn from the visits and
so by popularity. Steps are Adam's, at a rate that falls to nothing.
"""

from typing import NamedTuple

import numpy as np

from stream_rec.kernels.jit import f32, kernel, numbered

WIDTH = 64
MOODS, PACES = 7, 8
DIRECT = 0.25
FIRST_KEEP = 1.4  # σ of it is 0.8
LENGTH = 32  # visits in a run
BATCH = 12  # runs
NEGATIVES = 256  # shared by a batch
RATE = 0.022
MATRIX_PACE = 0.3  # of the rate, for the weights that every step moves
DECAY = 0.04  # of the weights, times the rate
DROPOUT = 0.15
SPREAD = 0.05
EPSILON = 0.1  # larger than usual, as most rows get few steps
SURE = 30  # log odds at which nothing is left to learn


class Weights(NamedTuple):
    items: np.ndarray  # a row an item: its vector, then its bias
    keep: np.ndarray  # a row a pace
    signs: np.ndarray  # the moods, then the paces
    hidden: np.ndarray  # W, and b as its last row
    output: np.ndarray  # V

    @property
    def shares(self) -> np.ndarray:
        """How much of the state is kept at each pace."""
        return 1 / (1 + np.exp(-self.keep))

    @classmethod
    def random(cls, items: int, rng: np.random.Generator) -> "Weights":
        def drawn(rows: int, spread: float, width: int = WIDTH) -> np.ndarray:
            return f32(rng.normal(0, spread, (rows, width)))

        return cls(
            drawn(items, SPREAD, WIDTH + 1),
            np.full((PACES, WIDTH), FIRST_KEEP, np.float32),
            drawn(MOODS + PACES, SPREAD),
            drawn(WIDTH + 1, WIDTH**-0.5),
            drawn(WIDTH, 0.3 * WIDTH**-0.5),
        )


class Runs(NamedTuple):
    """Stretches of sequences end to end. Each array has an entry for each visit."""

    items: np.ndarray
    moods: np.ndarray
    paces: np.ndarray
    goes_on: np.ndarray  # false where a run or a user's sequence starts
    targets: np.ndarray  # the next items
    weights: np.ndarray  # of those in the loss


def forward(weights: Weights, runs: Runs, kept: np.ndarray) -> tuple[np.ndarray, ...]:
    """y, the hidden layer and h after each visit. `kept` is the dropout mask."""
    states = weights.items[runs.items, :WIDTH]
    states += weights.signs[runs.moods] + weights.signs[MOODS + runs.paces]
    states *= kept
    _scan(states, weights.shares, runs.paces, runs.goes_on)
    active = np.maximum(states @ weights.hidden[:-1] + weights.hidden[-1], 0)
    return DIRECT * states + active @ weights.output, active, states


def gradients(
    weights: Weights, runs: Runs, negatives: np.ndarray, kept: np.ndarray
) -> tuple[float, np.ndarray, Weights]:
    """The loss, the item rows that it depends on, and its gradient."""
    named = np.concatenate([runs.items, runs.targets, negatives])
    numbers, count = numbered(named)
    rows, keep = np.empty(count, np.int32), weights.shares
    rows[numbers] = named
    inputs, targets, others = np.split(numbers, [len(runs.items), 2 * len(runs.items)])
    outputs, active, states = forward(weights, runs, kept)
    by_item = np.zeros((count, WIDTH + 1), kept.dtype)
    loss, by_output = _softmax(weights.items[rows], outputs, runs, inputs, targets, others, by_item)
    by_sum = (by_output @ weights.output.T) * (active > 0)
    by_input = DIRECT * by_output + by_sum @ weights.hidden[:-1].T
    by_keep = _scan_back(by_input, states, keep, runs.paces, runs.goes_on) * keep * (1 - keep)
    by_input *= kept
    by_signs = np.zeros_like(weights.signs)
    _add_rows(by_item, inputs, by_input)
    _add_rows(by_signs, runs.moods, by_input)
    _add_rows(by_signs[MOODS:], runs.paces, by_input)
    by_hidden = np.vstack([states.T @ by_sum, by_sum.sum(axis=0)])
    return loss, rows, Weights(by_item, by_keep, by_signs, by_hidden, active.T @ by_output)


def _softmax(
    items: np.ndarray,
    outputs: np.ndarray,
    runs: Runs,
    inputs: np.ndarray,
    targets: np.ndarray,
    negatives: np.ndarray,
    by_item: np.ndarray,
) -> tuple[float, np.ndarray]:
    """The loss and its gradient by the outputs. That by the items is added to `by_item`."""
    outputs = np.column_stack([outputs, np.ones(len(outputs), outputs.dtype)])
    negatives, times = np.unique(negatives, return_counts=True)
    chosen, others = items[targets], items[negatives]
    others[:, -1] += np.log(times)
    odds = outputs @ others.T
    _against_targets(odds, np.einsum("tk,tk->t", outputs, chosen), inputs, negatives, len(items))
    np.exp(odds, out=odds)
    total, counts = 1 + odds @ np.ones((len(others), 1), odds.dtype), runs.weights[:, None]
    shares, missed = counts / total, counts * (1 / total - 1)
    _add_rows(by_item, targets, missed * outputs)
    _add_rows(by_item, negatives, odds.T @ (shares * outputs))
    by_output = shares * (odds @ others) + missed * chosen
    return float((counts * np.log(total)).sum()), by_output[:, :WIDTH].copy()


@kernel
def _against_targets(
    scores: np.ndarray, targets: np.ndarray, inputs: np.ndarray, negatives: np.ndarray, items: int
) -> None:
    """Turn the negatives' scores into log odds. An item that the run has had is no negative:
    other features say whether a user comes back to it."""
    columns = np.zeros(items, np.int32)  # plus one
    for column, item in enumerate(negatives):
        columns[item] = column + 1
    for at, row in enumerate(scores):
        for k in range(len(row)):
            row[k] = min(row[k] - targets[at], f32(SURE))
    for at, item in enumerate(inputs):
        start = at - at % LENGTH
        for later in range(max(at - 1, start), start + LENGTH if columns[item] else 0):
            scores[later, columns[item] - 1] = -SURE


@kernel
def _scan(states: np.ndarray, keep: np.ndarray, paces: np.ndarray, goes_on: np.ndarray) -> None:
    """From the inputs to the states, in place."""
    for at in range(1, len(states)):
        state, before, kept = states[at], states[at - 1], keep[paces[at]]
        for k in range(len(state) * goes_on[at]):
            state[k] += kept[k] * before[k]


@kernel
def _scan_back(
    errors: np.ndarray, states: np.ndarray, keep: np.ndarray, paces: np.ndarray, goes_on: np.ndarray
) -> np.ndarray:
    """From the gradient by the states to that by the inputs, in place. Returns that by `keep`."""
    by_keep = np.zeros(keep.shape, keep.dtype)
    for at in range(len(states) - 1, 0, -1):
        error, earlier, before = errors[at], errors[at - 1], states[at - 1]
        kept, by_kept = keep[paces[at]], by_keep[paces[at]]
        for k in range(len(error) * goes_on[at]):
            by_kept[k] += error[k] * before[k]
            earlier[k] += error[k] * kept[k]
    return by_keep


@kernel
def _add_rows(totals: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    for at, row in enumerate(rows):
        total, value = totals[row], values[at]
        for k in range(len(value)):
            total[k] += value[k]


def train(weights: Weights, visits: Runs, starts: np.ndarray, rng: np.random.Generator) -> None:
    """In place. `visits` are all sequences end to end, and `starts` has a row for each batch."""
    moments = [np.zeros((2, *each.shape), np.float32) for each in weights]
    size, drawn = LENGTH * BATCH, starts.ravel()
    masks = f32(rng.random((4 * size, WIDTH)) > DROPOUT) / f32(1 - DROPOUT)
    for step, some in enumerate(starts):
        places = (some[:, None] + np.arange(LENGTH)).ravel() % len(visits.items)
        runs = Runs(*(column[places] for column in visits))
        runs.goes_on[::LENGTH] = False
        places = rng.choice(drawn, NEGATIVES) + rng.integers(LENGTH, size=NEGATIVES)
        negatives = visits.items[places % len(visits.items)]
        _, rows, found = gradients(weights, runs, negatives, masks[rng.integers(3 * size) :][:size])
        rate, warmth = RATE * min((step + 1) / 20, 1 - step / len(starts)), 1 - 0.99 ** (step + 1)
        for values, gradient, moment in zip(weights, found, moments, strict=True):
            own = rows if values is weights.items else np.arange(len(values), dtype=np.int32)
            pace = 1 if values is weights.items or values is weights.keep else MATRIX_PACE
            _adam(values, own, gradient, moment, f32(pace * rate), f32(warmth))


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
