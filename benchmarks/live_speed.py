"""One learner's speed: catching up, event to list, reads, and idling.

    python benchmarks/live_speed.py SOURCE [--rate 1000] [--seconds 10]

The file's last events are held back, and sent once the learner has caught up with the rest and a
blender is serving. First they go as they happened, a user's events in bursts; then shuffled, so
that nearly every event needs a list of its own, at `--rate` and at half of it.
"""

import argparse
import json
import multiprocessing
import random
import time
from bisect import bisect_left
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing

from kafka import KafkaConsumer, TopicPartition
from live_rig import cpu_seconds, eventually, percentile, read_events, rig, row

from stream_rec import Client
from stream_rec.storage.kafka.producer import offsets_of
from stream_rec.storage.redis.checkpoints import Checkpoint
from stream_rec.storage.redis.connection import Store

TICK = 0.01  # seconds between two sends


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
    token, count = live.client.apply(events), len(events)
    row("bare kafka-python loop, events/s", f"{count / bare_loop(live.deployment, count):,.0f}")
    launched, learner = time.perf_counter(), live.start("consume")
    checkpoint = Checkpoint(Store(live.deployment), 0)
    eventually(checkpoint.is_alive)
    start = time.perf_counter()
    row("learner's start, s", f"{start - launched:.1f}")
    eventually(lambda: (at := checkpoint.head().position) and at.offset == count, 3600)
    row("learned and checkpointed, events/s", f"{count / (time.perf_counter() - start):,.0f}")
    live.client.wait(token)
    row("with every list written too, events/s", f"{count / (time.perf_counter() - start):,.0f}")
    return learner


def send(client, events, rate):
    """On schedule, whatever the answers take. Returns when each send was due, and its offset."""
    start, size, sends = time.perf_counter(), max(int(rate * TICK), 1), []
    with ThreadPoolExecutor(4) as senders:
        for at in range(0, len(events), size):
            due = start + at / rate
            time.sleep(max(due - time.perf_counter(), 0))
            sends.append((due, senders.submit(client.apply, events[at : at + size])))
    return [(due, offsets_of(token.result())[0]) for due, token in sends]


def watch(deployment, users, end):
    """Note when the lists reach each offset, and time a read between two looks."""
    client, checkpoint = Client(*deployment[:4]), Checkpoint(Store(deployment), 0)
    offsets, times, reads = [0], [0.0], []
    while offsets[-1] < end:
        offsets.append(checkpoint.head().listed)
        times.append(time.perf_counter())
        client.recommend(random.choice(users))
        reads.append(time.perf_counter() - times[-1])
        time.sleep(0.003)
    return offsets, times, reads


def under_traffic(live, events, rate, order):
    users = [event.user for event in events]
    end = Checkpoint(Store(live.deployment), 0).head().listed + len(events)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other:
        other.submit(int).result()
        watched = other.submit(watch, live.deployment, users, end)
        sends = send(live.client, events, rate)
        offsets, times, reads = watched.result()
    delays = [times[bisect_left(offsets, offset)] - due for due, offset in sends]
    for label, times in (
        (f"event to list, {order}, {rate:,}/s", delays),
        ("recommend meanwhile", reads),
    ):
        p50, p99 = (1000 * percentile(times, percent) for percent in (50, 99))
        row(f"{label}, ms", f"p50 {p50:.2f}, p99 {p99:.2f}")


def idling(learner):
    """After the lists that the traffic made stale have been refreshed."""
    share = 1.0
    for _ in range(40):
        before = cpu_seconds(learner)
        time.sleep(4)
        if (share := (cpu_seconds(learner) - before) / 4) < 0.05:
            break
    row("idle learner, share of a core", f"{share:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--rate", type=int, default=1000)
    parser.add_argument("--seconds", type=int, default=10)
    args = parser.parse_args()
    events, each = read_events(args.source), args.rate * args.seconds
    with rig() as live:
        learner = catching_up(live, events[: -2 * each])
        live.run("train", "--once")
        row("blender", live.client.status().blender)
        bursts, mixed = events[-2 * each : -each], random.Random(0).sample(events[-each:], each)
        del events
        under_traffic(live, bursts, args.rate, "in order")
        under_traffic(live, mixed[: each // 3], args.rate // 2, "shuffled")
        under_traffic(live, mixed[each // 3 :], args.rate, "shuffled")
        idling(learner)


if __name__ == "__main__":
    main()
