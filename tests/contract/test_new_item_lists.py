"""An item that nobody has met is found by what is said of it."""

import random
from collections import Counter

from streams import frame, ids

GOODS = ["JUMBO BAG", "TEA CUP", "CANDLE HOLDER", "WALL CLOCK"]
PATTERNS = ["RED", "BLUE", "PINK", "FLORAL", "POLKADOT", "STRIPED", "VINTAGE", "PLAIN"]


def test_described_item_is_similar_to_its_like_and_reaches_their_buyers(rec):
    rng = random.Random(0)
    titles = [f"{good} {pattern}" for good in GOODS for pattern in PATTERNS]
    rec.set_items({"item": titles, "title": titles})
    rows = [
        (f"{good}-{user}", f"{good} {pattern}")
        for user in range(30)
        for good in GOODS
        for pattern in rng.sample(PATTERNS, 5)
    ]
    rec.learn_many(frame(rows))
    new = ["JUMBO BAG BLUE POLKADOT", "JUMBO BAG RED FLORAL"]
    new += [f"GARDEN GNOME {number}" for number in range(200)]
    rec.set_items({"item": new, "title": new})

    similar = ids(rec.similar("JUMBO BAG BLUE POLKADOT", 5))
    assert sum(item.startswith("JUMBO BAG") for item in similar) >= 4
    explored = Counter()
    for user in range(30):
        entries = rec.recommend(f"JUMBO BAG-{user}", 20, explore=0.25)
        assert len(set(ids(entries))) == 20
        assert rec.recommend(f"JUMBO BAG-{user}", 7, explore=0.25) == entries[:7]
        assert len(set(ids(entries)) & set(new)) >= 5
        [first] = ids(rec.recommend(f"JUMBO BAG-{user}", 1, explore=1))
        explored[first] += 1
    assert min(explored[new[0]], explored[new[1]]) >= 7
    strangers = {rec.recommend(f"stranger{n}", 1, explore=1)[0].item for n in range(30)}
    assert len(strangers & set(new)) > 20


def test_content_is_read_in_any_script_and_from_every_field(rec):
    pairs = [
        ({"title": "有机绿茶礼盒"}, {"title": "西湖绿茶"}),
        ({"title": "ワイヤレスイヤホン"}, {"title": "ｲﾔﾎﾝケース"}),
        ({"title": "กาแฟคั่วเข้ม"}, {"title": "เมล็ดกาแฟ"}),
        ({"title": "हिन्दी किताब"}, {"title": "नई किताब"}),
        ({"title": "Crème brûlée"}, {"description": "<p>Our CREME</p>"}),
        ({"categories": ["Noir"]}, {"categories": ["Noir", "Old"]}),
        ({"attributes": {"brand": "acme", "price": 1}}, {"attributes": {"brand": ["acme"]}}),
    ]
    for number, (one, other) in enumerate(pairs):
        rec.set_item(f"a{number}", **one)
        rec.set_item(f"b{number}", **other)
    rec.set_item("priced", description="<p>alone</p>", attributes={"price": 1})
    assert [ids(rec.similar(f"a{n}")) for n in range(7)] == [[f"b{n}"] for n in range(7)]
    rec.set_item("b0", title="Noir")
    assert rec.similar("a0") == rec.similar("priced") == []
