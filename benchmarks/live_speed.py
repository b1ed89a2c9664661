"""The live path's speed with the default settings, beside another version of stream-rec.

    python benchmarks/live_speed.py SOURCE [--beside OTHER/.venv/bin/python] [--rate 2000]

A learner catches up with the file, and a blender is trained. Then lists are read over HTTP, first
each user's once and then again and again. Last, events from ever different users arrive at
`--rate`, while a probe writes and times the read that reflects its write. Needs wrk, and Linux.
"""

import argparse
import json
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from kafka import KafkaConsumer, TopicPartition
from live_rig import cpu_seconds, eventually, percentile, read_events, rig, row, top_paths, wrk

from stream_rec.storage.kafka.broker import Broker
from stream_rec.storage.redis.connection import Store

TRAFFIC = Path(__file__).with_name("live_traffic.py")


def bare_loop(deployment, count):
    """Seconds for kafka-python to read the topic and `json` to decode it."""
    with closing(
        KafkaConsumer(bootstrap_servers=deployment.kafka, max_poll_records=10_000)
    ) as bare:
        bare.assign([TopicPartition(deployment.topic, 0)])
        bare.seek_to_beginning()
        start = time.perf_counter()
        while count:
            for records in bare.poll(1000).values():
                count -= len([json.loads(record.value) for record in records])
        return time.perf_counter() - start


def catching_up(live, events):
    """From the learner's first line of log to its checkpoint, which the group's offset mirrors."""
    live.client.apply(events)
    bare = len(events) / bare_loop(live.deployment, len(events))
    learner = live.start("consume")
    eventually(lambda: "restored" in learner.log())
    start = time.perf_counter()
    with closing(Broker(live.deployment)) as broker:
        while getattr(broker.committed().get(0), "offset", 0) < len(events):
            time.sleep(0.1)
    rate = len(events) / (time.perf_counter() - start)
    row("catching up, events/s", f"{rate:,.0f} ({rate / bare:.0%} of a bare loop's {bare:,.0f})")
    return learner


def settle(learner):
    """Until the stale stored lists have been refreshed."""
    while True:
        before = cpu_seconds(learner)
        time.sleep(2)
        if cpu_seconds(learner) - before < 0.2:
            return


def computed_lists(live, paths, label, *flags):
    """CPU for a list that nobody has asked for before, one request at a time."""
    store = Store(live.deployment)

    def spent():
        (redis,) = store.info("cpu")
        return cpu_seconds(server), redis["used_cpu_sys"] + redis["used_cpu_user"]

    with live.serving(*flags) as (server, http):
        for path in paths[:200]:
            http.get(path).raise_for_status()
        time.sleep(3)
        before = spent()
        for path in paths[200:]:
            http.get(path).raise_for_status()
        own, redis = (
            1e6 * (b - a) / len(paths[200:]) for a, b in zip(before, spent(), strict=True)
        )
    row(f"a list over HTTP, {label}, µs of CPU", f"{own:.0f}, and {redis:.0f} in Redis")


def repeated_lists(live, paths):
    with live.serving("--workers", 2) as (_, http):
        wrk(http, paths, 8)
        row("the same lists again, two workers", wrk(http, paths, 6))


def freshness(live, events, rate, seconds):
    users, items = ([*{getattr(e, name) for e in events}] for name in ("user", "item"))
    given = json.dumps({"users": users, "items": items, "rate": rate, "seconds": seconds})
    options = {"input": given, "text": True, "env": live.environment()}
    delays = json.loads(subprocess.check_output([live.python, "-P", TRAFFIC], **options))
    p50, p99 = (1000 * percentile(delays, percent) for percent in (50, 99))
    row(f"write to list at {rate:,}/s, ms", f"p50 {p50:.1f}, p99 {p99:.1f} of {len(delays)} probes")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--beside", help="the interpreter of another version's environment")
    parser.add_argument("--limit", type=int)
    parser.add_argument("--rate", type=int, default=2000)
    parser.add_argument("--seconds", type=int, default=20)
    args = parser.parse_args()
    events = read_events(args.source, args.limit)
    paths = top_paths(events)[:3000]
    with rig() as live:
        for live.python in filter(None, [sys.executable, args.beside]):
            print(live.python)
            live.renew()
            learner = catching_up(live, events)
            live.run("train", "--once")
            settle(learner)
            computed_lists(live, paths, "over Redis")
            live.run("export", model := live.folder / "model")
            data = live.folder / live.deployment.prefix
            computed_lists(live, paths, "from a folder", "--data", data, "--model", model)
            repeated_lists(live, paths[:1000])
            freshness(live, events, args.rate, args.seconds)
            learner.crash()


if __name__ == "__main__":
    main()
