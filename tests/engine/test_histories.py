"""A history is the same whatever the order of its events, and stays bounded."""

import pickle
import random

import numpy as np
import pytest
from streams import NOW, tables

from stream_rec import Recommender
from stream_rec.models.engine import Engine
from stream_rec.models.fits import Fits
from stream_rec.settings import Settings
from stream_rec.state import window
from stream_rec.state.cells import LOG_LENGTH
from stream_rec.state.steps import CHUNK, as_events
from stream_rec.state.vocabulary import pseudonym

KINDS = [None, "view", "cart", "purchase", "return", "skip", "play", "再生"]


def random_events(count, seed, users=1):
    rng = random.Random(seed)
    times = rng.sample(range(NOW, NOW + 5 * 10**7), count)
    return [
        (
            rng.randrange(users),
            rng.randrange(30),
            rating,
            time,
            None if rating else rng.choice(KINDS),
        )
        for time in times
        for rating in [rng.choice([None] * 9 + [1, 3, 5])]
    ]


def learned(events, **settings):
    rec = Recommender(blend=False, **settings)
    for event in events:
        rec.learn_one(*event)
    rec.flush()
    return rec


def told(rec):
    return np.concatenate([c for _, c in rec.engine.updates if isinstance(c, np.ndarray)])


def with_kinds(rec, user):
    return [(*entry, entry.kind) for entry in rec.history(user)]


@pytest.mark.parametrize("seed", range(3))
def test_events_in_any_order_leave_what_a_sorted_list_would(seed):
    events = random_events(300, seed)
    in_order = sorted(events, key=lambda event: event[3])
    rated_at = {item: time for _, item, rating, time, _ in in_order if rating}
    assert with_kinds(learned(events + events[::2]), 0) == [
        (item, rating, time, "rating" if rating else kind or "view")
        for _, item, rating, time, kind in in_order
        if (rated_at[item] == time if rating else item not in rated_at or kind not in KINDS[:2])
    ]


def test_events_sent_again_change_nothing_long_after_they_have_left_the_log():
    events = sorted(random_events(4 * LOG_LENGTH, 0), key=lambda event: event[3])
    rec = learned(events)
    rec.unrate(0, next(item for _, item, rating, *_ in events[::-1] if rating))
    before = tables(rec)
    for event in events:
        rec.learn_one(*event)
    assert not [name for name, now in tables(rec).items() if now != before[name]]
    assert len(rec.engine.history.log[0]) == LOG_LENGTH - 1


def test_a_history_is_rebuilt_from_its_events_under_other_kinds():
    rec = learned(sorted(random_events(6 * LOG_LENGTH, 1, users=2), key=lambda event: event[3]))
    rec.unrate(0, 3)
    rec.learn_one(1, 4, 5, kind="purchase")
    rec.flush()
    history, other = rec.engine.history, Engine(Settings.of(kinds={"play": -1}, blend=False))
    other.state.users.reserve(2)
    other.state.items.reserve(30)
    other.learn(history.events([0, 1]))
    fields = ["item", "kind", "count", "first", "time"]
    for user in range(2):
        assert sorted(other.history.cells[user][fields].tolist()) == sorted(
            history.cells[user][fields].tolist()
        )
        assert other.history.log[user][-500:].tobytes() == history.log[user][-500:].tobytes()


def test_a_cart_counts_as_its_views_would_and_changes_nothing():
    rec = learned(random_events(200, 2))
    history, before = rec.engine.history, tables(rec)
    with_cart = history.query(0, recent=[3, 4, 3])
    assert tables(rec) == before
    for at, item in enumerate([3, 4, 3], 1):
        rec.learn_one(0, rec.engine.state.items.values[item], None, with_cart.now - 90 + 30 * at)
    rec.flush()
    for field, value in history.query(0)._asdict().items():
        assert np.asarray(getattr(with_cart, field)).tobytes() == np.asarray(value).tobytes(), field


def test_the_worth_of_an_event_is_the_same_in_python_and_in_kernels():
    rec = Recommender(blend=False, kinds={"play": 2, "cart": -1}, scale=(1, 10))
    rec.engine.updates = []
    given = [(kind, rating) for kind in KINDS for rating in (None, 1, 3, 4, 6, 8)]
    for item, (kind, rating) in enumerate(given):
        rec.learn_one("ann", item, rating, NOW, kind)
    rec.flush()
    worths = told(rec)["step"]["worth"]
    assert worths == pytest.approx([rec.settings.worth(*event) for event in given])


def test_the_window_stays_within_its_bounds_and_its_index_follows(monkeypatch):
    monkeypatch.setattr(window, "MOST_SEQUENCES", 200)
    monkeypatch.setattr(window, "MOST_VISITS", 4_000)
    rng, engine, count = np.random.default_rng(0), Engine(Settings.of(blend=False)), 6 * CHUNK
    engine.state.users.reserve(3_000)
    engine.state.items.reserve(5_000)
    users = rng.integers(3_000, size=count) * (rng.random(count) < 0.7)  # user 0 is a bot
    times = NOW + np.arange(count) + rng.integers(50, size=count)
    engine.learn(as_events(users, rng.integers(5_000, size=count), np.full(count, 4.0), times))
    own = engine.window
    assert engine.state.sequences.count <= 200 + CHUNK  # it is trimmed after each chunk
    own.trim()
    assert 150 < len(own.latest_first()) <= 200
    assert len(own.latest_visits()[0]) <= 4_000
    assert len(own.visits[engine.state.sequences.find(pseudonym(0))]) == window.LENGTH
    for item in range(5_000):
        assert all(item in own.visits[row]["item"] for row in own.raters[item]["sequence"])


def test_erasure_takes_visits_out_of_the_window_up_to_its_time():
    rec = learned([("ann", item, 4, NOW + item) for item in range(6)])
    rec.forget("ann", NOW + 3)
    rec.flush()
    assert rec.engine.window.latest_visits()[0]["item"].tolist() == [4, 5]
    assert [len(rec.engine.window.raters[item]) for item in range(6)] == [0, 0, 0, 0, 1, 1]


def test_a_follower_names_kinds_and_fits_as_the_learner_would_have():
    events = sorted(random_events(3 * CHUNK, 3, users=80), key=lambda event: event[3])
    rec = Recommender(blend=False, models=["puresvd", "sequence", "als"])
    rec.engine.updates = []
    follower = Engine(rec.settings, fits_inline=False)
    while rec.engine.history.steps < CHUNK:
        rec.learn_one(*events.pop(0))
        rec.flush()
    follower.state.items.reserve(30)
    follower.follow(told(rec))
    assert follower.unlisted_kinds() == ["play", "再生"]
    assert follower.fits_due and not rec.engine.fits_due
    fits = Fits.from_bytes(pickle.loads(pickle.dumps(follower.fit_job()))().to_bytes())
    follower.install(fits)
    assert follower.fits().to_bytes() == rec.engine.fits().to_bytes()
    assert not follower.fits_due
    with pytest.raises(ValueError, match="cannot be used"):
        Fits.from_bytes(fits.to_bytes()[:-40])
