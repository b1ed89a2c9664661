"""Time and memory as a generated stream grows tenfold; a bot, a heavy user, and a first start.

    python benchmarks/growth.py [--events 10000000]

The stream has a user for every 10 events and an item for every 100. Each size runs in a process of
its own, with default settings; peak memory includes the input frame.
"""

import argparse
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from timing import median_seconds, seconds

from stream_rec import Recommender
from stream_rec.replay.generate import Shape, generate

FIRST_LIST = """
from stream_rec import Recommender
rec = Recommender()
for user, item in ("a", 1), ("a", 2), ("b", 1):
    rec.learn_one(user, item, 5)
assert rec.recommend("b")
"""


def in_process(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


def write(path, events):
    shape = Shape(events=events, users=events // 10, items=events // 100, visit=2, user_skew=0.3)
    np.savez(path, **generate(shape))


def learn(path, blend):
    Recommender().learn_many(generate(Shape(events=5_000)))  # loads the kernels
    frame, rec = dict(np.load(path)), Recommender(blend=blend)
    each = seconds(rec.learn_many, frame) / len(frame["user"])
    asked = median_seconds(rec.recommend, frame["user"][-2000:].tolist())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # KiB on Linux
    return (
        f"{len(frame['user']):>11,} events {len(rec.users()):>10,} users  blend={blend!s:<6}"
        f"{1e6 * each:6.1f} µs an event {1e3 * asked:6.2f} ms a list {peak:6.2f} GB"
    )


def bot():
    rec = Recommender(blend=False)
    rec.learn_many(generate(Shape(events=5_000)))
    for start in range(0, 200_000, 50_000):
        frame = {"user": ["bot"] * 50_000, "item": np.arange(start, start + 50_000)}
        each = seconds(rec.learn_many, frame) / 50_000
        print(f"a bot's events from {start:>7,}: {1e6 * each:.1f} µs each")


def heavy_user():
    frame, rec = generate(Shape(events=500_000, users=10_000, items=20_000)), Recommender()
    rec.learn_many(frame)
    rec.learn_many(
        {"user": ["heavy"] * 5_000, "item": np.argsort(-np.bincount(frame["item"]))[:5_000]}
    )
    for label, users in (("anyone", frame["user"][-500:].tolist()), ("heavy", ["heavy"] * 500)):
        asked = median_seconds(rec.recommend, users)
        print(f"a list for {label}: {1e3 * asked:.2f} ms")


def starting():
    with tempfile.TemporaryDirectory() as cache:
        run = partial(subprocess.run, check=True, env=os.environ | {"NUMBA_CACHE_DIR": cache})
        for label in ("with compiling", "compiled"):
            took = seconds(run, [sys.executable, "-c", FIRST_LIST])
            print(f"from the interpreter's start to a first list, {label}: {took:.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--events", type=int, default=10_000_000, help="of the larger stream")
    largest = parser.parse_args().events
    with tempfile.TemporaryDirectory() as folder:
        for events in (largest // 10, largest):
            in_process(write, path := Path(folder, "stream.npz"), events)
            for blend in (False, True):
                print(in_process(learn, path, blend), flush=True)
    bot()
    heavy_user()
    starting()


if __name__ == "__main__":
    main()
