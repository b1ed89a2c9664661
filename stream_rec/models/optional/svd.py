"""Imputed truncated SVD (Sarwar et al., 2000): fill the gaps with means, keep k singular values.

    r̂ = μ + bᵤ + bᵢ + (dᵤ V)·Vᵢ        D ≈ U Σ Vᵀ,  dᵤᵢ = rᵤᵢ − μ − bᵤ − bᵢ

A gap holds μ + bᵤ + bᵢ, so it is zero in D, and the filled matrix is never made.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import svds

from stream_rec.models.optional.refitted import Refitted, Side, with_values
from stream_rec.settings import Settings

PRIOR = 4.0  # a mean starts as if from so many ratings with no deviation


class ImputedSVD(Refitted):
    name = "svd"

    @staticmethod
    def factorise(ratings: csr_array, settings: Settings) -> Side:
        deviations, _, biases = less_biases(ratings)
        return Side(biases, strongest_directions(deviations, settings.factors, settings.seed))

    def fold_in(self, ratings: np.ndarray, items: Side) -> tuple[float, np.ndarray]:
        bias = ratings.sum() / (len(ratings) + PRIOR)
        return bias, (ratings - bias) @ items.vectors


def less_biases(ratings: csr_array) -> tuple[csr_array, np.ndarray, np.ndarray]:
    """Take out the items' means and then the users': what is left, the users' and the items'."""
    counts, items = np.diff(ratings.indptr), ratings.indices
    item_biases = ratings.sum(axis=0) / (np.bincount(items, minlength=ratings.shape[1]) + PRIOR)
    left = ratings.data - item_biases[items]
    user_biases = with_values(ratings, left).sum(axis=1) / (counts + PRIOR)
    return with_values(ratings, left - np.repeat(user_biases, counts)), user_biases, item_biases


def strongest_directions(matrix: csr_array, count: int, seed: int) -> np.ndarray:
    """V, strongest column first. Columns past the matrix's rank are zero."""
    directions = np.zeros((matrix.shape[1], count), np.float32)
    if not matrix.count_nonzero():
        return directions
    if min(matrix.shape) <= count + 1:  # too small for ARPACK
        _, strengths, found = np.linalg.svd(matrix.toarray(), full_matrices=False)
    else:
        _, strengths, found = svds(matrix.astype(float), count, tol=1e-3, random_state=seed)
    order = np.argsort(-strengths)[:count]
    order = order[strengths[order] > 1e-5 * strengths.max()]
    directions[:, : len(order)] = found[order].T
    return directions
