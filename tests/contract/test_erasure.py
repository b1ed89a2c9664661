"""An erasure holds in any order of arrival, and no date in the future outlasts what comes next."""

import time

import arrivals
import pytest
from streams import NOW, frame

from stream_rec.events import Event


@pytest.mark.parametrize("seed", range(2))
def test_any_order_of_arrival_leaves_what_a_dictionary_would(restartable, seed):
    events = arrivals.shuffled(seed)
    for part in (events[::2], events[1::2]):
        rec = next(restartable)
        rec.apply(part)
    assert arrivals.found(rec) == arrivals.expected(events)


def test_erased_events_stay_erased_however_they_are_sent_again(rec):
    ratings = frame([("ann", "heat", 5), ("bo", "heat", 4), ("ann", "up", 3), ("cy", "up", 2)])
    rec.learn_many(ratings)
    rec.forget("ann")
    rec.forget("bo", NOW)  # before his rating
    rec.learn_many(ratings)
    rec.learn_one("ann", "heat", 5, NOW)
    assert [len(rec.history(user)) for user in ("ann", "bo", "cy")] == [0, 1, 1]


def test_events_with_no_time_keep_their_order_around_an_erasure(rec):
    rec.apply(
        [Event("ann", "before", 5.0), Event("ann", type="forget"), Event("ann", "after", 5.0)]
    )
    assert [entry.item for entry in rec.history("ann")] == ["after"]


def test_what_comes_after_a_date_in_the_future_counts(rec):
    for user, lead in enumerate([30, 23 * 3600]):
        ahead = time.time() + lead
        rec.learn_one(user, "heat", 1, ahead)
        rec.learn_many({"user": [user], "item": ["up"], "rating": [1], "timestamp": [ahead + 1]})
        rec.learn_one(user, "heat", 5)
        rec.unrate(user, "up")
        [(item, rating, when, *_)] = rec.history(user)
        assert (item, rating) == ("heat", 5)
        assert when < time.time() + 60
        rec.forget(user)
        assert rec.history(user) == []
        rec.learn_one(user, "alien", 4)
        assert [entry.item for entry in rec.history(user)] == ["alien"]


def test_an_event_from_a_clock_that_is_a_little_fast_counts_once(restartable):
    rec, ahead = next(restartable), time.time() + 30
    for _ in range(2):
        rec.learn_one("ann", "heat", None, ahead)
        assert [entry[:3] for entry in rec.history("ann")] == [("heat", None, ahead)]
    rec = next(restartable)
    rec.forget("ann")
    rec.learn_one("ann", "heat", None, ahead)
    assert rec.history("ann") == []


def test_an_event_from_a_clock_that_is_hours_fast_counts_once_and_stays_erased(restartable):
    ahead = time.time() + 5 * 3600
    row = {"user": ["ann"], "item": ["heat"], "timestamp": [ahead]}
    rec = next(restartable)
    rec.learn_one("ann", "heat", None, ahead)
    first = rec.history("ann")
    rec.learn_many(row)
    assert rec.history("ann") == first != []
    rec.forget("ann")
    assert rec.history("ann") == []
    rec = next(restartable)
    rec.learn_one("ann", "heat", None, ahead)
    rec.learn_many(row)
    assert rec.history("ann") == []
