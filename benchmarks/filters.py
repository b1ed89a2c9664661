"""What a filter adds to a list on a large catalogue, and what a change of price costs."""

import argparse
import time

import numpy as np
from timing import markdown

from stream_rec import Recommender

USERS, EVENTS, ASKED = 5_000, 200_000, 300
SHARES = (0.5, 0.01, 0.00002)


def shop(count, rng):
    """Each item has a price from 0 to 1, and for each share a label that so many items have."""
    rec, prices = Recommender(), rng.permutation(count) / count
    labels = {f"label{share}": rng.integers(round(1 / share), size=count) for share in SHARES}
    for item in range(count):
        own = {name: str(values[item]) for name, values in labels.items()}
        rec.set_item(item, attributes=own | {"price": prices[item]})
    popular = rng.permutation(count)[(rng.pareto(0.3, EVENTS) * 50 % count).astype(int)]
    users, times = rng.integers(USERS, size=EVENTS), 1.7e9 + np.arange(EVENTS)
    rec.learn_many({"user": users, "item": popular, "timestamp": times})
    return rec


def microseconds(rec, wheres, change):
    """The median CPU time of a list. Each has another filter, and follows a change of price."""
    spent = []
    for user, where in enumerate(wheres):
        change()
        rec.flush()
        start = time.process_time()
        rec.recommend(user, where=where)
        spent.append(time.process_time() - start)
    return 1e6 * np.median(spent)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1_000_000)
    count, rng = parser.parse_args().items, np.random.default_rng(0)
    rec = shop(count, rng)

    def change():
        rec.set_item(int(rng.integers(count)), attributes={"price": rng.random()})

    plain = microseconds(rec, [None] * ASKED, change)
    rows = [["Passes", "By a range of prices", "By a label", "By a range and a `not`"]]
    for share in SHARES:
        lows = rng.uniform(0, 1 - share, ASKED)
        ranges = [{"price": {"ge": low, "lt": low + share}} for low in lows]
        labels = [{f"label{share}": str(n)} for n in rng.integers(round(1 / share), size=ASKED)]
        mixed = [where | {"label0.01": {"not": ["1", "2"]}} for where in ranges]
        costs = [microseconds(rec, wheres, change) for wheres in (ranges, labels, mixed)]
        rows.append([f"{100 * share:g}%", *(f"{c:,.0f} µs ({c / plain:.1f}x)" for c in costs)])
    print(f"{count:,} items. A list with no filter: {plain:,.0f} µs.\n\n{markdown(rows)}\n")

    start = time.process_time()
    for _ in range(updates := count // 5):
        change()
    rec.flush()
    print(f"A change of price: {1e6 * (time.process_time() - start) / updates:,.0f} µs.")


if __name__ == "__main__":
    main()
