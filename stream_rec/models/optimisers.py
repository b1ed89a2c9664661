"""Gradient steps, written once. With g the downhill gradient, L2 penalty included:

    sgd        w += rate · g
    momentum   w += rate · v          v = 0.9·v + 0.1·g
    adagrad    w += rate · g / √s     s = s + g²
    rmsprop    w += rate · g / √s     s = 0.99·s + 0.01·g²
    adam       w += rate · v / √s     both, corrected for having started at zero

A row holds only what its optimiser remembers. Its layout is known when a kernel is compiled, so
plain SGD pays nothing for the others, in memory or in time.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_rec.kernels.jit import Record, f32, inner
from stream_rec.kernels.simd import mix
from stream_rec.settings import Settings

MOMENTUM = f32(0.9)
FADING = f32(0.99)
EPSILON = f32(0.01)  # under the root: larger than usual, as most rows get few steps
ONE = f32(1)

# So that one learning rate suits them all.
GAINS = {"sgd": 1.0, "momentum": 1.0, "adagrad": 0.9, "rmsprop": 0.15, "adam": 0.15}


class Optimiser(NamedTuple):
    rate: float
    l2: float
    fades: bool  # whether old squared gradients do

    @classmethod
    def of(cls, name: str, rate: float, l2: float) -> "Optimiser":
        return cls(f32(GAINS[name] * rate), f32(l2), name != "adagrad")


def weights(settings: Settings, width: int) -> list[Any]:
    """The fields of a row that `descend` can move."""
    name = settings.optimiser
    return [
        ("vector", "f4", (width,)),
        ("velocity", "f4", (width * (name in ("momentum", "adam")),)),
        ("squares", "f4", (width * (name in ("adagrad", "rmsprop", "adam")),)),
        ("warmth", "f4", (2 * (name == "adam"),)),  # 1 − MOMENTUMᵗ and 1 − FADINGᵗ
    ]


@inner
def descend(optimiser: Optimiser, row: Record, scale: Any, direction: np.ndarray) -> None:
    """One step, where the loss falls fastest along scale · direction."""
    if len(row.velocity) or len(row.squares):
        _descend_with_memory(optimiser, row, f32(scale), direction)
    else:
        mix(ONE - optimiser.rate * optimiser.l2, row.vector, optimiser.rate * f32(scale), direction)


@inner
def _descend_with_memory(
    optimiser: Optimiser, row: Record, scale: float, direction: np.ndarray
) -> None:
    rate = optimiser.rate
    kept, added = (FADING, ONE - FADING) if optimiser.fades else (ONE, ONE)
    unbias = ONE
    if len(row.warmth):
        row.warmth[0] += (ONE - MOMENTUM) * (ONE - row.warmth[0])
        row.warmth[1] += (ONE - FADING) * (ONE - row.warmth[1])
        rate, unbias = rate / row.warmth[0], ONE / row.warmth[1]
    for k in range(len(row.vector)):
        move = gradient = scale * direction[k] - optimiser.l2 * row.vector[k]
        if len(row.velocity):
            move = row.velocity[k] = MOMENTUM * row.velocity[k] + (ONE - MOMENTUM) * gradient
        if len(row.squares):
            row.squares[k] = kept * row.squares[k] + added * gradient * gradient
            move /= np.sqrt(unbias * row.squares[k] + EPSILON)
        row.vector[k] += rate * move
