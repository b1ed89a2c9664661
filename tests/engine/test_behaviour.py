"""What lists do with kinds, repeats, dislikes and the clock, under the default settings."""

import copy
from collections import Counter

import numpy as np
import pytest
from streams import NOW, columns, ids

from stream_rec import Recommender

HOUR, DAY = 3_600, 86_400
GENRES = ("comedy", "horror", "family", "crime", "war", "music")


def genre(item):
    return item.split()[0]


def film_ratings(users=300, seed=0):
    """Each user rates 20 films of one genre and 4 others in a sitting, and likes most."""
    rng, rows = np.random.default_rng(seed), []
    odds = 1 / np.arange(4, 44)
    for user in range(users):
        own = rng.choice(40, 20, replace=False, p=odds / odds.sum())
        films = [f"{GENRES[user % 6]} {number}" for number in own]
        films += [f"{rng.choice(GENRES)} {rng.integers(40)}" for _ in range(4)]
        for at, film in enumerate(dict.fromkeys(rng.permutation(films).tolist())):
            stars = rng.choice([1, 2, 3, 4, 5], p=[0.06, 0.1, 0.24, 0.35, 0.25])
            rows.append((user, film, int(stars), NOW - 20 * DAY + user * HOUR + 40 * at))
    return rows


@pytest.fixture(scope="module")
def trained():
    rec = Recommender()
    rec.learn_many(columns(film_ratings()))
    assert rec.ranker.versions.current.version
    return rec


@pytest.fixture
def films(trained):
    return copy.deepcopy(trained)


AGAINST = [{"rating": 1}, {"rating": 2}, {"kind": "dislike"}, {"kind": "return"}]


@pytest.mark.parametrize("against", AGAINST, ids=str)
def test_a_dislike_moves_the_list_away_and_is_never_a_reason(films, against):
    for number in range(3):
        films.learn_one("fan", f"family {number}", 5, NOW + number)
        films.learn_one("foe", f"family {number}", timestamp=NOW + number, **against)
    assert set(map(genre, ids(films.recommend("fan")))) == {"family"}
    assert "family" not in map(genre, ids(films.recommend("foe")))
    films.learn_one("ann", "comedy 1", 5, NOW)
    films.learn_one("ann", "horror 1", timestamp=NOW + 9, **against)
    films.learn_one("ann", "horror 1", timestamp=NOW + 20)  # a look does not undo it
    entries = films.recommend("ann", 100, exclude_seen="none")
    assert set(map(genre, ids(entries[:5]))) == {"comedy"}
    assert {reason for entry in entries for reason in entry.because} == {"comedy 1"}
    assert "horror 1" not in ids(entries[:50])


def test_a_skip_keeps_an_item_listed_but_lower(films):
    films.learn_one("ann", "war 1", 5, NOW)
    first = films.recommend("ann")[0].item
    for again in range(5):
        films.learn_one("ann", first, timestamp=NOW + 1 + again, kind="skip")
    assert ids(films.recommend("ann", 100)).index(first) > 0


def test_a_visitor_weighs_the_order_of_their_items(films):
    comedies, horrors = ([f"{name} {k}" for k in range(4)] for name in ("comedy", "horror"))
    assert genre(films.recommend_after(comedies + horrors)[0].item) == "horror"
    assert genre(films.recommend_after(horrors + comedies)[0].item) == "comedy"


def test_a_backfill_leaves_lists_as_good(trained):
    rows, late = film_ratings(), Recommender()
    older = [row for row in rows if (row[3] - NOW) % HOUR < 480]
    late.learn_many(columns([row for row in rows if (row[3] - NOW) % HOUR >= 480]))
    late.learn_many(columns(older))

    def precision(rec):
        lists = [(user, ids(rec.recommend(user))) for user in range(0, 300, 5)]
        return np.mean([genre(item) == GENRES[user % 6] for user, top in lists for item in top])

    assert all(late.history(user) == trained.history(user) for user in range(300))
    assert precision(late) > 0.9 * precision(trained) > 0.6


def shop(**settings):
    """Customers who each buy among the bags or among the teas."""
    rec, rng = Recommender(exclude_seen="none", **settings), np.random.default_rng(0)
    for user in range(60):
        for day, number in enumerate(rng.permutation(8)[:4]):
            item = f"{'bag' if user % 2 else 'tea'} {number}"
            rec.learn_one(user, item, None, NOW - 90 * DAY + user * HOUR + day, kind="purchase")
    return rec


