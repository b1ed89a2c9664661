"""Exact nearest neighbours among whole histories, by the streaming models' own similarity."""

import numpy as np
from scipy.sparse import csr_array

from stream_rec.kernels.jit import kernel
from stream_rec.models.optional.refitted import with_values
from stream_rec.models.optional.svd import strongest_directions
from stream_rec.models.similarity import add_shared, improved_similarity

from .measures import BLOCK

REDUCED_RANK = 24  # the length of a vector after reduction

Sparse = tuple[np.ndarray, np.ndarray, np.ndarray]


def nearest(
    vectors: csr_array, k: int, one_sided: float = 1.0, reduced: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """For each row its `k` most similar rows, closest first, and the similarities.

    `one_sided` is w of the improved similarity. With `reduced` it is the cosine of the rows of
    U in a truncated SVD, UΣVᵀ. A similarity below zero counts as zero.
    """
    count, vectors = vectors.shape[0], vectors.astype(np.float32)
    if reduced:
        short = vectors @ strongest_directions(vectors, REDUCED_RANK, seed=0)
        for axis in (0, 1):
            short /= np.linalg.norm(short, axis=axis, keepdims=True) + 1e-9
    else:
        both = arrays(vectors), arrays(vectors.T.tocsr())
        squares = with_values(vectors, vectors.data.astype(float) ** 2).sum(axis=1)
    found, k = [], min(k, count)
    for rows in np.array_split(np.arange(count), min(count * count // BLOCK + 1, count)):
        block = short[rows] @ short.T if reduced else _similarities(*both, squares, rows, one_sided)
        block[np.arange(len(rows)), rows] = 0
        closest = np.argpartition(-block, k - 1, axis=1)[:, :k]
        order = np.take_along_axis(-block, closest, 1).argsort(axis=1)
        closest = np.take_along_axis(closest, order, 1)
        found.append((closest, np.take_along_axis(block, closest, 1).clip(0)))
    neighbours, similarities = map(np.vstack, zip(*found, strict=True))
    return neighbours, similarities


def as_matrix(neighbours: np.ndarray, similarities: np.ndarray, k: int) -> csr_array:
    """The similarities of each row's `k` closest."""
    count, k = len(neighbours), min(k, neighbours.shape[1])
    cells = similarities[:, :k].flatten(), neighbours[:, :k].flatten(), np.arange(count + 1) * k
    return csr_array(cells, (count, count))


def arrays(matrix: csr_array, *layers: np.ndarray) -> Sparse:
    """As kernels take it. Layers, if there are any, give each cell several values."""
    values = np.column_stack(layers) if layers else matrix.data
    return matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), values.astype("f4")


@kernel
def products(left: Sparse, right: Sparse, rows: np.ndarray, width: int) -> np.ndarray:
    """Some rows of left · right for three layers, as rows × columns × 3, in one pass over both."""
    (starts, middles, values), (right_starts, columns, right_values) = left, right
    found = np.zeros((len(rows), width, 3), np.float32)
    for at, row in enumerate(rows):
        for cell in range(starts[row], starts[row + 1]):
            a, b, c = values[cell, 0], values[cell, 1], values[cell, 2]
            for other in range(right_starts[middles[cell]], right_starts[middles[cell] + 1]):
                place, column = np.uint32(other), np.uint32(columns[np.uint32(other)])
                found[at, column, 0] += a * right_values[place, 0]
                found[at, column, 1] += b * right_values[place, 1]
                found[at, column, 2] += c * right_values[place, 2]
    return found


@kernel
def _similarities(
    by_row: Sparse, by_column: Sparse, squares: np.ndarray, rows: np.ndarray, one_sided: float
) -> np.ndarray:
    """Of these rows with every row. Only pairs that share a column are visited."""
    (starts, columns, values), (column_starts, others, other_values) = by_row, by_column
    found = np.empty((len(rows), len(squares)), np.float32)
    for at, row in enumerate(rows):
        sums = np.zeros((len(squares), 3))
        for cell in range(starts[row], starts[row + 1]):
            for shared in range(column_starts[columns[cell]], column_starts[columns[cell] + 1]):
                v = others[shared]
                before = sums[v, 0], sums[v, 1], sums[v, 2]
                after = add_shared(before, values[cell], other_values[shared])
                sums[v, 0], sums[v, 1], sums[v, 2] = after
        for v in range(len(squares)):
            both = sums[v, 0], sums[v, 1], sums[v, 2]
            found[at, v] = improved_similarity(both, squares[row], squares[v], one_sided)
    return found
