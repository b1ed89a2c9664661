"""Growing rows and the history's index, against lists and dictionaries."""

import importlib

import numba
import numpy as np
import pytest
from streams import NOW, frame

from stream_rec import Recommender
from stream_rec.kernels.jit import distinct, roughly_descending
from stream_rec.state.ragged import Ragged, lengthen
from stream_rec.state.state import State
from stream_rec.state.tables import Packed
from stream_rec.verbs import Item


@numba.njit
def try_lengthen(pool, row):
    return lengthen(pool, row)


@pytest.mark.parametrize("seed", range(2))
def test_ragged_rows_hold_what_lists_would(seed):
    rng, state = np.random.default_rng(seed), State()
    table, plain = state.add("numbers", Ragged("user", np.dtype("i4"))), [[] for _ in range(40)]
    state.users.reserve(len(plain))
    for value, row in enumerate((rng.zipf(1.3, 15_000) % len(plain)).tolist()):
        while not try_lengthen(table.pool, row):
            table.make_room()
        table[row][-1] = value
        plain[row].append(value)
        if value % 3000 == 0:
            table.clear(np.array([row]))
            plain[row] = []
        if value % 1100 == 0:
            rows = rng.choice(len(plain), 9, replace=False)
            table.restore(rows, Packed.join([*table.dump(rows).split()]))
    assert [table[row].tolist() for row in range(len(plain))] == plain


def test_rough_order_is_never_wrong_by_more_than_an_eighth():
    scores = np.random.default_rng(0).lognormal(0, 2, 3000).astype(np.float32)
    order = roughly_descending(scores)
    assert sorted(order) == list(range(len(scores)))
    assert (scores[order] <= 1.125 * np.minimum.accumulate(scores[order])).all()


def test_distinct_keeps_the_order_of_appearance():
    keys = np.random.default_rng(0).integers(500, size=2000, dtype=np.int32)
    assert distinct(keys).tolist() == list(dict.fromkeys(keys.tolist()))


def test_endless_rerating_counts_as_one_rating_and_stays_finite():
    rec = Recommender()
    rec.learn_many(frame([("bo", "heat", 4), ("bo", "up", 4), ("ann", "up", 3)], NOW - 10))
    rec.learn_many(frame([("ann", "heat", 1 + 4 * (turn % 2)) for turn in range(100_000)]))
    heat = rec.engine.popularity.items.rows[rec.engine.state.items.find("heat")]
    assert (heat["met"], heat["ratings"], heat["stars"]) == (2, 2, 9)
    assert 0 < rec.predict_one("ann", "heat") <= 5


def test_bot_with_a_huge_history_is_found_in_it_and_gets_a_list():
    rec = Recommender(blend=False)
    rec.learn_many(frame([("bot", item, 3) for item in range(200_000)] + [("ann", "heat", 4)]))
    rec.learn_one("bot", 123, 5)
    assert rec.history("bot")[-1][:2] == (123, 5)
    assert [entry.item for entry in rec.recommend("bot")] == ["heat"]


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_of_either_library_give_the_same_history(library):
    make = importlib.import_module(library).DataFrame
    times = np.array(["2023-11-14T22:13:20", "2023-11-14T22:13:19"], "datetime64[ms]")
    rec = Recommender()
    rec.learn_many(
        make({"user": [1, 1], "item": ["a", "b"], "rating": [4.5, None], "timestamp": times})
    )
    rec.set_items(make({"item": ["a", "b"], "title": ["A", None], "categories": [["X"], []]}))
    assert rec.history(1) == [("b", None, NOW - 1), ("a", 4.5, NOW)]
    assert rec.items(["a", "b"]) == [Item("A", ("X",)), Item()]
