"""Fitting a blender to examples, and the gate that it has to pass."""

from typing import Any, NamedTuple

import numpy as np

from stream_rec.kernels.jit import one_thread
from stream_rec.ranking import network
from stream_rec.ranking.blender import Blender
from stream_rec.ranking.labels import ROWS
from stream_rec.ranking.network import Rates
from stream_rec.ranking.trees import Forest

LEAST_EXAMPLES = 200
HELD_OUT = 0.1  # the latest share of the examples, on which the gate decides
TREE_ROWS = 64_000  # at most, spread over the window; a rating is one row
EXAMPLES_A_TREE = 250  # more trees than this allows would learn noise
RANKING, RATING = Rates(weights=0.02, units=0.003), Rates(0.001, 0.001, 0.4)  # ratings are noisier
TOP = 10
SHUFFLED_LISTS = 50
BLOCK = 8 * network.LANES  # rows
TREES: dict[str, Any] = {
    "learning_rate": 0.1,
    "num_leaves": 16,
    "extra_trees": True,
    "feature_fraction": 0.4,
    "min_data_in_leaf": 100,
    "lambda_l2": 100,
    "max_bin": 63,
    "bin_construct_sample_cnt": 4_000,
    "deterministic": True,
    "feature_pre_filter": False,
    "force_col_wise": True,
    "num_threads": 1,
    "use_missing": False,
    "verbose": -1,
}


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
        ranking = fit_ranking(earlier, fixed.ranking, seed, incumbent.ranking)
        rating = fit_rating(earlier, fixed.rating, seed, incumbent.rating)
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


def fit_ranking(
    examples: np.ndarray, fixed: Forest, seed: int, earlier: Forest | None = None
) -> Forest:
    examples = examples[(examples["labels"] * examples["weights"]).any(axis=1)]
    if len(examples) < LEAST_EXAMPLES / 4:
        return fixed
    labels, weights = examples["labels"] * examples["weights"], examples["weights"]
    labels /= labels.sum(axis=1).mean()  # so that the unit of worth does not matter

    def softmax_loss(scores: np.ndarray, some: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each row's chance within its list, where a row stands for `weights` candidates."""
        shares = weights[some] * np.exp(scores - scores.max(axis=1, keepdims=True))
        shares /= shares.sum(axis=1, keepdims=True) + 1e-30
        expected = labels[some].sum(axis=1, keepdims=True) * shares
        return expected - labels[some], expected * (1 - shares)

    return _fit(
        examples["features"].astype(np.float32),
        softmax_loss,
        fixed,
        earlier or fixed,
        RANKING,
        seed,
    )


def fit_rating(
    examples: np.ndarray, fixed: Forest, seed: int, earlier: Forest | None = None
) -> Forest:
    features, stars = _rated(examples)
    if len(stars) < LEAST_EXAMPLES:
        return fixed

    def squared_loss(scores: np.ndarray, some: Any) -> tuple[np.ndarray, np.ndarray]:
        return scores - stars[some, None], np.ones_like(scores)

    return _fit(features[:, None], squared_loss, fixed, earlier or fixed, RATING, seed)


def _fit(
    features: np.ndarray,
    loss: network.Loss,
    fixed: Forest,
    earlier: Forest,
    rates: Rates,
    seed: int,
) -> Forest:
    """A network, and trees that correct it."""
    import lightgbm  # half a second to load, and serving has no use for it

    some = slice(None, None, features[..., 0].size // TREE_ROWS + 1)
    rows, count = _matrix(features[some]), len(features[some])

    def objective(scores: np.ndarray, _: Any) -> tuple[np.ndarray, np.ndarray]:
        first, second = loss(scores.astype(np.float32).reshape(count, -1), some)
        return first.ravel(), second.ravel()

    start = network.fit(features, loss, fixed.weights, earlier.network, rates, seed)
    data = lightgbm.Dataset(rows, np.zeros(len(rows)), init_score=_scores(Forest.of(start), rows))
    parameters = TREES | {"objective": objective, "seed": seed}
    booster = lightgbm.train(parameters, data, 1 + count // EXAMPLES_A_TREE)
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
    return features.astype(np.float32, copy=False).reshape(-1, features.shape[-1])


def _scores(forest: Forest, matrix: np.ndarray) -> np.ndarray:
    """In blocks that fit the CPU's cache."""
    blocks = np.split(matrix, range(BLOCK, len(matrix), BLOCK))
    return np.concatenate([forest.score(block.T.copy()) for block in blocks])
