"""The protocol, on models so simple that their scores can be worked out on paper."""

import math

import pandas as pd
import polars as pl
import pytest

from stream_rec.replay import replay
from stream_rec.replay.generate import Shape, generate


class Fixed:
    """Always gives the same list, and notes every call."""

    def __init__(self, *items):
        self.items, self.calls = list(items), []

    def learn_one(self, user, item, rating, timestamp):
        self.calls.append(("learn", user, item, rating, timestamp))

    def recommend(self, user, n):
        self.calls.append(("ask", user))
        return self.items

    def learned(self):
        return [call[1:] for call in self.calls if call[0] == "learn"]


class Parrot(Fixed):
    """Predicts the last rating that it was taught."""

    def predict_one(self, user, item):
        return self.learned()[-1][2]


def frame(*rows):
    return dict(zip(["user", "item", "rating", "timestamp"], zip(*rows, strict=True), strict=True))


SMALL = frame(
    ("ann", "a", 5, 1),  # liked; a miss, as nobody has shown the item yet
    ("ann", "b", 2, 2),  # the same, and not liked
    ("bo", "a", 4, 3),  # a liked hit in first place
    ("bo", "b", 5, 4),  # a liked hit in second place
    ("cy", "b", 1, 5),  # a hit, but not liked
    ("cy", "c", 4, 6),  # liked; a miss
    ("bo", "a", 5, 7),  # a repeat
)


@pytest.mark.parametrize("kind", [dict, pd.DataFrame, pl.DataFrame])
def test_scores_are_those_worked_out_on_paper(kind):
    result = replay(kind({name: list(cells) for name, cells in SMALL.items()}), Parrot("a", "b"))
    assert (result.events, result.liked_events, result.repeats) == (7, 4, 1)
    assert (result.recall_liked, result.recall_all) == (2 / 4, 3 / 6)
    assert result.ndcg_liked == pytest.approx((1 + 1 / math.log2(3)) / 4, abs=1e-4)
    assert result.rmse == pytest.approx(math.sqrt((9 + 4 + 1 + 16 + 9 + 1) / 6), abs=1e-4)
    assert (result.coverage, result.hit_rating) == pytest.approx((2 / 3, 10 / 3), abs=1e-4)
    by_history = [(band.history_from, band.recall_liked["Parrot"]) for band in result.history]
    assert by_history == [(0, 0.5), (1, 0.5)]
    assert sum(window.liked_events for window in result.windows) == 4


def test_any_model_is_shown_beside_popularity_trending_and_its_rivals():
    result = replay(SMALL, Fixed("c"), rivals={"other": Fixed("a")})
    assert (result.recall_liked, result.rmse) == (0, None)
    assert result.baselines["other"].recall_liked == 1 / 4
    assert result.baselines["popularity"].recall_liked == 2 / 4
    assert result.baselines["trending"].recall_liked == 2 / 4


def test_a_long_list_is_cut_and_a_short_one_is_counted():
    assert replay(SMALL, Fixed("a", "b"), n=1).recall_liked == 1 / 4
    assert replay(SMALL, Fixed()).short_lists == 5


