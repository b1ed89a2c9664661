"""The GRU: its gradients against differences, and its kernel against the trained network."""

import numpy as np
from pytest import approx

from stream_rec import Recommender
from stream_rec.models import gru, sequence
from stream_rec.state.steps import CHUNK


def test_gradients_match_the_slopes_of_the_loss():
    rng, shape = np.random.default_rng(0), (5, 3)
    weights = gru.Weights(*(4 * each.astype(float) for each in gru.Weights.random(9, rng)))
    numbers = (rng.integers(high, size=shape) for high in (9, gru.MOODS, gru.PACES))
    runs = gru.Runs(
        *numbers, rng.random(shape) < 0.8, rng.integers(9, size=shape), rng.random(shape)
    )
    given = runs, rng.integers(9, size=6), 2.0 * rng.integers(2, size=(*shape, gru.WIDTH))
    _, rows, found = gru.gradients(weights, *given)
    assert rows.tolist() == list(range(9))
    for values, gradient in zip(weights, found, strict=True):
        direction, losses = 1e-6 * rng.normal(size=values.shape), []
        for sign in (1, -2):
            values += sign * direction
            losses.append(gru.gradients(weights, *given)[0])
        values += direction
        assert (losses[0] - losses[1]) / 2 == approx((gradient * direction).sum(), rel=1e-4)


def test_a_list_reads_a_history_as_training_does_and_learns_the_order():
    rec, numbers = Recommender(models=["sequence"], blend=False), np.arange(4 * CHUNK)
    users, items = (
        numbers // 8,
        (numbers // 8 * 7 + numbers % 8) % 50,
    )  # each item leads to the next
    rec.learn_many(
        {"user": users, "item": items, "rating": 3 + items % 3, "timestamp": numbers**1.5}
    )
    model, rows = rec.engine.models[-1], rec.engine.state.items
    visits, stream = rec.engine.window.visits[500], model.stream.rows[0]
    tokens = sequence._tokens(visits, visits["item"], np.ones(8), 1)
    inputs = model.items.rows["vector"][tokens.items]
    inputs += stream["signs"][tokens.moods] + stream["signs"][gru.MOODS + tokens.paces]
    weights = gru.Weights(None, *stream.item()[1:])
    states, _ = gru._forward(weights, inputs[:, None], tokens.goes_on[:, None])
    assert model.consider(rec.engine.history.query(500))["vector"][0] == approx(
        states[-1, 0], abs=0.02
    )
    assert rec.single_lists(500, 1)["sequence"] == [(rows.values[visits["item"][-1]] + 1) % 50]
