"""What is learned depends on the events and their order, and on nothing else."""

import tracemalloc

import numpy as np
import pytest
from streams import NOW, columns, ids, mixed, tables

from stream_rec import Recommender

EVENTS = mixed(2600, users=60, items=300)


def one_by_one(rows, rec, ask_every=None):
    for number, row in enumerate(rows):
        if ask_every and number % ask_every == 0:
            rec.recommend(row[0], exclude=[3])
            rec.recommend(row[0])  # the next example may reuse this list
            rec.predict_one(row[0], row[1])
            rec.similar(row[1])
        rec.learn_one(*row)
    return rec


def answers(rec):
    return [(rec.recommend(user), rec.predict_one(user, 5)) for user in range(20)]


@pytest.fixture(scope="module")
def undisturbed():
    return one_by_one(EVENTS, Recommender())


@pytest.mark.parametrize("seed", range(3))
def test_models_do_not_depend_on_where_batches_are_cut(undisturbed, seed):
    cuts = sorted(np.random.default_rng(seed).choice(len(EVENTS) - 1, 4**seed, replace=False) + 1)
    rec = Recommender(blend=seed == 1, models=undisturbed.settings.models)
    for start, end in zip([0, *cuts], [*cuts, None], strict=True):
        rec.learn_many(columns(EVENTS[start:end]))
    assert tables(rec) == tables(undisturbed)


def test_asking_changes_neither_the_models_nor_the_blender(undisturbed):
    asked = one_by_one(EVENTS, Recommender(), ask_every=7)
    assert tables(asked) == tables(undisturbed)
    assert asked.core.examples.latest().tobytes() == undisturbed.core.examples.latest().tobytes()
    assert asked.retrains == undisturbed.retrains != []
    assert answers(asked) == answers(undisturbed)


def test_loaded_model_goes_on_exactly_as_the_saved_one_would(undisturbed, tmp_path):
    one_by_one(EVENTS[:1400], Recommender()).save(tmp_path / "model")
    loaded = one_by_one(EVENTS[1400:], Recommender.load(tmp_path / "model"))
    assert tables(loaded) == tables(undisturbed)
    assert loaded.retrains == undisturbed.retrains
    assert answers(loaded) == answers(undisturbed)


def test_the_same_event_twice_changes_nothing(undisturbed):
    twice = one_by_one([row for row in EVENTS for _ in range(2)], Recommender())
    assert tables(twice) == tables(undisturbed)
    assert answers(twice) == answers(undisturbed)


def test_a_frame_is_learned_in_time_order():
    rows = [(user, item, rating, NOW + at) for at, (user, item, rating, _) in enumerate(EVENTS)]
    shuffled = Recommender(blend=False)
    shuffled.learn_many(columns(rows[::-1]))
    assert tables(shuffled) == tables(one_by_one(rows, Recommender(blend=False)))


def test_another_scale_gives_the_same_lists(undisturbed):
    rows = [(user, item, rating and 20 * rating, when) for user, item, rating, when in EVENTS]
    wide = one_by_one(rows, Recommender(scale=(0, 100)))
    for user in range(20):
        assert wide.recommend(user) == undisturbed.recommend(user)
        assert wide.predict_one(user, 5) == pytest.approx(20 * undisturbed.predict_one(user, 5))


def test_scores_do_not_depend_on_what_else_was_asked(undisturbed):
    first = undisturbed.recommend(3, 10)
    rest = undisturbed.recommend(3, 10, exclude=ids(first[:5]))  # it makes room for five more
    assert [entry for entry in rest if entry in first] == first[5:]
    assert undisturbed.rank(3, ids(first)[::-1]) == ids(first)


def test_requests_for_unknown_ids_leave_nothing_behind(undisturbed):
    def ask(numbers):
        for number in numbers:
            undisturbed.recommend(
                f"user {number}", exclude=[f"item {number}"], category=f"c{number}"
            )
            undisturbed.similar(f"item {number}")
            undisturbed.predict_one(f"user {number}", f"item {number}")
            undisturbed.rank(f"user {number}", [f"item {number}"])

    ask(range(50))
    tracemalloc.start()
    ask(range(50, 2050))  # fills the interpreter's own caches, which are bounded
    before, _ = tracemalloc.get_traced_memory()
    ask(range(2050, 4050))
    after, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert after - before < 50_000  # one id kept for each request would take over 100,000 bytes
