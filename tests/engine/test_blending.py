"""Examples, training, the gate and the trees."""

import lightgbm
import numpy as np
import pytest
from streams import columns, frame, mixed

from stream_rec import Recommender
from stream_rec.ranking import network, training
from stream_rec.ranking.blender import Blender
from stream_rec.ranking.examples import OPEN, ROWS, example_type
from stream_rec.ranking.trees import Forest
from stream_rec.ranking.versions import KEPT, Versions

FIXED = Blender.fixed(4, formula=0, prediction=0)


def planted(count, feature, first_event=1, seed=0):
    """Examples in which the user takes the candidate that is highest on one feature."""
    examples = np.zeros(count, example_type(4))
    examples["events"] = first_event + np.arange(count)
    examples["features"] = np.random.default_rng(seed).normal(size=(count, ROWS, 4))
    best = examples["features"][:, :, feature].argmax(axis=1)
    examples["labels"][np.arange(count), best] = examples["weights"][:] = 1
    examples["rated"] = examples["features"][:, 0]
    examples["stars"] = examples["rated"][:, feature]
    return examples


def test_forest_scores_as_lightgbm_does():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(2000, 6)).round(1).astype(np.float32)
    data = lightgbm.Dataset(features, np.sin(features[:, 0]) * features[:, 1] + features[:, 2])
    booster = lightgbm.train({"num_leaves": 12, "verbose": -1, "num_threads": 1}, data, 20)
    weights, units = rng.normal(size=6), rng.normal(size=(3, 8))
    forest = Forest.of(network.Network(weights, units), booster.dump_model()["tree_info"])
    for count in (1, 7, 100, 2000):
        expected = booster.predict(features[:count]) + features[:count] @ weights
        expected += np.maximum(features[:count] @ units[:, :6].T + units[:, 6], 0) @ units[:, 7]
        assert forest.score(features[:count].T.copy()) == pytest.approx(expected, abs=1e-4)


def test_network_learns_a_planted_curve_in_any_units():
    plain = np.random.default_rng(0).normal(size=(8000, 1, 3)).astype(np.float32)
    targets = 2 + plain[..., 0] + abs(plain[..., 1])
    features = plain * np.float32([100, 0.1, 0]) + 5
    formula = np.zeros(3, np.float32)

    def loss(scores, some):
        return scores - targets[some], np.ones_like(scores)

    def fit(earlier, rate):
        return network.fit(features, loss, formula, earlier, network.Rates(rate, rate), 0)

    first = fit(Forest.linear(formula).network, 0.01)
    errors = Forest.of(first).score(features[:, 0].T.copy()) - targets[:, 0]
    assert errors.std() < 0.2 and abs(errors.mean()) < 0.1  # the best line leaves 0.6
    errors = Forest.of(fit(first, 0.001)).score(features[:, 0].T.copy()) - targets[:, 0]
    assert errors.std() < 0.5  # at that rate, only by going on from the first


def test_better_blender_is_promoted_and_says_what_it_relies_on():
    blender, retrain = training.train(planted(2000, feature=2), FIXED, FIXED, version=1)
    assert (retrain.promoted, blender.version) == (True, 1)
    assert retrain.score > 0.9 > 0.6 > retrain.incumbent
    assert blender.importance.argmax() == 2


def test_blender_that_is_worse_on_later_examples_is_turned_away():
    examples = np.concatenate([planted(400, feature=2), planted(54, feature=0, first_event=401)])
    blender, retrain = training.train(examples, FIXED, FIXED, version=1)
    assert blender is FIXED
    assert not retrain.promoted


def test_gate_waits_for_examples_that_the_incumbent_has_not_seen():
    incumbent = FIXED._replace(trained_until=395)
    assert training.train(planted(400, feature=2), incumbent, FIXED, version=2) is None


def test_earlier_blenders_are_kept_for_rollback():
    versions = Versions(FIXED)
    for version in range(1, KEPT + 3):
        versions.install(FIXED._replace(version=version))
    versions.rollback()
    assert (versions.current.version, len(versions.kept)) == (KEPT + 1, KEPT - 1)


def test_damaged_blender_is_refused():
    blender = training.train(planted(400, feature=2), FIXED, FIXED, version=1).blender
    whole = blender.to_bytes()
    assert Blender.from_bytes(whole, 4).to_bytes() == whole
    blender.ranking.splits["feature"][0, 0] = 4
    for data, features in [(whole[:-50], 4), (b"", 4), (whole, 5), (blender.to_bytes(), 4)]:
        with pytest.raises(ValueError, match="cannot be used"):
            Blender.from_bytes(data, features)


def test_example_holds_the_features_from_before_the_user_acted():
    rec = Recommender()
    rec.learn_many(frame([("bo", "heat", 4), ("bo", "up", 4), ("ann", "heat", 4)], 1000))
    builder, query = rec.ranker.builder, rec.engine.history.query(1)
    before = builder.describe(query, np.array([1], np.int32))
    rec.learn_one("ann", "up", 5, 2000)
    rec.learn_many(frame([("cy", item, 3) for item in range(OPEN + 1)]))
    example = rec.core.examples.latest()[1]
    assert (example["stars"], example["labels"][0], example["weights"].sum()) == (5, 3, 1)
    assert (example["features"][0] == before[:, 0].astype(np.float16)).all()


def test_without_blending_nothing_is_logged_or_trained():
    rec = Recommender(blend=False)
    rec.learn_many(columns(mixed(3000, users=60, items=300)))
    assert (rec.core.examples.count, rec.retrain(), rec.importance()) == (0, None, {"formula": 1})
