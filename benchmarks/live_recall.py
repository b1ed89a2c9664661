"""Recall of the lists in Redis, beside the same replay in one process.

    python benchmarks/live_recall.py SOURCE [--learners 1 3] [--limit N] [--every K] [--rate R]

Before each list is read, the client waits for all earlier events. The trainer runs beside the
learners; several learners run on a Redis Cluster. `--rate` holds the replay to so many events a
second, since a trainer cannot keep up with months of events that arrive in seconds.
"""

import argparse
import math
import os
import time

from live_rig import rig, row

from stream_rec.events import Event
from stream_rec.replay import replay
from stream_rec.replay.reader import read_ratings


class Live:
    """Sends a moment's events together, as the next list is asked for."""

    def __init__(self, client, rate):
        self._client, self._events = client, []
        self._rate, self._due = rate, time.monotonic()

    def learn_one(self, user, item, rating, timestamp):
        self._events.append(Event(user, item, rating, timestamp))

    def recommend(self, user, n):
        events, self._events = self._events, []
        self._due += len(events) / self._rate
        time.sleep(max(self._due - time.monotonic(), 0))
        self._client.apply(events)
        return self._client.recommend(user, n)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--learners", type=int, nargs="+", default=[1, 3])
    parser.add_argument("--limit", type=int)
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--rate", type=float, default=math.inf)
    args = parser.parse_args()
    data = read_ratings(args.source, quiet=True)
    os.environ["STREAM_REC_SCALE"] = "{},{}".format(*data.scale)
    in_process = replay(data, limit=args.limit, every=args.every).recall_liked
    row("recall@10 of liked items, in one process", f"{in_process:.4f}")
    for count in args.learners:
        with rig(cluster=count > 1) as live:
            live.learners(count, partitions=count)
            live.start("train", "--every", 60)
            recall = replay(
                data, Live(live.client, args.rate), limit=args.limit, every=args.every
            ).recall_liked
        row(f"from Redis, learners: {count}", f"{recall:.4f} ({recall / in_process:.1%})")


if __name__ == "__main__":
    main()
