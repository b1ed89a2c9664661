"""Memory follows the live items and the active users."""

import numpy as np
import pytest
from streams import LIVE, NOW, columns, ids, passing_items, tables

from stream_rec import Recommender
from stream_rec.runtime.core import Core
from stream_rec.runtime.rebuild import rebuild
from stream_rec.state import turnover

DAY = 86_400


@pytest.fixture(autouse=True)
def small_sweeps(monkeypatch):
    monkeypatch.setattr(turnover, "LEAST_SWEPT", 16)
    monkeypatch.setattr(turnover, "TOMBSTONES", 100)


def size(rec):
    return sum(map(len, tables(rec).values()))


@pytest.mark.parametrize("how", ["remove", "expires"])
def test_state_follows_the_live_items_and_histories_keep_the_rest(how):
    rec = Recommender(blend=False)
    rec.apply(list(passing_items(0, 200, how)))
    early = size(rec)
    rec.apply(events := list(passing_items(200, 1000, how)))
    assert size(rec) < 1.5 * early
    state, live = rec.engine.state, set(range(1000 - LIVE, 1000))
    assert state.items.count < 100

    rec.ranker.clock = lambda: events[-2].timestamp or NOW + 60 * 999
    for user in rec.users():
        own = [event for event in events if event.user == user]
        met = {event.item for event in own}
        assert live & met <= set(ids(rec.history(user))) <= met
        assert set(ids(rec.recommend(user, 100))) == live - met
    for item in live:
        assert all(abs(other - item) < 100 for other in ids(rec.similar(item, 100)))

    window = rec.engine.window
    for item in range(state.items.count):
        for sequence, position in window.raters[item].tolist():
            at = position - window.heads.rows["dropped"][sequence]
            assert window.visits[sequence][at]["item"] == item

    rebuilt = Recommender.of(rebuild(rec.core, rec.settings, progress=lambda *_: None))
    rebuilt.ranker.clock = rec.ranker.clock
    assert set(ids(rebuilt.recommend("stranger", 100))) == live
    assert all(rebuilt.history(user) == rec.history(user) for user in rec.users())
    assert rebuilt.search("900") == []

    rec.learn_one("late", 900, None, NOW + 60 * 999)
    rec.set_item(901, attributes={"price": 1})
    assert set(ids(rec.recommend("stranger", 100))) - live == ({901} if how == "remove" else set())


@pytest.mark.parametrize("how", ["remove", "expires"])
def test_turnover_is_the_same_in_any_batches_after_a_restart_and_in_a_follower(how, tmp_path):
    events = list(passing_items(0, 300, how))
    whole, stepwise = Recommender(forget_after=0.005), Recommender(forget_after=0.005)
    whole.engine.updates, follower = [], Core(whole.settings).engine
    whole.apply(events)
    for at, event in enumerate(events):
        stepwise.apply([event])
        stepwise.flush()
        if at == 700:
            stepwise.save(tmp_path / "model")
            stepwise = Recommender.load(tmp_path / "model")
    assert tables(stepwise) == tables(whole)
    assert whole.engine.turnover.generation > 10
    for update in whole.engine.updates:
        follower.follow(update.content)
    for name, table in follower.state.tables.items():
        if table.owner != "user":
            assert np.array_equal(
                follower.state.dump(name).data, whole.engine.state.dump(name).data
            )


def test_rows_that_were_stored_before_a_sweep_lose_the_freed_items():
    rec = Recommender(blend=False)
    rec.learn_many(columns([("ann", item, 4 + (item < 16), NOW) for item in range(20)]))
    engine, row = rec.engine, np.array([0])
    own = {name: table for name, table in engine.state.tables.items() if table.owner == "user"}
    stored, job = {name: table.dump(row) for name, table in own.items()}, engine.fit_job()
    for item in range(16):
        rec.remove_item(item)
    for item in range(100, 116):
        rec.set_item(item)
    rec.flush()
    assert engine.state.items.count == 20
    for name, packed in stored.items():
        engine.state.restore(name, row, packed)
    engine.turnover.catch_up(row)
    assert ids(rec.history("ann")) == [16, 17, 18, 19]
    assert (engine.history.query(0).mean, engine.history.query(0).met) == (4, 4)
    engine.install(job())
    vectors = engine.state.tables["puresvd.items"].rows["vector"]
    assert np.flatnonzero(vectors.any(axis=1)).tolist() == [16, 17, 18, 19]


@pytest.mark.parametrize("in_one_frame", [False, True])
def test_idle_users_are_erased_by_the_streams_clock(in_one_frame):
    rec = Recommender(forget_after=30)
    days = [("ann", 0), ("bo", 0), ("cy", 0), ("bo", 20), ("dee", 29.9), ("cy", 31), ("bo", 40)]
    rows = [(user, f"day {day}", 4, NOW + day * DAY) for user, day in days]
    rec.shown("looker", "home", timestamp=NOW + 15 * DAY)
    rec.shown("old looker", "home", timestamp=NOW)
    if in_one_frame:
        rec.learn_many(columns(rows))
    for row in [] if in_one_frame else rows:
        rec.learn_one(*row)
    assert sorted(rec.users()) == ["bo", "cy", "dee", "looker"]
    assert ids(rec.history("bo")) == ["day 0", "day 20", "day 40"]
    assert ids(rec.history("cy")) == ["day 31"]
    state = rec.engine.state
    assert (len(state.sequences.rows), len(state.erased.rows)) == (3, 0)
