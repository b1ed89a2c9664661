"""How long a replica takes to start, and what it holds, with few users and with many.

    python benchmarks/live_replica.py [--items 100000] [--events 2000000]

The events are generated, and each item has at least one. Needs Linux.
"""

import argparse
import time

import numpy as np
from live_rig import resident_megabytes, rig, row

from stream_rec import Recommender


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--users", type=int, nargs="+", default=[100_000])
    args = parser.parse_args()
    draw = np.random.default_rng(0)
    items = (args.items * draw.random(args.events) ** 3).astype(int)
    items[: args.items] = np.arange(args.items)
    with rig() as live:
        for users in args.users:
            live.renew()
            rec = Recommender(blend=False, stored_lists=False)
            frame = {"user": draw.integers(users, size=args.events), "item": items}
            rec.learn_many(frame | {"timestamp": 1e9 + np.arange(args.events)})
            rec.save(live.folder / "model")
            live.run("import", live.folder / "model")
            start = time.perf_counter()
            with live.serving() as (server, http):
                seconds = time.perf_counter() - start
                assert len(http.get("/users/1/top").json()["items"]) == 10
                megabytes = resident_megabytes(server)
            label = f"{args.items:,} items, {users:,} users"
            row(label, f"{seconds:.1f} s from the command to /healthz, {megabytes:,.0f} MB")


if __name__ == "__main__":
    main()
