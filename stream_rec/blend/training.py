"""Fitting a blender to examples, and the gate that it has to pass."""

from typing import Any, NamedTuple

import numpy as np

from stream_rec.blend import linear
from stream_rec.blend.blender import Blender
from stream_rec.blend.examples import ROWS
from stream_rec.blend.trees import Forest
from stream_rec.jit import one_thread

LEAST_EXAMPLES = 200
HELD_OUT = 0.12  # the latest share of the examples, on which the gate decides
MOST_TREES = 100
EXAMPLES_A_TREE = 160  # more trees than this allows would learn noise
TOP = 10
SHUFFLED_LISTS = 100
SHARED: dict[str, Any] = {
    "max_bin": 63,
    "bin_construct_sample_cnt": 20_000,
    "deterministic": True,
    "feature_pre_filter": False,
    "force_col_wise": True,
    "num_threads": 1,
    "use_missing": False,
    "verbose": -1,
}
TREES = {"extra_trees": True, "feature_fraction": 0.4, "min_data_in_leaf": 100, "lambda_l2": 100}
RANKING = TREES | {"learning_rate": 0.22, "num_leaves": 16}
RATING = TREES | {"learning_rate": 0.09, "num_leaves": 16, "min_data_in_leaf": 40}


class Retrain(NamedTuple):
    """What the gate decided. Scores are NDCG@10 among the candidates of held-out examples."""

    events: int  # learned before the latest example
    examples: int
    score: float
    incumbent: float
    promoted: bool
    version: int  # that serves from here on


class Outcome(NamedTuple):
    blender: Blender  # the one to serve: the incumbent, unless the new one beat it
    retrain: Retrain


def train(
    examples: np.ndarray, incumbent: Blender, fixed: Blender, version: int, seed: int = 0
) -> Outcome | None:
    """Fit on the earlier examples and judge on the later ones, which neither blender has seen.

    Ranking and rating are gated separately. None if there is too little that is new.
    """
    unseen = int(np.count_nonzero(examples["events"] > incumbent.trained_until))
    held_out = min(int(len(examples) * HELD_OUT), unseen)
    if len(examples) < LEAST_EXAMPLES or held_out < LEAST_EXAMPLES * HELD_OUT:
        return None
    earlier, later = examples[:-held_out], examples[-held_out:]
    with one_thread():  # the other cores belong to the learner and the server
        ranking = fit_ranking(earlier, fixed.ranking, seed)
        rating = fit_rating(earlier, fixed.rating, seed)
    score, to_beat = ndcg(ranking, later), ndcg(incumbent.ranking, later)
    blender = incumbent
    if score > to_beat:
        blender = blender._replace(ranking=ranking, importance=_importance(ranking, later))
    if _squared_error(rating, later) < _squared_error(incumbent.rating, later):
        blender = blender._replace(rating=rating)
    if promoted := blender is not incumbent:
        blender = blender._replace(version=version, trained_until=int(earlier["events"].max()))
    events = int(examples["events"].max())
    return Outcome(
        blender, Retrain(events, len(examples), score, to_beat, promoted, blender.version)
    )


def ndcg(forest: Forest, examples: np.ndarray) -> float:
    """A row's place in its whole list is estimated from the weights of the rows above it."""
    labels, weights = examples["labels"], examples["weights"]
    scores = _scores(forest, _matrix(examples["features"])).reshape(labels.shape)
    ahead = np.sign(scores[:, None, :] - scores[:, :, None]) / 2 + 0.5  # ties count half
    places = np.einsum("lrk,lk->lr", ahead, weights) - weights / 2
    gains = labels * weights / np.log2(places + 2) / (1 + (places / TOP) ** 4)
    return float(gains.sum() / max((labels * weights).sum(), 1e-9))


def fit_ranking(examples: np.ndarray, fixed: Forest, seed: int) -> Forest:
    examples = examples[(examples["labels"] * examples["weights"]).any(axis=1)]
    if len(examples) < LEAST_EXAMPLES / 4:
        return fixed
    labels, weights = examples["labels"] * (examples["weights"] > 0), examples["weights"]
    features = examples["features"].astype(np.float32)

    def softmax_loss(scores: np.ndarray, _: Any) -> tuple[np.ndarray, np.ndarray]:
        shares = linear.softmax(scores.reshape(labels.shape).astype(np.float32), weights)
        expected = labels.sum(axis=1, keepdims=True) * shares
        return (expected - labels).ravel(), (expected * (1 - shares)).ravel()

    start = linear.fit_choice(features, labels, weights, fixed.weights)
    parameters = RANKING | {"objective": softmax_loss, "seed": seed} | _trees_for(len(examples))
    return _boost(parameters, features.reshape(labels.size, -1), labels.ravel(), start)


def fit_rating(examples: np.ndarray, fixed: Forest, seed: int) -> Forest:
    features, stars = _rated(examples)
    if len(stars) < LEAST_EXAMPLES:
        return fixed
    start = linear.fit_ridge(features, stars, fixed.weights)
    parameters = RATING | {"objective": "l2", "seed": seed} | _trees_for(len(stars))
    return _boost(parameters, features, stars, start)


def _trees_for(examples: int) -> dict[str, int]:
    return {"num_iterations": min(1 + examples // EXAMPLES_A_TREE, MOST_TREES)}


def _boost(
    parameters: dict[str, Any], features: np.ndarray, labels: np.ndarray, start: np.ndarray
) -> Forest:
    """Trees that correct a linear start."""
    import lightgbm  # half a second to load, and serving has no use for it

    data = lightgbm.Dataset(features, labels, init_score=features @ start)
    booster = lightgbm.train(SHARED | parameters, data)
    return Forest.of(start, booster.dump_model()["tree_info"])


def _importance(forest: Forest, examples: np.ndarray) -> np.ndarray:
    """How far scores move within lists when a feature is taken from other rows, as shares."""
    features = _matrix(examples["features"][-SHUFFLED_LISTS:]).T.copy()
    before, moves = forest.score(features), []
    for values in features:
        values[:] = values[::-1]
        moves.append((forest.score(features) - before).reshape(-1, ROWS).std(axis=1).mean())
        values[:] = values[::-1]
    return np.array(moves, np.float32) / max(sum(moves), 1e-9)


def _squared_error(forest: Forest, examples: np.ndarray) -> float:
    features, stars = _rated(examples)
    return float(np.square(_scores(forest, features) - stars).sum())


def _rated(examples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rated = ~np.isnan(examples["stars"])
    return _matrix(examples["rated"][rated]), examples["stars"][rated]


def _matrix(features: np.ndarray) -> np.ndarray:
    return features.astype(np.float32).reshape(-1, features.shape[-1])


def _scores(forest: Forest, matrix: np.ndarray) -> np.ndarray:
    return forest.score(matrix.T.copy())
