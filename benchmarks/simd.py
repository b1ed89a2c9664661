"""What the hand-written vector arithmetic gains over the same loops in plain numba."""

import numba
import numpy as np
from timing import markdown, seconds

from stream_rec.kernels.simd import combine, dot, mix, multiply_add

ROUNDS = 2_000


@numba.njit
def plain_mix(kept, target, scale, source):
    for k in range(len(target)):
        target[k] = kept * target[k] + scale * source[k]


@numba.njit
def plain_dot(first, second):
    total = np.float32(0)
    for k in range(len(first)):
        total += first[k] * second[k]
    return total


@numba.njit
def plain_multiply_add(target, first, second, added):
    for k in range(len(target)):
        target[k] = first[k] * second[k] + added[k]


@numba.njit
def plain_combine(target, scales, rows, start):
    for k in range(len(target)):
        target[k] = 0
    for at, scale in enumerate(scales):
        for k in range(len(target)):
            target[k] += scale * rows[at, start + k]


def steps(mix, dot, multiply_add, combine):
    def mixing(row, other, matrix):
        mix(np.float32(0.5), row.vector, np.float32(0.5), other.vector)

    def dotting(row, other, matrix):
        row.vector[0] = dot(other.vector, other.vector)

    def multiplying(row, other, matrix):
        multiply_add(row.vector, other.vector, other.vector, other.vector)

    def combining(row, other, matrix):
        combine(row.vector, other.vector, matrix, 0)

    return {"mix": mixing, "dot": dotting, "multiply_add": multiplying, "combine": combining}


def nanoseconds(step, width):
    step = numba.njit(step)

    @numba.njit
    def run(rows, others, matrix):
        for _ in range(ROUNDS):
            for at in range(len(rows)):
                step(rows[at], others[at], matrix)

    rows = np.ones((2, 64), [("vector", "f4", (width,))])
    arguments = *rows, np.ones((width, width), "f4")
    return min(seconds(run, *arguments) for _ in range(4)) / (ROUNDS * 64) * 1e9


if __name__ == "__main__":
    ours = steps(mix, dot, multiply_add, combine)
    plain = steps(plain_mix, plain_dot, plain_multiply_add, plain_combine)
    gains = [
        [
            f"`{name}`",
            *(f"{nanoseconds(plain[name], w) / nanoseconds(step, w):.1f}x" for w in (16, 64)),
        ]
        for name, step in ours.items()
    ]
    print(markdown([["Operation", "16 numbers", "64 numbers"], *gains]))
