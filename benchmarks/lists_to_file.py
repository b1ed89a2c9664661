"""`stream-rec top --users --out` beside a loop over `recommend`: speed, and the largest process."""

import argparse
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from timing import markdown, seconds

import stream_rec

KNOWN, ITEMS, EVENTS = 20_000, 5_000, 300_000


def train(path):
    """Saves a model, and returns the lists a second of one loop over `recommend`."""
    rng, rec = np.random.default_rng(0), stream_rec.Recommender()
    items = (rng.pareto(0.5, EVENTS) * 50 % ITEMS).astype(int)
    times = 1.7e9 + np.arange(EVENTS)
    rec.learn_many({"user": rng.integers(KNOWN, size=EVENTS), "item": items, "timestamp": times})
    rec.save(path)
    rec.recommend(0)
    return 5_000 / seconds(lambda: [rec.recommend(user) for user in range(5_000)])


def write(folder, count, suffix):
    """The users are the model's own, again and again, so that every list is personal."""
    with (folder / "users.txt").open("w") as users:
        users.writelines(f"{number % KNOWN}\n" for number in range(count))
    program, start = Path(sys.executable).with_name("stream-rec"), time.perf_counter()
    line = [program, "top", "--model", folder / "model", "--users", users.name]
    child = os.posix_spawn(program, [*line, "--out", folder / f"lists.{suffix}"], os.environ)
    _, failed, usage = os.wait4(child, 0)
    if failed:
        sys.exit("stream-rec top failed")
    return time.perf_counter() - start, usage.ru_maxrss


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=1_000_000)
    parser.add_argument("--format", default="csv", choices=["csv", "jsonl", "parquet"])
    arguments = parser.parse_args()
    rows = [["Users", "Lists a second", "Times one loop over `recommend`", "Largest process"]]
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor(1) as apart:  # a child's peak memory starts at its parent's
            alone = apart.submit(train, Path(folder, "model")).result()
        start_up = min(write(Path(folder), 1, arguments.format)[0] for _ in range(2))  # compiled
        for count in (arguments.users // 10, arguments.users):
            spent, kilobytes = write(Path(folder), count, arguments.format)
            rate = count / (spent - start_up)
            cells = f"{count:,}", f"{rate:,.0f}", f"{rate / alone:.2f}", f"{kilobytes >> 10} MB"
            rows.append(list(cells))
    print(f"Starting takes {start_up:.1f} s, which is left out.\n\n{markdown(rows)}")


if __name__ == "__main__":
    main()
