"""The small network from which the trees start.

    score = weights · x + Σ_units output · max(0, slopes · x + bias)

Most of what the features say is smooth, and a network learns that from far fewer examples than
trees do. It learns what the fixed formula leaves unexplained, and decays towards that formula, so
few examples cannot lead it far astray. Steps are AdamW's (Loshchilov and Hutter, 2019).
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from stream_rec.kernels.jit import Record, f32, inner, kernel
from stream_rec.kernels.simd import combine, mix

UNITS = 32
PASSES, FURTHER_PASSES = 12, 6  # over the examples: from nothing, and from an earlier network
BATCH = 64  # examples
SAMPLE = 4_000  # examples from which the features are standardised
NOISE, FURTHER_NOISE = 0.5, 0.15  # that a unit's sum starts with; it wakes dead ones
LEAST_SPREAD = 1e-3  # a feature that varies less is not used
LANES = 64  # candidates that are scored together
BLOCK = np.dtype([("values", "f4", LANES)])
BIAS, OUTPUT = -2, -1  # a unit is a row: its slopes, then these

#: From some examples' scores and their index, the loss's first and second derivatives by those.
Loss = Callable[[np.ndarray, Any], tuple[np.ndarray, np.ndarray]]


class Network(NamedTuple):
    weights: np.ndarray
    units: np.ndarray  # the last has no slopes, and so adds a constant


class Rates(NamedTuple):
    """Learning rates at first. They fall to nothing."""

    weights: float
    units: float
    decay: float = 0.25  # of the weights in the first step, times √examples


class Scaling(NamedTuple):
    """Between the features as they are, and the standard scores on which steps are taken.

    A line is a row of slopes that ends with a bias.
    """

    mean: np.ndarray
    factor: np.ndarray  # 0 for a feature that does not vary

    @classmethod
    def of(cls, features: np.ndarray) -> "Scaling":
        sample = np.concatenate(features[:: len(features) // SAMPLE + 1], dtype=float)
        spread = sample.std(axis=0)
        return cls(sample.mean(axis=0), (spread > LEAST_SPREAD) / (spread + LEAST_SPREAD))

    def inputs(self, features: np.ndarray) -> np.ndarray:
        inputs = np.ones((*features.shape[:2], len(self.mean) + 1), np.float32)
        inputs[..., :-1] = (features - f32(self.mean)) * f32(self.factor)
        return inputs

    def standard(self, lines: np.ndarray) -> np.ndarray:
        slopes, biases = lines[:, :-1], lines[:, -1]
        spread = 1 / np.where(self.factor, self.factor, np.inf)
        return np.column_stack([slopes * spread, biases + slopes @ self.mean])

    def plain(self, lines: np.ndarray) -> np.ndarray:
        slopes = lines[:, :-1] * self.factor
        return np.column_stack([slopes, lines[:, -1] - slopes @ self.mean])


@kernel
def score(weights: np.ndarray, units: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Features have a row a feature and a column a candidate."""
    count = features.shape[1]
    if count % LANES:
        padded = np.zeros((len(features), count - count % LANES + LANES), np.float32)
        for k in range(len(features)):
            for at in range(count):
                padded[k, at] = features[k, at]
        features = padded
    scores: Record = np.empty(features.shape[1] // LANES + 1, BLOCK)
    sums = scores[-1].values
    for block in range(len(scores) - 1):
        own = scores[block].values
        combine(own, weights, features, block * LANES)
        for unit in units:
            combine(sums, unit, features, block * LANES)
            _add_unit(own, sums, unit[BIAS], unit[OUTPUT])
    found = np.empty(count, np.float32)
    for at in range(count):
        found[at] = scores[at // LANES].values[at % LANES]
    return found


@inner
def _add_unit(scores: np.ndarray, sums: np.ndarray, bias: float, output: float) -> None:
    for at in range(len(sums)):
        sums[at] = max(sums[at] + bias, f32(0))
    mix(1, scores, output, sums)


def fit(
    features: np.ndarray, loss: Loss, formula: np.ndarray, earlier: Network, rates: Rates, seed: int
) -> Network:
    """Features have the axes example, row and feature.

    Going on from an earlier network takes fewer passes, and keeps some of what older examples said.
    """
    rng, scaling = np.random.default_rng(seed), Scaling.of(features)
    goes_on, width = len(earlier.units) == UNITS + 1, len(formula) + 1
    units = earlier.units if goes_on else np.zeros((UNITS + 1, width + 1))
    direct = np.append((earlier.weights - formula) * goes_on, units[-1, OUTPUT])
    lines = scaling.standard(np.vstack([units[:-1, :OUTPUT], direct]))
    lines[:-1] += rng.normal(0, (FURTHER_NOISE if goes_on else NOISE) / width**0.5, (UNITS, width))

    learned = f32(lines), f32(units[:-1, OUTPUT]).copy()
    inputs, prior = scaling.inputs(features), features @ formula
    steps = (FURTHER_PASSES if goes_on else PASSES) * (len(features) // BATCH + 1)
    batches = rng.integers(len(features), size=(steps, BATCH))
    gradients = (_gradients(*learned, inputs[some], prior[some], loss, some) for some in batches)
    by_row = f32([[rates.units]] * UNITS + [[rates.weights]]), f32(rates.units)
    _descend(
        learned, gradients, np.linspace(1, 0, steps), by_row, rates.decay / len(features) ** 0.5
    )

    lines = scaling.plain(learned[0])
    constant = np.append(np.zeros(len(formula)), (1, lines[-1, -1]))
    units = np.vstack([np.column_stack([lines[:-1], learned[1]]), constant])
    return Network(f32(formula + lines[-1, :-1]), f32(units))


def _gradients(
    lines: np.ndarray,
    outputs: np.ndarray,
    inputs: np.ndarray,
    prior: np.ndarray,
    loss: Loss,
    some: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Of the loss by the lines and by the outputs. The last line goes straight into the score."""
    rows = inputs.reshape(prior.size, -1)
    sums = lines @ rows.T
    active = np.maximum(sums[:-1], 0)
    errors = loss(prior + (outputs @ active + sums[-1]).reshape(prior.shape), some)[0].ravel()
    sums[:-1], sums[-1] = (active > 0) * errors * outputs[:, None], errors
    return sums @ rows, active @ errors


def _descend(
    learned: tuple[np.ndarray, ...],
    gradients: Iterable[tuple[np.ndarray, ...]],
    paces: np.ndarray,
    rates: tuple[np.ndarray, ...],
    decay: float,
) -> None:
    """AdamW, in place."""
    moments = [np.zeros((2, *each.shape), np.float32) for each in learned]
    for step, (pace, some) in enumerate(zip(paces.tolist(), gradients, strict=True), 1):
        for values, gradient, rate, moment in zip(learned, some, rates, moments, strict=True):
            mean, square = moment
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            stride = mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-4)
            values -= pace * (rate * stride + decay * values)
