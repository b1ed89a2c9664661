"""Small streams for tests, and ways to compare what was learned from them."""

import random

import numpy as np

from stream_rec.events import Event
from stream_rec.storage import model_file

NOW = 1_700_000_000
LIVE = 30  # of `passing_items`


def frame(rows, start=NOW):
    """(user, item[, rating]) rows, a second apart."""
    columns = dict(
        zip(("user", "item", "rating"), map(list, zip(*rows, strict=True)), strict=False)
    )
    return columns | {"timestamp": start + np.arange(len(columns["user"]))}


def crowd(users=30, items=60, each=15, seed=0):
    """Users u0… who each rate some of the items i0…, the low numbers most often."""
    rng = np.random.default_rng(seed)
    odds = 1 / np.arange(3, items + 3)
    rows = [(f"u{item % users}", f"i{item}", 4) for item in range(items)]
    for user in range(users):
        chosen = rng.choice(items, each, replace=False, p=odds / odds.sum())
        rows += [(f"u{user}", f"i{item}", int(rng.integers(1, 6))) for item in chosen]
    return frame(rows, NOW - 10**6)


def mixed(count, users=12, items=40, seed=0):
    """Ratings, views and repeats, some at one moment: (user, item, rating, timestamp) rows."""
    rng = np.random.default_rng(seed)
    who = np.repeat(rng.integers(users, size=count), 3)[:count]
    times = NOW + np.cumsum(rng.choice([0, 1, 40, 5000], count))
    ratings = [None if rating == 0 else int(rating) for rating in rng.integers(6, size=count)]
    return list(
        zip(
            who.tolist(),
            rng.integers(items, size=count).tolist(),
            ratings,
            times.tolist(),
            strict=True,
        )
    )


def passing_items(start, stop, how):
    """An item a minute, which lives for LIVE minutes and has three events in each of them."""
    for number in range(start, stop):
        rng, now = random.Random(number), NOW + 60 * number
        expires = now + 60 * LIVE if how == "expires" else None
        yield Event(item=number, type="item", title=f"news {number % 7} {number}", expires=expires)
        for second in range(3):
            item, rating = max(number - rng.randrange(LIVE), 0), rng.choice([None, 1, 5])
            yield Event(f"u{rng.randrange(12)}", item, rating, now + second)
        if how == "remove" and number >= LIVE:
            yield Event(item=number - LIVE, type="remove")


def columns(rows):
    names = ("user", "item", "rating", "timestamp")
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


def ids(entries):
    return [entry.item for entry in entries]


def tables(rec):
    """Every table's bytes."""
    rec.flush()
    return {name: array.tobytes() for name, array in model_file.dump_tables(rec.engine.state)}
