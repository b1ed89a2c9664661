"""Which events are taken, and what stands afterwards."""

import math
import random

import pytest
from streams import NOW, frame, ids

from stream_rec.verbs import Item

BAD = [
    ("rating", 1e9),
    ("rating", math.nan),
    ("rating", True),
    ("rating", "five"),
    ("user", ""),
    ("user", None),
    ("item", 1.5),
    ("item", "x" * 2**20),
    ("item", "\ud800"),
    ("timestamp", "2099-01-01"),
    ("timestamp", 4_070_908_800),
    ("timestamp", "yesterday"),
    ("timestamp", -1),
]


def test_bad_input_names_its_field_and_changes_nothing(rec):
    good = {"user": "ann", "item": "heat", "rating": 4, "timestamp": NOW}
    for field, value in BAD:
        with pytest.raises(ValueError, match=f"{field} must.*got ."):
            rec.learn_one(**good | {field: value})
        if value == value:  # in a frame NaN is an empty cell
            with pytest.raises(ValueError, match=f"{field} must"):
                rec.learn_many({k: [v, value if k == field else v] for k, v in good.items()})
    with pytest.raises(ValueError, match="hidden must"):
        rec.set_items({"item": ["heat", "up"], "hidden": [False, "no"]})
    assert rec.history("ann") == []
    assert rec.recommend("bo") == []


def test_requests_past_a_limit_are_refused(rec):
    for field, ask in [
        ("n", lambda: rec.recommend("ann", 10**9)),
        ("n", lambda: rec.similar("heat", -1)),
        ("categories", lambda: rec.set_item("heat", categories=map(str, range(10**9)))),
        ("title", lambda: rec.set_item("heat", title="x" * 10**6)),
        ("items", lambda: rec.rank("ann", range(10**12))),
        ("exclude", lambda: rec.recommend("ann", exclude="heat")),
        ("exclude", lambda: rec.recommend("ann", exclude=range(10**12))),
        ("recent", lambda: rec.recommend_after(range(10**12))),
        ("category", lambda: rec.recommend("ann", category="x" * 257)),
    ]:
        with pytest.raises(ValueError, match=f"{field} must"):
            ask()


def test_times_may_be_seconds_milliseconds_or_iso(rec):
    for item, when in enumerate(
        [NOW, NOW * 1000, "2023-11-14T22:13:20Z", "2023-11-14 23:13:20+01"]
    ):
        rec.learn_one("ann", item, 4, when)
    assert [rated.timestamp for rated in rec.history("ann")] == [NOW] * 4
    for user in range(3):
        rec.learn_one(user, "hit", 4, NOW)
    assert ids(rec.recommend("stranger", 1)) == ["hit"]  # no time has thrown the trend


def test_an_id_comes_back_as_it_was_first_given(rec):
    rec.learn_many(frame([(1, 7, 4), ("1", "007", 4), (2, "7", 4), (3, "8", 4), (4, 8, 4)]))
    assert sorted(ids(rec.recommend("stranger")), key=str) == ["007", 7, "8"]
    assert ids(rec.recommend("1")) == ["8"]


def test_omitted_catalogue_fields_stay(rec):
    rec.set_item("heat", title="Heat", categories=["Crime"])
    rec.set_item("heat", hidden=True)
    assert rec.items(["heat", "unknown"]) == [Item("Heat", ("Crime",), True), Item()]


@pytest.mark.parametrize("rating", [3, None])
def test_equal_ratings_or_views_alone_give_sensible_answers(rec, rating):
    rows = [(f"{g}{user}", f"{g}{k}", rating) for user in range(8) for g in "ab" for k in range(6)]
    rec.learn_many(frame([*rows, ("ann", "a0", rating)]) | {"timestamp": [NOW] * (len(rows) + 1)})
    entries = rec.recommend("ann", 5)
    assert {item[0] for item in ids(entries)} == {"a"}
    assert all(math.isfinite(entry.score) for entry in entries)
    assert all(0 <= rec.predict_one(u, i) <= 5 for u in ("ann", "?") for i in ("a1", "?"))


class Plain:
    """The rules of a history, on dictionaries."""

    def __init__(self):
        self.latest, self.viewed, self.listed, self.hidden = {}, set(), set(), set()

    def learn_one(self, user, item, rating, timestamp):
        if rating is None:
            self.viewed.add((user, item))
        elif not self._stands(user, item, rating, timestamp):
            return
        self.listed.add(item)

    def unrate(self, user, item, timestamp):
        self._stands(user, item, None, timestamp)

    def set_item(self, item, title, categories, hidden):
        self.listed.add(item)
        self.hidden = self.hidden | {item} if hidden else self.hidden - {item}

    def history(self, user):
        rated = {i: r for (u, i), (r, _) in self.latest.items() if u == user and r is not None}
        return {item: None for who, item in self.viewed if who == user} | rated

    def _stands(self, user, item, rating, timestamp):
        if timestamp < self.latest.get((user, item), (None, 0))[1]:
            return False
        self.latest[user, item] = rating, timestamp
        return True


def random_call(rng, users):
    user, item, when = rng.choice(users), f"i{rng.randrange(25)}", NOW + rng.randrange(6)
    calls = {
        ("learn_one", user, item, rng.choice([0, 1.1, 2.5, 5]), when): 20,
        ("learn_one", user, item, None, when): 5,
        ("unrate", user, item, when): 8,
        ("set_item", item, None, None, rng.random() < 0.4): 2,
    }
    return rng.choices(list(calls), list(calls.values()))[0]


@pytest.mark.parametrize("seed", range(2))
def test_any_sequence_of_events_and_restarts_leaves_what_a_dictionary_would(restartable, seed):
    rng, plain, users = random.Random(seed), Plain(), ["ann", "bo", "cy"]
    rec = next(restartable)
    for _ in range(4):
        for _ in range(60):
            verb, *arguments = random_call(rng, users)
            getattr(plain, verb)(*arguments)
            getattr(rec, verb)(*arguments)
        if rng.random() < 0.7:
            rec = next(restartable)
        for user in users:
            assert {rated.item: rated.rating for rated in rec.history(user)} == plain.history(user)
            remaining = plain.listed - plain.hidden - set(plain.history(user))
            assert sorted(ids(rec.recommend(user, 30))) == sorted(remaining)


def test_kinds_and_repeats_are_kept_in_time_order(rec):
    rec.learn_one("ann", "tea", None, NOW + 9, kind="purchase")
    rec.learn_many(
        {
            "user": ["ann"] * 5,
            "item": ["tea", "tea", "tea", "mug", "mug"],
            "rating": [None, None, None, 5, None],
            "timestamp": [NOW, NOW + 5, NOW + 9, NOW + 7, NOW + 8],
            "kind": [None, "purchase", "purchase", None, "wished for"],
        }
    )
    assert [(*entry, entry.kind) for entry in rec.history("ann")] == [
        ("tea", None, NOW, "view"),
        ("tea", None, NOW + 5, "purchase"),
        ("mug", 5, NOW + 7, "rating"),
        ("mug", None, NOW + 8, "wished for"),
        ("tea", None, NOW + 9, "purchase"),
    ]
    for kind in ("x" * 65, "a\nb", 1.5):
        with pytest.raises(ValueError, match="kind must"):
            rec.learn_one("ann", "tea", kind=kind)
