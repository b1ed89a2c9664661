"""Alternating least squares (Zhou et al., 2008): solve one side exactly while the other is held.

r̂ = μ + bᵤ + bᵢ + pᵤ·qᵢ        (bᵤ, pᵤ) = (XᵀX + Λ)⁻¹ Xᵀ (r − μ − b),  X = (1, q) of u's items
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from stream_rec.models.optional.refitted import Refitted, Side
from stream_rec.settings import Settings

SWEEPS = 8
BIAS_PRIOR, VECTOR_PRIOR = 4.0, 8.0  # Λ, to which each rating adds the setting `regularisation`
SPREAD = 0.1
BLOCK = 1 << 20  # numbers in the equations that are solved together


class ALS(Refitted):
    name = "als"

    @staticmethod
    def factorise(ratings: csr_array, settings: Settings) -> Side:
        by_item, shape = ratings.T.tocsr(), (ratings.shape[1], settings.factors)
        start = SPREAD * np.random.default_rng(settings.seed).standard_normal(shape, np.float32)
        items = Side(np.zeros(len(start), np.float32), start)
        for _ in range(SWEEPS):
            users = solve_side(ratings, items, settings.regularisation)
            items = solve_side(by_item, users, settings.regularisation)
        return items

    def fold_in(self, ratings: np.ndarray, items: Side) -> tuple[float, np.ndarray]:
        penalty = self.context.settings.regularisation * np.array([len(ratings)])
        [solved] = _ridge(_design(items)[None], ratings[None], penalty)
        return solved[0], solved[1:]


def solve_side(ratings: csr_array, held: Side, l2: float) -> Side:
    """The best bias and vector for each row. Rows of like length are padded to one length."""
    design, lengths = _design(held), np.diff(ratings.indptr)
    solved = np.zeros((len(lengths), design.shape[1]), np.float32)
    for rows in _blocks(lengths, design.shape[1]):
        places = np.arange(lengths[rows].max())
        real = places < lengths[rows, None]
        cells = (ratings.indptr[rows, None] + places) * real
        others = ratings.indices[cells]
        targets = ratings.data[cells] - held.biases[others]
        solved[rows] = _ridge(design[others] * real[..., None], targets, l2 * lengths[rows])
    return Side(solved[:, 0], solved[:, 1:])


def _ridge(design: np.ndarray, targets: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    turned, latent = design.mT, np.arange(1, design.shape[-1])
    normal = turned @ design
    normal[:, 0, 0] += BIAS_PRIOR
    normal[:, latent, latent] += VECTOR_PRIOR + penalties[:, None]
    return np.linalg.solve(normal, turned @ targets[..., None])[..., 0]


def _design(side: Side) -> np.ndarray:
    return np.column_stack([np.ones_like(side.biases), side.vectors])


def _blocks(lengths: np.ndarray, width: int) -> Iterator[np.ndarray]:
    """Groups of rows whose lengths are within a factor of two."""
    octaves = np.frexp(lengths)[1]
    for octave in np.unique(octaves[lengths > 0]).tolist():
        rows = np.flatnonzero(octaves == octave)
        size = max(BLOCK // (width * max(width, 2**octave)), 1)
        yield from np.split(rows, range(size, len(rows), size))
