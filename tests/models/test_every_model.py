"""What every model promises. A model added to the registry is checked here without more ado."""

import numpy as np
import pytest

from stream_rec import Recommender
from stream_rec.models import Candidates, registry
from stream_rec.models.factored import Factored
from stream_rec.models.places import Places
from stream_rec.state.history import CHUNK
from stream_rec.state.vocabulary import pseudonym

NAMES = [*registry.BUILT_IN, *(f"als/{way}" for way in registry.WAYS), "svd/users", "fm/items"]
EVENTS = 2 * CHUNK + 300


@pytest.fixture(params=NAMES)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def stream(planted):
    """With views, changed ratings, and users and items that turn up late."""
    rng = np.random.default_rng(1)
    few = (planted.frame["user"] < 120) & (planted.frame["item"] < 140)
    frame = {column: values[few][:EVENTS] for column, values in planted.frame.items()}
    again = np.flatnonzero(rng.random(EVENTS) < 0.05)
    for column in ("user", "item"):
        frame[column][again] = frame[column][again // 2]
        frame[column][rng.integers(CHUNK, EVENTS, 40)] = 1000 + rng.integers(0, 10, 40)
    frame["rating"][rng.random(EVENTS) < 0.15] = np.nan
    return frame


def part(frame, start, end=None):
    return {column: values[start:end] for column, values in frame.items()}


def rows(rec):
    rec.flush()
    state = rec.engine.state
    return {
        name: [*table.dump(np.arange(state.count(table.owner))).split()]
        for name, table in state.tables.items()
    }


def differing(rec, other):
    theirs = rows(other)
    return {name for name, table in rows(rec).items() if table != theirs[name]}


def features(rec, user, items):
    """As the models wrote them, before the blender's own guard against NaN."""
    rec.flush()
    query, items = rec.engine.history.query(user), np.array(items, np.int32)
    model = rec.engine.models[-1]
    out = np.zeros((len(model.features), len(items)), np.float32)
    with Places(rec.engine.state.items).of(items) as place:
        model.describe(model.consider(query), Candidates(items, place, for_rating=True), out)
    return out


def test_state_is_the_same_however_batches_are_cut_and_whoever_asks(planted, stream, name):
    whole, pieces = planted.recommender(name), planted.recommender(name)
    whole.learn_many(stream)
    cuts = sorted({0, 1, 2, *np.random.default_rng(2).integers(0, EVENTS, 25).tolist()})
    for start, end in zip(cuts, [*cuts[1:], None], strict=True):
        pieces.learn_many(part(stream, start, end))
        pieces.recommend(3)
    assert not differing(whole, pieces)
    assert whole.recommend(3) == pieces.recommend(3)


def test_every_changed_row_is_reported(planted, stream, name):
    rec = planted.recommender(name)
    state, before = rec.engine.state, rows(rec)
    state.track_changes()

    def check():
        for table, now in rows(rec).items():
            changed = {at for at, old in enumerate(before[table]) if old != now[at]}
            assert changed <= set(state.take_changes(table).tolist()), table
            before[table] = now

    cuts = [0, 500, 501, 504, CHUNK - 5, CHUNK + 60, 2 * CHUNK - 1, 2 * CHUNK + 200, EVENTS - 1]
    for start, end in zip(cuts, [*cuts[1:], None], strict=True):
        rec.learn_many(part(stream, start, end))
        check()
    for change in (
        lambda: rec.set_item(5, categories=["new"]),
        lambda: rec.unrate(3, rec.history(3)[0].item),
        lambda: rec.learn_one(4, 7, timestamp=10, kind="purchase"),
        lambda: rec.forget(3),
    ):
        change()
        check()


def test_steps_and_notes_alone_give_another_learner_the_same_items(planted, stream, name):
    owner, other = planted.recommender(name), planted.recommender(name)
    owner.flush()
    other.flush()
    for item in dict.fromkeys(stream["item"].tolist()):
        other.engine.state.items.add(item)

    untouched = other.engine.state.tables.values()
    spare = {
        table: [*table.dump(np.array([-1])).split()] for table in untouched if table.owner == "user"
    }
    owner.engine.updates = []
    owner.learn_many(stream)
    owner.forget(5)
    owner.flush()
    for update in owner.engine.updates:
        other.engine.follow(update.content)
    tables = owner.engine.state.tables
    shared = {name for name, table in tables.items() if table.owner != "user"}
    assert not differing(owner, other) & shared
    assert all([*table.dump(np.array([-1])).split()] == row for table, row in spare.items())


def test_a_saved_model_goes_on_identically(planted, stream, name, tmp_path):
    rec = planted.recommender(name)
    rec.learn_many(part(stream, 0, CHUNK + 500))
    rec.save(tmp_path / "model")
    loaded = Recommender.load(tmp_path / "model")
    for each in (rec, loaded):
        each.learn_many(part(stream, CHUNK + 500))
    assert not differing(rec, loaded)
    assert rec.recommend(3) == loaded.recommend(3)


def test_an_erased_user_leaves_nothing(planted, stream, name):
    rec, user = planted.recommender(name), int(stream["user"][-1])
    rec.learn_many(stream)
    state = rec.engine.state
    row, blank = state.users.find(user), planted.recommender(name)
    blank.engine.state.users.reserve(state.users.count)
    sequence = state.sequences.find(pseudonym(user))
    assert sequence in named_sequences(state)
    blank.engine.state.sequences.reserve(state.sequences.count)
    rec.forget(user)
    left, fresh = rows(rec), rows(blank)
    assert all(left[n][row] == fresh[n][row] for n in left if state.tables[n].owner == "user")
    assert all(
        left[n][sequence] == fresh[n][sequence] for n in left if state.tables[n].owner == "sequence"
    )
    assert sequence not in named_sequences(state)
    assert rec.recommend(user) == rec.recommend("a stranger")


def named_sequences(state):
    items = range(state.items.count)
    named = {row for item in items for row in state.tables["window.raters"][item]["sequence"]}
    for table in (table for name, table in state.tables.items() if name.endswith("svdpp.raters")):
        named |= {row for count, rows in table.rows.tolist() for row in rows[:count]}
    return named


@pytest.mark.parametrize("events", [0, 1, EVENTS])
def test_unknown_users_and_items_get_sound_answers(planted, stream, name, events):
    rec = planted.recommender(name)
    rec.learn_many(part(stream, 0, events))
    known = int(stream["user"][0])
    for user, item in ((known, "new"), ("new", 5), ("new", "new")):
        assert 1.5 < rec.predict_one(user, item) <= 5
    assert np.isfinite(features(rec, -1, [0, rec.engine.state.items.count])).all()
    assert len(rec.recommend("new")) == len(rec.recommend_after([5, "new"])) == 10


@pytest.mark.parametrize("ratings", [[3.0], [0.0], [np.nan], [0.0, 5.0]], ids=str)
def test_flat_or_extreme_ratings_and_views_give_no_nan(planted, stream, name, ratings):
    rec = planted.recommender(name, learning_rate=0.2, regularisation=0)
    rec.learn_many(stream | {"rating": np.random.default_rng(3).choice(ratings, EVENTS)})
    assert np.isfinite(features(rec, 3, range(planted.items))).all()
    assert len(rec.recommend(3)) == 10


def test_it_recovers_the_planted_groups(planted, name):
    rec = planted.trained(name)
    for later in (1e5, 2e5) if name == "funksvd" else ():  # with no biases it needs more passes
        rec.learn_many(planted.frame | {"timestamp": planted.frame["timestamp"] + later})
    assert planted.precision(rec, name) > 0.8


def test_terms_multiply_to_the_prediction_that_lists_use(planted):
    rec = planted.trained(*registry.BUILT_IN)
    query, items = rec.engine.history.query(3), np.arange(planted.items + 1, dtype=np.int32)
    factored = [model for model in rec.engine.models if isinstance(model, Factored)]
    assert len(factored) == 8
    for model in factored:
        predicted = rec.ranker.builder.pipeline.opinion(model, model.consider(query), items)
        assert model.item_terms(items) @ model.user_terms(query) == pytest.approx(predicted, 1e-4)
