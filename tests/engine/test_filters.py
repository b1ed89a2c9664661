"""Filters against a brute-force one, while the catalogue changes."""

import operator
import random

import msgspec
import pytest
from streams import NOW, crowd, ids

from stream_rec import Recommender
from stream_rec.ranking.request import ListRequest

VALUES = [0, 1, -0.0, -2.5, 2.5, 1e9, 1e9 + 1, True, False, "1", "True", "a", "茶", ""]
NUMBERS = [value for value in VALUES if type(value) in (int, float)]
NAMES = ["price", "not", "a'b"]
CATEGORIES = ["A", "B", "C", "rare"]


def same(one, other):
    return one == other and isinstance(one, bool) == isinstance(other, bool)


def listed(value):
    return value if isinstance(value, list) else [value]


def passes(value, condition):
    if not isinstance(condition, dict):
        return any(same(has, wanted) for has in listed(value) for wanted in listed(condition))
    return all(
        not passes(value, operand)
        if name == "not"
        else type(value) in (int, float) and getattr(operator, name)(value, operand)
        for name, operand in condition.items()
    )


def random_fields(rng):
    choices = [*VALUES, None, ["a", "茶"], []]
    attributes = {name: rng.choice(choices) for name in rng.sample(NAMES, rng.randrange(4))}
    attributes |= {"seller": f"s{rng.randrange(300)}", "stock": rng.randrange(1000)}
    categories = sorted(set(rng.choices(CATEGORIES, [40, 30, 29, 1], k=rng.randrange(3))))
    return {"attributes": attributes, "categories": categories, "hidden": rng.random() < 0.1}


def random_filter(rng):
    def values():
        return rng.choice([rng.choice(VALUES), rng.sample(VALUES, rng.randrange(4))])

    def operators():
        names = rng.sample(["lt", "le", "gt", "ge", "not"], rng.randint(1, 2))
        return {name: values() if name == "not" else rng.choice(NUMBERS) for name in names}

    where = {
        name: rng.choice([values, operators])() for name in rng.sample(NAMES, rng.randrange(3))
    }
    low = 100 * rng.randrange(10)
    rare = {"seller": f"s{rng.randrange(10)}"}, {"stock": {"gt": low, "le": low + 5}}
    category = rng.choice([None, None, rng.sample(CATEGORIES, rng.randint(1, 2))])
    return where | rng.choice([{}, *rare]), category


@pytest.mark.parametrize(("seed", "size"), [(0, 150), (1, 5000)])
def test_filtered_list_is_full_and_holds_what_a_brute_force_filter_finds(seed, size):
    rng, rec, catalogue = random.Random(seed), Recommender(blend=False), {}
    rec.learn_many(crowd(items=100))

    def describe(item):
        fields = random_fields(rng)
        rec.set_item(item, **fields)
        before = catalogue.get(item, {"attributes": {}})
        catalogue[item] = fields | {"attributes": before["attributes"] | fields["attributes"]}

    for number in range(size):
        describe(f"i{number}")
    filters = [random_filter(rng) for _ in range(45)]
    for where, category in rng.choices(filters, k=90):
        for _ in range(rng.choice([0, 1, 60])):
            describe(f"i{rng.randrange(size + size // 2)}")
        fitting = {
            item
            for item, fields in catalogue.items()
            if not fields["hidden"]
            and (category is None or set(category) & set(fields["categories"]))
            and all(passes(fields["attributes"].get(name), one) for name, one in where.items())
        }
        options = {"n": rng.choice([10, 130, 1000]), "where": where, "category": category}
        answers = [
            (rec.recommend("u1", **options), set(ids(rec.history("u1")))),
            (rec.recommend("stranger", **options), set()),
        ]
        if where or category:
            answers.append((rec.similar("i2", **options), {"i2"}))
        for entries, barred in answers:
            found = ids(entries)
            assert set(found) <= fitting - barred, options
            assert len(set(found)) == len(found) == min(options["n"], len(fitting - barred)), (
                options
            )


def test_list_of_a_few_matches_is_in_the_order_of_rank():
    rec = Recommender()
    rec.learn_many(crowd(users=60, items=3000, each=30))
    rare = [f"i{number}" for number in range(5, 3000, 150)]
    for item in rare:
        rec.set_item(item, attributes={"rare": True})
    lists = [ids(rec.recommend(user, 20, where={"rare": True})) for user in ("u1", "u2")]
    assert lists[0] == rec.rank("u1", lists[0])
    assert lists[0] != lists[1]


def test_item_expires_by_the_clock_with_no_event():
    rec, now = Recommender(), 100
    rec.ranker.clock = lambda: now
    rec.set_item("news", expires=200)
    rec.set_item("later news", expires=300)
    for now, left, next_expiry in [(199, 2, 200), (200, 1, 300), (300, 0, float("inf"))]:
        assert len(rec.recommend("ann")) == left
        assert rec.engine.catalogue.next_expiry(now) == next_expiry


def test_list_is_full_and_unexpired_whichever_clock_is_ahead():
    rec = Recommender()
    rec.learn_many(crowd(users=60, items=300, each=30))
    first, second = ids(rec.recommend("u1", 2))
    rec.set_item(first, expires=100)  # before the stream's clock
    rec.set_item(second, expires=NOW)  # and after it
    for now, expired in [(50, set()), (NOW - 1, {first}), (NOW, {first, second})]:
        rec.ranker.clock = lambda now=now: now
        assert {first, second} - set(ids(short := rec.recommend("u1"))) == expired
        assert short == rec.recommend("u1", 200)[:10]


def test_request_is_a_cache_key_and_a_json_body():
    options = {"where": {"new": True, "price": {"lt": 2}}, "category": ["A", "B"], "offset": 5}
    request = ListRequest.of(user="ann", **options)
    assert {request: 1}[ListRequest.of(**msgspec.to_builtins(request))] == 1
    assert msgspec.json.decode(msgspec.json.encode(request)) == {"user": "ann"} | options
    assert ListRequest.of(where={"new": True}) != ListRequest.of(where={"new": 1})
