"""A step goes where the model's own prediction, differenced numerically, says that it should."""

import numba
import numpy as np
import pytest

from stream_rec.models import embedding, factors, optimisers
from stream_rec.models.optional import machine
from stream_rec.settings import Settings

USER, ITEM = 3, 1000


def slopes(function, weights, by=0.05):
    """Central differences, at each of the weights."""
    found = np.zeros(weights.shape)
    for at in np.ndindex(weights.shape):
        was = weights[at]
        weights[at] = was + by
        above = function()
        weights[at] = was - by
        found[at] = (above - function()) / (2 * by)
        weights[at] = was
    return found


def weights_in_play(model, user, item, query):
    """Each vector that a rating should move, and at what share of the learning rate."""
    yield model.users.rows["vector"][user], 1
    yield model.items.rows["vector"][item], 1
    for other in query.recent[: model.reach : 6]:
        yield model.implicit.rows["vector"][other], factors.IMPLICIT_PACE
    if hasattr(model, "voices"):
        count, raters = model.raters.rows[item].item()
        for rater in raters[:count]:
            yield model.voices.rows["vector"][rater], factors.IMPLICIT_PACE
    if hasattr(model, "categories"):
        count, slots = model.labels.rows[item].item()
        for slot in slots[:count]:
            yield model.categories["vector"][slot], machine.CATEGORY_PACE


@pytest.mark.parametrize("name", ["funksvd", "biassvd", "svdpp", "dual_svdpp", "fused_svdpp", "fm"])
def test_a_rating_moves_each_vector_down_the_gradient_of_the_penalised_error(planted, name):
    rec = planted.trained(name, regularisation=0.1)
    rec.set_item(ITEM, categories=["group 1", "shelf 2", "shelf 3"])
    for other in (10, 11, 12):
        rec.learn_one(other, ITEM, 4)
    rec.flush()
    model, state = rec.engine.models[-1], rec.engine.state
    user, item = state.users.find(USER), state.items.find(ITEM)
    query = rec.engine.history.query(user)
    model.mean.rows["squared_error"] = 0
    model.set_rate(0.01)

    def loss():
        return (
            0.5 - float(model.item_terms(np.int32([item]))[0] @ model.user_terms(query))
        ) ** 2 / 2

    expected = [
        (vector, vector.copy(), -pace * slopes(loss, vector), pace)
        for vector, pace in weights_in_play(model, user, item, query)
    ]
    rec.learn_one(USER, ITEM, 0.5)
    rec.flush()
    for vector, before, downhill, pace in expected:
        penalty = 0.1 * before * (pace if pace == factors.IMPLICIT_PACE else 1)
        assert np.abs(downhill).max() > 0.01
        moved = (vector - before) / model.rules.factors.rate
        assert moved == pytest.approx(downhill - penalty, abs=2e-3)


def textbook(name, gradients, rate, l2):
    weights = velocity = squares = np.zeros(gradients.shape[1])
    for t, gradient in enumerate(gradients, 1):
        gradient = gradient - l2 * weights
        velocity = 0.9 * velocity + 0.1 * gradient
        squares = (
            squares + gradient**2 if name == "adagrad" else 0.99 * squares + 0.01 * gradient**2
        )
        weights = weights + rate * {
            "sgd": gradient,
            "momentum": velocity,
            "adagrad": gradient / np.sqrt(squares + 0.01),
            "rmsprop": gradient / np.sqrt(squares + 0.01),
            "adam": velocity / (1 - 0.9**t) / np.sqrt(squares / (1 - 0.99**t) + 0.01),
        }[name]  # fmt: skip
    return weights


@numba.njit
def descend(optimiser, rows, scale, direction):
    optimisers.descend(optimiser, rows[0], scale, direction)


@pytest.mark.parametrize("name", optimisers.GAINS)
def test_each_optimiser_takes_the_textbook_steps(name):
    gradients = np.random.default_rng(0).normal(0.3, 1, (30, 5)).astype(np.float32)
    optimiser = optimisers.Optimiser.of(name, 0.1, 0.2)
    rows = np.zeros(1, optimisers.weights(Settings.of(optimiser=name), 5))
    for gradient in gradients:
        descend(optimiser, rows, 2.0, gradient / 2)
    assert rows["vector"][0] == pytest.approx(textbook(name, gradients, optimiser.rate, 0.2), 1e-3)


def test_plain_sgd_keeps_nothing_beside_the_vector():
    assert np.dtype(optimisers.weights(Settings.of(), 16)).itemsize == 16 * 4


def test_the_setting_chooses_the_optimiser_and_its_memory_is_saved(planted, tmp_path):
    rec = planted.trained("svdpp", optimiser="adam")
    assert planted.precision(rec, "svdpp") > 0.8
    rec.save(tmp_path / "model")
    loaded = type(rec).load(tmp_path / "model").engine.models[-1]
    assert loaded.users.rows["squares"][: planted.users].all()


def test_the_network_follows_the_gradient_of_its_softmax_through_both_layers(planted):
    rec = planted.trained("network")
    model, query = (
        rec.engine.models[-1],
        rec.engine.history.query(rec.engine.state.users.find(USER)),
    )
    item, rival = np.setdiff1d(np.arange(planted.items), query.cells["item"])[:2]
    model.stream.rows["items"] = rival
    model.targets.rows["squares"] = 1e12  # held still, as the same rival is met many times
    model.targets.rows["vector"][rival] = 0.9 * model.targets.rows["vector"][item]  # no clipping
    model.optimiser = optimisers.Optimiser.of("sgd", 0.1, 0)

    def log_likelihood():
        met, other = rec.ranker.builder.pipeline.opinion(model, query, np.int32([item, rival]))
        return -np.log1p(embedding.NEGATIVES * np.exp(float(other - met)))

    layers = model.units["into"]["vector"][:, ::9], model.units["out"]["vector"][:, ::9]
    weights = [*layers, model.sources.rows["vector"][query.recent[0]]]
    before = [(each.copy(), slopes(log_likelihood, each, by=0.002)) for each in weights]
    rec.learn_one(USER, rec.engine.state.items.values[item], 4, query.cells["time"][-1])
    rec.flush()
    for now, (was, uphill) in zip(layers, before, strict=False):
        assert np.abs(uphill).max() > 0.002
        assert (now - was) / 0.1 == pytest.approx(uphill, abs=2e-4)
    was, uphill = before[-1]  # AdaGrad chooses the length of this step, and shrinks the vector
    _, [missed], *_ = np.linalg.lstsq(np.column_stack([uphill, was]), weights[-1] - was)
    assert missed < 1e-3 * np.square(weights[-1] - was).sum()
