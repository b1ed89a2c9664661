"""A network and LightGBM's trees as plain arrays, evaluated for all candidates at once.

Serving needs no LightGBM, and is spared its per-call overhead.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_rec.kernels.jit import Record, brief_kernel, inner
from stream_rec.ranking import network
from stream_rec.ranking.network import Network

# A child is a later split's number, or ~ a leaf's.
SPLIT = np.dtype([("feature", "i4"), ("threshold", "f4"), ("left", "i4"), ("right", "i4")])
_UNUSED = (0, 0.0, ~0, ~0)


class Forest(NamedTuple):
    """score = the network's + Σ the leaf that each tree leads to"""

    weights: np.ndarray
    splits: np.ndarray  # a row a tree
    leaves: np.ndarray
    units: np.ndarray

    @classmethod
    def linear(cls, weights: np.ndarray) -> "Forest":
        return cls.of(Network(weights, np.zeros((0, len(weights) + 2))))

    @classmethod
    def of(cls, start: Network, trees: Sequence[dict[str, Any]] = ()) -> "Forest":
        """`trees` is the `tree_info` of a booster's `dump_model`."""
        width = max([2, *(tree["num_leaves"] for tree in trees)])
        splits = np.empty((len(trees), width - 1), SPLIT)
        splits[:] = _UNUSED
        leaves = np.zeros((len(trees), width), np.float32)
        for tree, own_splits, own_leaves in zip(trees, splits, leaves, strict=True):
            _flatten(tree["tree_structure"], own_splits, own_leaves)
        return cls(start.weights.astype(np.float32), splits, leaves, start.units.astype(np.float32))

    @property
    def network(self) -> Network:
        return Network(self.weights, self.units)

    def score(self, features: np.ndarray) -> np.ndarray:
        """Features have a row a feature and a column a candidate."""
        return _score(*self, features)

    def is_sound(self, features: int) -> bool:
        """Whether scoring would stay within every array, and give finite scores."""
        weights, splits, leaves, units = self
        if [array.dtype for array in self] != [np.float32, SPLIT, np.float32, np.float32]:
            return False
        if splits.ndim != 2 or leaves.shape != (len(splits), splits.shape[1] + 1):
            return False
        children, width = np.stack([splits["left"], splits["right"]]), splits.shape[1]
        later_split = (children > np.arange(width)) & (children < width)
        return bool(
            weights.shape == (features,)
            and units.shape[1:] == (features + 2,)
            and width > 0
            and np.all(later_split | ((children < 0) & (~children <= width)))
            and np.all((splits["feature"] >= 0) & (splits["feature"] < features))
            and all(np.isfinite(array).all() for array in (weights, leaves, units))
        )


def _flatten(node: dict[str, Any], splits: np.ndarray, leaves: np.ndarray) -> int:
    if "leaf_value" in node:
        leaf = node.get("leaf_index", 0)  # a tree of one leaf does not number it
        leaves[leaf] = node["leaf_value"]
        return ~leaf
    threshold = np.float32(node["threshold"])
    if float(threshold) > node["threshold"]:  # rounding up would send a value the wrong way
        threshold = np.nextafter(threshold, np.float32(-np.inf))
    children = (_flatten(node[side], splits, leaves) for side in ("left_child", "right_child"))
    splits[node["split_index"]] = (node["split_feature"], threshold, *children)
    return node["split_index"]


@brief_kernel
def _score(
    weights: np.ndarray,
    splits: np.ndarray,
    leaves: np.ndarray,
    units: np.ndarray,
    features: np.ndarray,
) -> np.ndarray:
    """Every split is put to every candidate, parents first: no branches, so it runs as SIMD."""
    count = features.shape[1]
    scores, places = network.score(weights, units, features), np.empty(count, np.int32)
    for tree in range(len(splits)):
        for at in range(count):
            places[at] = 0
        for number, split in enumerate(splits[tree]):
            _descend(places, np.int32(number), split, features[split.feature])
        for at in range(count):
            scores[at] += leaves[tree, np.uint32(~places[at])]
    return scores


@inner
def _descend(places: np.ndarray, number: Any, split: Record, values: np.ndarray) -> None:
    """Move the candidates that are at this split to its children.

    As a mask, since a conditional would compile to masked stores, which are three times slower.
    """
    threshold, left, right = split.threshold, split.left ^ number, split.right ^ number
    for at in range(len(places)):
        move = left if values[at] <= threshold else right
        places[at] ^= move & -np.int32(places[at] == number)
