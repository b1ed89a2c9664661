"""Traffic and a probe for live_speed.py. It uses only what every release has.

Reads its users, items, rate and seconds as JSON, and prints the probe's delays as JSON.
"""

import json
import multiprocessing
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

from stream_rec import Client
from stream_rec.events import Event

TICK = 0.01  # seconds between two sends, and between two probes
WARMING = 2.0  # seconds that do not count
PROBES = 4  # at once, so that a slow answer does not hide the moments after it


def send(users, items, rate, seconds):
    """On schedule, whatever the answers take."""
    draw, turn, start = random.Random(0), cycle(users), time.perf_counter()
    with Client() as client, ThreadPoolExecutor(4) as senders:
        for tick in range(round((seconds + WARMING) / TICK)):
            time.sleep(max(start + tick * TICK - time.perf_counter(), 0))
            events = [Event(next(turn), draw.choice(items), 4) for _ in range(round(rate * TICK))]
            senders.submit(client.apply, events)


def probe(client, users, start, seconds):
    """A read waits for the client's own writes, so the rated item must be gone from it."""
    delays = []
    for user in cycle(users):
        best, began = client.recommend(user)[0].item, time.perf_counter()
        if began > start + seconds:
            break
        client.learn_one(user, best, 5)
        assert best not in [entry.item for entry in client.recommend(user)]
        if began > start:
            delays.append(time.perf_counter() - began)
        time.sleep(PROBES * TICK)
    return delays


def main(users, items, rate, seconds):
    sender = multiprocessing.Process(target=send, args=(users, items, rate, seconds))
    with Client(timeout=120) as client, ThreadPoolExecutor(PROBES) as threads:
        client.learn_one(users[0], client.recommend(users[0])[0].item, 5)
        sender.start()
        start = time.perf_counter() + WARMING
        runs = [
            threads.submit(probe, client, users[k::PROBES], start, seconds) for k in range(PROBES)
        ]
        print(json.dumps([delay for run in runs for delay in run.result()]))
    sender.join()


if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    main(**json.load(sys.stdin))
