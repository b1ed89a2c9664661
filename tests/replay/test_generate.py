from dataclasses import replace

import numpy as np
import pytest

from stream_rec.replay.generate import DAY, GENRES, SHAPES, Shape, catalogue, generate


@pytest.mark.parametrize("name", SHAPES)
def test_stream_is_in_time_order_with_each_pair_once(name):
    shape = replace(SHAPES[name], events=10_000)
    stream = generate(shape)
    assert (np.diff(stream["timestamp"]) >= 0).all()
    pairs = set(zip(stream["user"], stream["item"], strict=True))
    assert 0.9 * shape.events < len(pairs) == len(stream["user"])
    assert stream["item"].max() < shape.items
    assert ("rating" in stream) == shape.rated


def test_the_seed_decides_the_stream():
    first, again, other = (generate(Shape(events=500), seed) for seed in (1, 1, 2))
    assert all(np.array_equal(first[name], again[name]) for name in first)
    assert not np.array_equal(first["item"], other["item"])


def test_shapes_are_what_they_are_called():
    counts = np.bincount(generate(SHAPES["sparse"])["user"])
    assert np.median(counts[counts > 0]) <= 2
    tail = generate(SHAPES["long_tail"])
    assert len(set(tail["item"])) > 20 * len(set(tail["user"]))


def test_a_trend_is_over_in_a_week_or_two():
    stream = generate(SHAPES["trends"])
    weeks = (stream["timestamp"] - stream["timestamp"][0]) // (7 * DAY)
    best = [set(np.bincount(stream["item"][weeks == w]).argsort()[-10:]) for w in (3, 5)]
    assert not best[0] & best[1]


def test_every_item_has_a_title_of_its_own_and_a_genre():
    items = catalogue(Shape(items=1000))
    assert len(set(items["title"])) == 1000
    assert set(items["categories"]) == set(GENRES)
