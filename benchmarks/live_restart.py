"""How long a learner with many users takes to come back from `kill -9`.

    python benchmarks/live_restart.py [--users 1000000]

The users are generated, three ratings each. Lists are read throughout.
"""

import argparse
import time

import numpy as np
from live_rig import eventually, percentile, rig, row

from stream_rec import Client
from stream_rec.events import Event
from stream_rec.storage.redis.connection import Store

ITEMS = 20_000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=1_000_000)
    users = parser.parse_args().users
    draw = np.random.default_rng(0)
    frame = {
        "user": np.repeat(np.arange(users), 3),
        "item": (ITEMS * draw.random(3 * users) ** 3).astype(int),
        "rating": draw.integers(1, 6, 3 * users),
    }
    with rig() as live:
        reader, store = Client(*live.deployment[:4], timeout=0), Store(live.deployment)

        def is_fresh(item):
            """The watched user's list is made anew after they rate the item."""
            entries = reader.recommend("watched")
            return any(item in entry.because for entry in entries)

        (learner,) = live.learners(1, 1)
        live.client.learn_many(frame)
        live.client.apply([Event("watched", 0, 5)])
        eventually(lambda: reader.status().lag == 0 and is_fresh(0), 3600)
        row("users", f"{users:,}")
        row("Redis, MB", f"{store.info('memory')[0]['used_memory'] / 1e6:,.0f}")

        learner.crash()
        start, reads = time.perf_counter(), []
        live.start("consume")
        live.client.apply([Event("watched", 1, 5)])
        while True:
            before = time.perf_counter()
            assert len(reader.recommend("watched")) == 10
            reads.append(time.perf_counter() - before)
            if is_fresh(1):
                break
            time.sleep(0.01)
        row("from kill -9 to a fresh list, s", f"{time.perf_counter() - start:.1f}")
        row("reads meanwhile, all full, ms", f"p99 {1000 * percentile(reads, 99):.1f}")


if __name__ == "__main__":
    main()
