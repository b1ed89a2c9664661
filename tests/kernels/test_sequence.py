"""The sequence network: its gradients against differences, and its kernel against training."""

import numpy as np
from pytest import approx

from stream_rec import Recommender
from stream_rec.models import recurrence, sequence
from stream_rec.models.recurrence import MOODS, PACES, Runs, Weights
from stream_rec.state.steps import CHUNK


def test_gradients_match_the_slopes_of_the_loss():
    rng, size = np.random.default_rng(0), 2 * recurrence.LENGTH
    weights = Weights(*(2 * each.astype(float) for each in Weights.random(90, rng)))
    numbers = [rng.integers(high, size=size, dtype=np.int32) for high in (90, 90, MOODS, PACES)]
    runs = Runs(numbers[0], *numbers[2:], rng.random(size) < 0.8, numbers[1], rng.random(size))
    negatives = rng.integers(90, size=40, dtype=np.int32)
    given = runs, negatives, 2.0 * rng.integers(2, size=(size, recurrence.WIDTH))
    _, rows, found = recurrence.gradients(weights, *given)
    by_item = np.zeros_like(weights.items)
    by_item[rows] = found.items
    for values, gradient in zip(weights, found._replace(items=by_item), strict=True):
        direction, losses = 1e-6 * rng.normal(size=values.shape), []
        for sign in (1, -2):
            values += sign * direction
            losses.append(recurrence.gradients(weights, *given)[0])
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
    items = model.items.rows.view(np.float32).reshape(len(model.items.rows), -1)
    weights = Weights(items, *(stream[name] for name in Weights._fields[1:]))
    outputs, *_ = recurrence.forward(weights, tokens._replace(items=tokens.items.copy()), 1)
    found = model.consider(rec.engine.history.query(500))["vector"][0]
    assert found == approx(outputs[-1], abs=1e-3)
    assert rec.single_lists(500, 1)["sequence"] == [(rows.values[visits["item"][-1]] + 1) % 50]