def test_what_is_bought_every_day_comes_first():
    rec = shop()
    for day in range(20):
        rec.learn_one("ann", "milk", None, NOW + day * DAY, kind="purchase")
    rec.learn_one("ann", "tea 1", None, NOW + 10.5 * DAY, kind="purchase")
    assert rec.recommend("ann")[0].item == "milk"
    assert ids(rec.recommend("ann", only_seen=True)) == ["milk", "tea 1"]
    assert "milk" not in ids(rec.recommend("ann", exclude_seen="all"))


def test_coming_back_to_an_item_makes_it_the_latest():
    rec = shop()
    for item, when in (("bag 0", 0), ("tea 0", 60), ("tea 1", 120), ("bag 0", 21 * DAY)):
        rec.learn_one("ann", item, None, NOW + when, kind="purchase")
    assert set(map(genre, ids(rec.recommend("ann", 3, exclude_seen="all")))) == {"bag"}


def events(item, count, when, kind=None, rating=None, apart=1, users=None):
    """So many events with an item, by as many users unless `users` says otherwise."""
    who = (f"{item} {when} {k % (users or count)}" for k in range(count))
    return [(user, item, rating, NOW + when + k * apart, kind) for k, user in enumerate(who)]


TRENDS = {
    "loved": events("loved", 20, 0, rating=5) + events("hated", 30, 30, rating=1),
    "milk": sorted(
        events("milk", 300, -210 * DAY, "purchase", apart=0.7 * DAY, users=10)
        + events("ladder", 12, -100 * DAY, "purchase"),
        key=lambda event: event[3],
    ),
    "today": events("old", 100, -365 * DAY)
    + events("today", 20, 0)
    + events("late", 2000, -300 * DAY),
    "many": events("many", 5, 0) + events("bot", 10_000, 10, apart=0.36, users=1),
    "bought": events("bought", 6, 0, "purchase") + events("viewed", 20, 10),
    "kept": events("kept", 2, 0)
    + events("passed", 30, 9, "skip")
    + events("back", 9, 50, "return"),
}


@pytest.mark.parametrize("leader", TRENDS)
def test_the_trend_follows_worth_and_the_clock(leader):
    rec = Recommender()
    for event in TRENDS[leader]:
        rec.learn_one(*event)
    assert rec.recommend("stranger")[0].item == leader


def test_lists_aim_at_what_the_setting_says_a_kind_is_worth(monkeypatch):
    monkeypatch.setenv("STREAM_REC_KINDS", "play=10, purchase=0.5")
    for rec, leader in ((Recommender(), "song"), (Recommender(kinds={"cart": 2}), "disc")):
        for event in events("song", 4, 0, "play") + events("disc", 8, 9, "purchase"):
            rec.learn_one(*event)
        assert rec.recommend("stranger")[0].item == leader
        assert rec.engine.unlisted_kinds() == ([] if leader == "song" else ["play"])


def test_a_newcomer_gets_what_newcomers_like():
    rec = Recommender(blend=False)
    rows = [(user, item) for user in range(90) for item in (f"start {user % 3}", "hit", user % 2)]
    rec.learn_many({"user": [user for user, _ in rows], "item": [item for _, item in rows]}
                   | {"timestamp": NOW + np.arange(len(rows))})  # fmt: skip
    assert set(map(genre, ids(rec.recommend("stranger", 3)))) == {"start"}
    assert rec.single_lists("stranger", 1)["trending"] == ["hit"]


def test_where_items_live_three_days_lists_beat_the_most_read_of_the_day():
    rng, rec, log, seen = np.random.default_rng(0), Recommender(), [], set()
    born, appeal = np.arange(400) * DAY / 20, rng.lognormal(0, 1, 400)
    hits = Counter()
    for number, time in enumerate(np.sort(rng.uniform(3 * DAY, 20 * DAY, 5000)).tolist()):
        user, age = int(rng.integers(150)), (time - born) / DAY
        odds = appeal * np.exp(-abs(age)) * ((age > 0) & (age < 3))
        odds *= np.where(np.arange(400) % 4 == user % 4, 4, 1)
        item = int(rng.choice(400, p=odds / odds.sum()))
        if (user, item) in seen:
            continue
        if number > 2500 and number % 2:
            read = Counter(i for i, at in log[-600:] if at > time - DAY and (user, i) not in seen)
            hits["most read"] += item in dict(read.most_common(10))
            hits["ours"] += item in ids(rec.recommend(user))
        rec.learn_one(user, item, None, NOW + time)
        log.append((item, time))
        seen.add((user, item))
    assert hits["ours"] > hits["most read"] > 300
