"""What each learner holds and does, with one, two and four of them on a Redis Cluster.

    python benchmarks/live_scaling.py SOURCE [--limit 100000] [--lists 8000] [--learners 1 2 4]

First the file is learned flat out, which costs few lists. Then every user in turn repeats an event
of theirs, which teaches nothing and costs one list. CPU time is per learner, averaged.
Last, the item side is timed alone.
"""

import argparse
import time
from collections import Counter
from contextlib import closing
from itertools import cycle, islice

from live_rig import cpu_seconds, eventually, read_events, rig, streams

from stream_rec.consumers.exchange import Exchange
from stream_rec.consumers.shard import Shard
from stream_rec.runtime.core import Core
from stream_rec.storage.kafka.broker import Broker
from stream_rec.storage.kafka.producer import home
from stream_rec.storage.redis import meta
from stream_rec.storage.redis.connection import Store

PARTITIONS = 4
HEADER = "learners  users held   µs an event   µs a list"


def spent(learners, work):
    before = sum(map(cpu_seconds, learners))
    work()
    return (sum(map(cpu_seconds, learners)) - before) / len(learners)


def settle(learners):
    """Until spare time has refreshed the stale lists."""
    eventually(lambda: spent(learners, lambda: time.sleep(1)) < 0.05, 600)


def measure(live, count, events, lists):
    client, store = live.client, Store(live.deployment)
    learners = live.learners(count, PARTITIONS)
    latest = list({event.user: event for event in events}.values())
    warm = len(events) // 10  # kernels load on first use

    def learn():
        client.apply(events[warm:])
        eventually(lambda: client.status().lag == 0, 3600)

    def relist():
        repeats = list(islice(cycle(latest), lists))
        for at in range(0, lists, size := min(len(latest), 400)):
            assert client.wait(client.apply(repeats[at : at + size]))

    client.wait(client.apply(events[:warm]))
    settle(learners)
    per_event = spent(learners, learn) / (len(events) - warm)
    settle(learners)
    per_list = spent(learners, relist) / lists
    owners = [
        store.call("HGET", streams.checkpoint(store, p).keys.head, "owner")
        for p in range(PARTITIONS)
    ]
    held = Counter(owners[home(event.user, PARTITIONS)] for event in latest).values()
    shares = f"{min(held) / len(latest):.0%}-{max(held) / len(latest):.0%}"
    print(
        f"{count:>8}  {shares:>10}  {per_event * 1e6:>12.1f}  {per_list * 1e6:>10.0f}", flush=True
    )
    for learner in learners:
        learner.crash()


def item_side(live, steps):
    """CPU seconds a step, for a learner that has no users and reads the whole steps topic."""
    with closing(Broker(live.deployment)) as broker:
        stored = meta.require(Store(live.deployment))
        for _ in range(2):  # kernels load on first use
            with closing(Exchange(broker, stored)) as exchange:
                shard = Shard(Core(stored.settings, fits_inline=False), {}, {}, exchange)
                shard.state.track_changes()
                exchange.open(0)
                end, start = exchange.held().stop, time.process_time()
                while exchange.offset < end:
                    shard.listen(wait=True)
    return (time.process_time() - start) / steps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--limit", type=int, default=100_000)
    parser.add_argument("--lists", type=int, default=8_000)
    parser.add_argument("--learners", type=int, nargs="+", default=[1, 2, 4])
    args = parser.parse_args()
    events = read_events(args.source, args.limit)
    print(HEADER)
    with rig(cluster=True) as live:
        for count in args.learners:
            live.renew()
            measure(live, count, events, args.lists)
        print(f"another learner's event: {1e6 * item_side(live, len(events)):.1f} µs")


if __name__ == "__main__":
    main()