def test_lists_of_a_moment_come_before_its_events_which_are_shuffled():
    model = Fixed()
    replay(frame(*[(i % 3, i, 5, 100 + i // 30) for i in range(60)]), model)
    assert [call[0] for call in model.calls] == (["ask"] * 3 + ["learn"] * 30) * 2
    items = [item for _, item, _, _ in model.learned()]
    assert items[:30] != sorted(items[:30]) == list(range(30))


def test_a_moment_may_span_batches(monkeypatch):
    monkeypatch.setattr("stream_rec.replay.streams.BATCH_ROWS", 7)
    assert replay(frame(*[("ann", i, 5, i // 30) for i in range(60)]), Fixed()).lists == 2


def test_every_samples_lists_but_teaches_all_and_limit_stops():
    model = Fixed()
    result = replay(frame(*[(i, i, 5, i) for i in range(2000)]), model, every=10, limit=1000)
    assert result.events == len(model.learned()) == 1000
    assert 70 < result.lists < 130


def test_views_count_as_liked_only_where_there_are_no_ratings():
    views = replay({name: SMALL[name] for name in ("user", "item", "timestamp")}, Parrot("a", "b"))
    assert (views.liked_events, views.recall_liked, views.rmse) == (6, 3 / 6, None)
    mixed = replay(frame(("ann", "a", None, 1), ("bo", "a", 5, 2), ("cy", "a", None, 3)), Fixed())
    assert mixed.liked_events == 1


@pytest.mark.parametrize(("exclude_seen", "repeats"), [("all", 2), ("rated", 1), ("none", 0)])
def test_repeats_are_scored_if_a_list_may_hold_them(exclude_seen, repeats):
    rows = [("bo", "a", 5, 1), ("ann", "a", None, 2), ("ann", "a", 5, 3e3), ("ann", "a", 5, 6e3)]
    result = replay(frame(*rows), Fixed("a"), exclude_seen=exclude_seen)
    assert (result.repeats, result.liked_events) == (repeats, 3 - repeats)


SHOP = dict(
    zip(
        ["user", "item", "kind", "timestamp"],
        zip(
            ("ann", "a", "view", 1),  # new and cold; a miss, as nobody has shown the item yet
            ("ann", "a", "cart", 2),  # she is still with it
            ("bo", "a", "view", 3),  # these two count once: a new, cold hit
            ("bo", "a", "purchase", 3),
            ("bo", "b", "dislike", 4),
            ("cy", "a", "return", 5),
            ("ann", "a", "purchase", 4_000),  # a repeat, and a hit
            ("ann", "b", "purchase", 4_000),  # a new, cold miss
            strict=True,
        ),
        strict=True,
    )
)


def test_a_shops_stream_is_scored_by_new_items_repeats_and_purchases(tmp_path):
    class Typed(Fixed):
        def learn_one(self, user, item, rating, timestamp, kind):
            self.calls.append(("learn", kind))

    pd.DataFrame(SHOP).to_csv(tmp_path / "shop.csv", index=False)
    for source in (tmp_path / "shop.csv", SHOP):
        typed, plain = Typed("a"), Fixed("a")
        typed.single_lists = lambda user, n: {}
        result = replay(source, typed, rivals={"plain": plain}, exclude_seen="none")
        assert sorted(typed.learned()) == sorted(zip(SHOP["kind"])) and len(plain.learned()) == 8
        assert (result.liked_events, result.repeats, result.recall_liked) == (4, 1, 2 / 4)
        recalls = result.recall_new, result.recall_repeat, result.recall_purchase
        assert (*recalls, result.recall_cold) == pytest.approx((1 / 3, 1, 2 / 3, 1 / 3), abs=1e-4)
        assert result.baselines["own items"].recall_repeat == 1


def test_a_frame_and_its_catalogue_may_use_other_names_for_their_columns():
    events = {"userId": [1, 2, 1], "movieId": [7, 7, 8], "created_at": [10**9, 10**9, 10**9 + 5]}
    model, described = Fixed(7), []
    model.set_items = lambda items: described.extend(items["title"])
    result = replay(events, model, items={"movieId": [8, 7], "name": ["Up", "Heat"]})
    assert result.span == (10**9, 10**9 + 5)
    assert [call[0] for call in model.calls[:2]] == ["ask", "ask"]
    assert described == ["Heat", "Up"]


@pytest.mark.parametrize(
    ("exclude_seen", "first", "is_scored"),
    [
        ("all", "skip", True),
        ("all", "view", False),
        ("rated", "like", False),
        ("rated", "cart", True),
    ],
)
def test_an_item_is_scored_again_only_if_a_list_may_hold_it(exclude_seen, first, is_scored):
    events = {"user": [2, 1, 1], "item": ["tea"] * 3, "timestamp": [0, 9, 9_000]}
    events["kind"] = ["view", first, "purchase"]
    result = replay(events, exclude_seen=exclude_seen, blend=False)
    assert result.scored["purchase"] == is_scored
    assert (result.recall_purchase == 1) == is_scored
    assert result.short_lists == 0


@pytest.mark.parametrize(("kinds", "read"), [({}, "purchase"), ({"buy": 5}, "buy")])
def test_a_files_kind_keeps_its_spelling_if_the_setting_lists_it(tmp_path, kinds, read):
    (tmp_path / "a.csv").write_text("user,item,kind\nann,tea,buy\nbo,tea,buy\n")
    assert replay(tmp_path / "a.csv", Fixed(), kinds=kinds).kinds == {read: 2}


def test_the_shops_baselines_each_find_their_signal():
    rows = []
    for visit in range(600):  # a pair of items, and then the user's staple
        user, start, first = visit % 30, 5_000 * visit, 2 * (visit * 7 % 41)
        rows += [(user, item, None, start + at) for at, item in enumerate([first, first + 1])]
        rows.append((user, 100 + user, None, start + 2_500))
    scores = replay(frame(*rows), Fixed(), exclude_seen="none", n=3).baselines
    assert scores["own items"].recall_repeat > 0.9 > 0.2 > scores["popular lately"].recall_repeat
    assert scores["session KNN"].recall_new > 0.4 > 0.1 > scores["popular lately"].recall_new


def test_an_item_is_described_after_the_lists_and_before_its_first_event():
    model = Fixed()
    model.set_items = lambda items: model.calls.append(("describe", *items["title"]))
    items = pl.DataFrame({"item": ["z", "b", "a"], "title": ["Z", "B", "A"]})
    replay(SMALL, model, items=items, limit=2)
    assert [call[0] if call[0] != "describe" else call[1] for call in model.calls] == [
        *("ask", "A", "learn", "ask", "B", "learn", "Z")
    ]


def test_a_window_holds_whole_days_where_there_are_only_dates():
    days = [0] * 5 + [1] * 80 + [2] * 15
    result = replay(frame(*[(i, i, 5, 86_400 * day) for i, day in enumerate(days)]), Fixed())
    assert [(w.events, w.liked_events) for w in result.windows] == [(85, 85), (100, 15)]
    assert result.dates_only


def test_rows_with_no_times_are_replayed_in_their_order():
    model = Fixed("a", "b")
    result = replay({name: SMALL[name] for name in ("user", "item", "rating")}, model)
    assert [item for _, item, _, _ in model.learned()] == list(SMALL["item"])
    assert (result.recall_liked, result.span) == (0.5, None)


def test_liked_follows_the_inferred_scale():
    result = replay(SMALL | {"rating": [20 * rating for rating in SMALL["rating"]]}, Fixed("a"))
    assert (result.liked_from, result.liked_events) == (80, 4)


def test_margin_holds_the_true_recall_about_as_often_as_it_claims():
    shape = Shape(1000, 500, 20, item_skew=0, sequence=0, trend=0, taste=0, visit=1, rated=False)
    model = Fixed(*range(10))
    model.single_lists = lambda user, n: {}
    results = [replay(generate(shape, seed), model) for seed in range(20)]
    assert sum(abs(r.recall_liked - 0.49) <= r.margin for r in results) >= 17
    assert max(r.margin for r in results) < 0.05


@pytest.mark.parametrize(
    ("source", "options", "why"),
    [
        (SMALL | {"timestamp": [5] * 7}, {}, "all 7 events to replay carry one timestamp"),
        (SMALL | {"timestamp": [5] * 6 + [6]}, {"limit": 4}, "all 4 events to replay carry one"),
        (SMALL | {"rating": [3] * 7}, {}, "rated 4 or more; lower --liked-from"),
        (SMALL | {"rating": [1e9] + [3] * 6}, {}, "rating must be"),
        (SMALL, {"every": 10**9}, "lower --every"),
        (SMALL, {"every": 0}, "every must be"),
        (SMALL, {"model": Fixed}, "must be an object with learn_one"),
        ({"user": [], "item": []}, {}, "no events"),
    ],
)
def test_what_cannot_be_scored_says_why(source, options, why):
    with pytest.raises(ValueError, match=why):
        replay(source, **{"model": Fixed()} | options)
