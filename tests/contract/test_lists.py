"""What a list holds, and what it never does."""

import random

import pytest
from streams import NOW, crowd, frame, ids


def test_rated_item_leaves_the_list_at_once(rec):
    rec.learn_many(crowd())
    for _ in range(5):
        best = rec.recommend("u1")[0].item
        rec.learn_one("u1", best, 4)
        assert best not in ids(rec.recommend("u1"))


def test_unknown_user_gets_what_is_trending_best_first(rec):
    rec.learn_many(frame([(f"u{user}", f"i{item}") for user in range(9) for item in range(user)]))
    entries = rec.recommend("stranger", 3)
    assert ids(entries) == ["i0", "i1", "i2"]
    assert entries[0].score > entries[1].score > entries[2].score


def test_list_holds_exactly_what_remains(rec):
    rec.learn_many(frame([("bo", f"i{item}", 4) for item in range(12)]))
    rec.learn_many(frame([("ann", f"i{item}", 4) for item in range(9)]))
    assert sorted(ids(rec.recommend("ann"))) == ["i10", "i11", "i9"]
    assert rec.recommend("bo") == []


def test_user_who_rated_everything_popular_gets_a_full_list_of_the_rest(rec):
    popular = [(user, f"hit{item}", 4) for user in ("ann", "bo") for item in range(1500)]
    rec.learn_many(frame([("cy", f"rare{item}", 4) for item in range(500)] + popular))
    found = ids(rec.recommend("ann"))
    assert len(set(found)) == 10
    assert all(item.startswith("rare") for item in found)


def test_long_exclusions_and_paging_give_full_lists_without_repeats(rec):
    rec.learn_many(crowd(items=300))
    shown = [f"unknown{number}" for number in range(20)]
    for _ in range(8):
        page = ids(rec.recommend("u1", 25, exclude=shown))
        assert len(page) == 25
        shown += page
    assert len(set(shown)) == len(shown)
    assert not set(shown) & set(ids(rec.history("u1")))


def test_hidden_item_leaves_every_answer_and_can_come_back(rec):
    rec.learn_many(crowd())
    for ask in (
        lambda: rec.recommend("u1"),
        lambda: rec.recommend("stranger"),
        lambda: rec.recommend_after(["i2"]),
        lambda: rec.similar("i2"),
    ):
        best = ask()[0].item
        rec.set_item(best, hidden=True)
        assert best not in ids(ask())
        assert len(ask()) == 10
        rec.set_item(best, hidden=False)
        assert best in ids(rec.recommend("stranger", 100))


def test_small_category_still_fills_a_list_and_follows_changes(rec):
    rec.learn_many(crowd(items=300))
    niche = [f"niche{number}" for number in range(15)]
    rec.set_items({"item": niche, "categories": ["Noir|Old"] * 15})
    found = ids(rec.recommend("u1", category="Noir"))
    assert len(set(found) & set(niche)) == 10
    rec.set_item(found[0], categories=["New"])
    assert found[0] not in ids(rec.recommend("u1", 20, category="Noir"))
    assert ids(rec.recommend("u1", category="New")) == [found[0]]
    assert rec.recommend("u1", category="no such thing") == []


def test_new_item_has_neighbours_after_three_ratings(rec):
    rec.learn_many(crowd())
    pair = [(f"fan{fan}", item, 5) for fan in range(3) for item in ("i55", "new")]
    rec.learn_many(frame([*pair, ("ann", "i55", 5)]))
    assert ids(rec.similar("new")) == ["i55"]
    assert "new" in ids(rec.recommend("ann"))


def test_first_rating_makes_the_list_personal_and_says_why(rec):
    series = [(f"{g}{user}", f"{g}{k}", 4) for user in range(8) for g in "ab" for k in range(6)]
    rec.learn_many(frame([*series, ("ann", "a0", 5), ("bo", "b0", 5)]))
    for user, group in (("ann", "a"), ("bo", "b")):
        entries = rec.recommend(user, 4)
        assert {item[0] for item in ids(entries)} == {group}
        assert entries[0].because == (f"{group}0",)
    assert {item[0] for item in ids(rec.recommend_after(["b0"], 4))} == {"b"}


def test_newcomer_gets_the_favourites_of_the_group_they_agree_with(rec):
    rng = random.Random(0)
    films = [f"{side}{number}" for side in "ab" for number in range(10)]
    rows = [
        (f"user{user}", film, 5 if film[0] == "ab"[user % 2] else 1)
        for user in range(60)
        for film in rng.sample(films, len(films))
    ]
    for user, (a, b) in {"ann": (5, 1), "bo": (1, 5)}.items():
        rows += [(user, "a0", a), (user, "b0", b), (user, "a1", a), (user, "b1", b)]
    rec.learn_many(frame(rows))
    for user, liked, other in (("ann", "a", "b"), ("bo", "b", "a")):
        assert {item[0] for item in ids(rec.recommend(user, 5))} == {liked}
        assert rec.predict_one(user, f"{liked}5") > rec.predict_one(user, f"{other}5")
        assert rec.rank(user, ["?", f"{other}5", f"{liked}5"]) == [f"{liked}5", f"{other}5", "?"]


@pytest.mark.parametrize(
    ("exclude_seen", "offered"),
    [("rated", {"viewed", "other"}), ("none", {"viewed", "rated", "other"})],
)
def test_shops_can_offer_items_again(start, exclude_seen, offered):
    rec = start(exclude_seen=exclude_seen)
    rec.learn_one("bo", "other", 4, NOW)
    rec.learn_one("ann", "viewed", None, NOW)
    rec.learn_one("ann", "rated", 4, NOW)
    assert set(ids(rec.recommend("ann"))) == offered


def test_erased_user_is_a_stranger_again(rec):
    rec.learn_many(crowd())
    rec.forget("u1")
    assert rec.history("u1") == []
    assert ids(rec.recommend("u1")) == ids(rec.recommend("stranger"))
    rec.learn_one("newcomer", "i1", 3)
    assert ids(rec.history("newcomer")) == ["i1"]


def test_any_text_is_an_id_and_stays_as_it_is(rec):
    odd = ["a/b", "50%", "{x}", "a:b", "<script>", "🎬", " ", "007", "*", "a\nb"]
    rec.learn_many(frame([("{ann}/🎬", item, 4) for item in odd] + [("b:o", "007", 4)]))
    rec.set_item("a/b", title="<b>A & B</b>")
    assert sorted(ids(rec.recommend("b:o"))) == sorted(set(odd) - {"007"})
    assert rec.recommend("{ann}/🎬") == []
    assert rec.items(["a/b"])[0].title == "<b>A & B</b>"


def test_items_are_found_by_title_or_id_and_categories_are_counted(rec):
    rec.set_item("a", "Große Blue Teapot", ["Tea", "Pots"])
    rec.set_item("b", "Blue tea", ["Tea"])
    rec.set_item("tea", "緑茶", ["Green"])
    rec.set_item("tea", categories=[])
    assert (rec.search("TEA blue"), rec.search("tea", 2)) == (["b", "a"], ["tea", "b"])
    assert (rec.search("grosse"), rec.search("茶"), rec.search(" ")) == (["a"], ["tea"], [])
    assert list(rec.categories().items()) == [("Tea", 2), ("Pots", 1)]
    with pytest.raises(ValueError, match="text must be at most"):
        rec.search("x" * 300)
