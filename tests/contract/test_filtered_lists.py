"""The options of a list, and the catalogue's fields that they read."""

import time

import pytest
from streams import NOW, crowd, frame, ids

ITEMS = 300
COLOURS = ["red", "green", "blue"]


def shop(rec):
    """Item iN costs N, has one of three colours and one of ten shelves."""
    rec.learn_many(crowd(items=ITEMS))
    numbers = range(ITEMS)
    rec.set_items(
        {
            "item": [f"i{number}" for number in numbers],
            "categories": [f"shelf{number % 10}" for number in numbers],
            "attributes": [{"price": number, "colour": COLOURS[number % 3]} for number in numbers],
        }
    )
    return {
        "user": lambda *args, **options: rec.recommend("u1", *args, **options),
        "stranger": lambda *args, **options: rec.recommend("stranger", *args, **options),
        "visitor": lambda *args, **options: rec.recommend_after(["i2"], *args, **options),
        "similar": lambda *args, **options: rec.similar("i2", *args, **options),
    }


def numbers(entries):
    return [int(entry.item[1:]) for entry in entries]


def test_options_hold_on_every_list(rec):
    for name, ask in shop(rec).items():
        for options in ({}, {"where": {"colour": {"not": "red"}}}, {"boost": {"shelf3": 3}}):
            long = ask(250, **options)
            assert len(set(ids(long))) == len(long) > 20, name
            assert [entry.score for entry in long] == sorted((e.score for e in long), reverse=True)
            assert ask(96, **options) == long[:96], name
            assert ask(10, **options) == long[:10], name
            assert ask(24, offset=96, **options) == long[96:120], name

        found = numbers(ask(category=["shelf1", "shelf2"], where={"price": {"ge": 200}}))
        assert len(found) == 10, name
        assert all(number >= 200 and number % 10 in (1, 2) for number in found)
        assert ask(category=[]) == ask(where={"no such attribute": 1}) == []

        assert sum(number % 10 == 7 for number in numbers(ask(3, boost={"shelf7": 1000}))) >= 1
        buried = f"shelf{numbers(ask())[0] % 10}"
        assert buried not in {f"shelf{number % 10}" for number in numbers(ask(boost={buried: 0}))}

        shelves = [number % 10 for number in numbers(ask(50, max_per_category=2, where=ANY))]
        assert sorted(shelves) == sorted(2 * list(range(10))), name


ANY = {"price": {"ge": 0}}


def test_changes_to_an_item_apply_to_the_next_list(rec):
    ask = shop(rec)["user"]
    cheap = {"price": {"lt": 100}}
    first, second, third = ids(ask(3, where=cheap))
    rec.set_item(first, attributes={"price": 150.5, "country": ["FR", "DE"]}, description="Dear")
    assert ids(ask(2, where=cheap)) == [second, third]
    assert ids(ask(where={"country": "FR"})) == [first]
    rec.set_item(first, attributes={"colour": None})
    [item] = rec.items([first])
    assert (item.description, item.attributes) == (
        "Dear",
        {"price": 150.5, "country": ["FR", "DE"]},
    )
    assert ids(ask(where={"colour": {"not": COLOURS}})) == [first]

    rec.set_item(second, hidden=True)
    rec.set_item(third, expires="2020-01-01")
    assert not {second, third} & set(ids(ask(ITEMS)))
    assert rec.rank("u1", [second, "?", "i299"]) == ["i299", second, "?"]
    assert rec.rank("stranger", [third, "i299"]) == ["i299", third]
    rec.set_item(third, expires=time.time() + 10**8)
    assert third in ids(ask(where=cheap))
    rec.set_item(third, expires="never")
    assert rec.items([third])[0].expires is None


def test_one_deployment_lists_new_items_seen_items_and_a_cart(rec):
    series = [(f"{g}{user}", f"{g}{k}", 4) for user in range(8) for g in "ab" for k in range(6)]
    rec.learn_many(frame([*series, ("ann", "a0", 5), ("ann", "a1", 5)], NOW))
    assert len(rec.recommend("ann", 20)) == 10
    assert len(rec.recommend("ann", 20, exclude_seen="none")) == 12
    assert sorted(ids(rec.recommend("ann", only_seen=True))) == ["a0", "a1"]
    assert rec.recommend("stranger", only_seen=True) == []
    for item, kind, time_ in [("a0", "purchase", 0), ("b0", "purchase", 0), ("b0", "return", 9)]:
        rec.learn_one("bo", item, None, NOW + time_, kind=kind)
    assert ids(rec.recommend("bo", only_seen=True)) == ["a0"]

    with_cart = rec.recommend("ann", 20, recent=["b0", "b1", "b2", "unknown"])
    assert sorted(ids(with_cart)) == ["a2", "a3", "a4", "a5", "b3", "b4", "b5"]
    assert with_cart[0].item.startswith("b")
    assert {reason[0] for entry in with_cart for reason in entry.because} == {"a", "b"}
    assert "b3" not in ids(rec.recommend("ann", 4))
    assert len(rec.history("ann")) == 2


def test_bad_options_and_attributes_are_refused_by_name(rec):
    for options, message in [
        ({"max_price": 2}, "nearest is"),
        ({"ofset": 2}, "nearest is offset"),
        ({"offset": -1}, "offset"),
        ({"where": {"price": {"lte": 2}}}, "where.price takes the operators"),
        ({"where": {"price": {"lt": "2"}}}, "where.price.lt must be a finite number"),
        ({"where": {"price": None}}, "where.price"),
        ({"where": {str(name): 1 for name in range(21)}}, "at most 20"),
        ({"boost": {"sale": -1}}, "boost.sale"),
        ({"max_per_category": 0}, "max_per_category"),
        ({"exclude_seen": True}, "exclude_seen"),
    ]:
        with pytest.raises(ValueError, match=message):
            rec.recommend("ann", **options)
    for fields, message in [
        ({"attributes": {"size": {"eu": 40}}}, "attributes.size"),
        ({"attributes": {"sizes": [40, 41]}}, "attributes.sizes"),
        ({"attributes": {"code": 2**60}}, "as text"),
        ({"attributes": {"": 1}}, "a name in attributes"),
        ({"expires": "soon"}, "expires"),
    ]:
        with pytest.raises(ValueError, match=message):
            rec.set_item("tea", **fields)
