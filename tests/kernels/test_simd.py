"""The hand-written vector arithmetic against NumPy's, at widths that fill no register evenly."""

import numba
import numpy as np
import pytest
from pytest import approx

from stream_rec.kernels.simd import combine, dot, mix, multiply_add


@numba.njit
def every_operation(rows, scales, matrix):
    first, second = rows[0].vector, rows[1].vector
    mix(0.5, rows[2].vector, -2, first)
    multiply_add(rows[3].vector, first, second, rows[3].vector)
    combine(rows[4].vector, scales, matrix, 2)
    return dot(first, second)


@pytest.mark.parametrize("width", [1, 19, 64])
def test_vector_operations_match_numpy_and_stay_within_their_field(width):
    rng, rows = (
        np.random.default_rng(width),
        np.ones(5, [("vector", "f4", (width,)), ("next", "f4")]),
    )
    rows["vector"] = a, b, c, d, _ = rng.standard_normal((5, width), "f4")
    scales, matrix = rng.standard_normal(7, "f4"), rng.standard_normal((7, width + 3), "f4")
    assert every_operation(rows, scales, matrix) == approx(a @ b, abs=1e-4)
    expected = [a, b, 0.5 * c - 2 * a, a * b + d, scales @ matrix[:, 2:-1]]
    assert rows["vector"] == approx(np.array(expected), abs=1e-4)
    assert rows["next"].tolist() == [1] * 5
