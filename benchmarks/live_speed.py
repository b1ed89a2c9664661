"""One learner's speed: catching up, event to list, reads, and idling.

    python benchmarks/live_speed.py SOURCE [--rate 1000] [--seconds 20]

The file's last events are held back, shuffled so that they come from many users, and sent at
`--rate` once the learner has caught up with the rest and a blender is serving.
"""

import argparse
import json
import random
import threading
import time
from contextlib import closing
from queue import SimpleQueue

from kafka import KafkaConsumer, TopicPartition
from live_rig import cpu_seconds, eventually, percentile, read_events, rig, row

from stream_rec import Client
from stream_rec.store.checkpoints import Checkpoint
from stream_rec.store.connection import Store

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


def under_traffic(live, events, rate):
    reader, sent, delays, reads = Client(*live.deployment[:4], timeout=0), SimpleQueue(), [], []

    def watch():
        while (write := sent.get()) is not None:
            due, token, user = write
            assert reader.wait(token, 600)
            delays.append(time.perf_counter() - due)
            before = time.perf_counter()
            reader.recommend(user)
            reads.append(time.perf_counter() - before)

    watcher, size = threading.Thread(target=watch), max(int(rate * TICK), 1)
    watcher.start()
    start = time.perf_counter()
    for at in range(0, len(events), size):
        due = start + at / rate  # a late send counts against us
        time.sleep(max(due - time.perf_counter(), 0))
        sent.put((due, live.client.apply(events[at : at + size]), events[at].user))
    sent.put(None)
    watcher.join()
    for label, times in ((f"event to list at {rate:,}/s", delays), ("recommend meanwhile", reads)):
        p50, p99 = (1000 * percentile(times, percent) for percent in (50, 99))
        row(f"{label}, ms", f"p50 {p50:.2f}, p99 {p99:.2f}")


def idling(learner):
    """After the lists that the traffic made stale have been refreshed."""
    share = 1.0
    for _ in range(30):
        before = cpu_seconds(learner)
        time.sleep(4)
        if (share := (cpu_seconds(learner) - before) / 4) < 0.05:
            break
    row("idle learner, share of a core", f"{share:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--rate", type=int, default=1000)
    parser.add_argument("--seconds", type=int, default=20)
    args = parser.parse_args()
    events, held = read_events(args.source), args.rate * args.seconds
    with rig() as live:
        learner = catching_up(live, events[:-held])
        live.run("train", "--once")
        row("blender", live.client.status().blender)
        later = random.Random(0).sample(events[-held:], held)
        del events
        under_traffic(live, later, args.rate)
        idling(learner)


if __name__ == "__main__":
    main()
