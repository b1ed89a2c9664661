"""`stream-rec top --users --out` beside a loop over `recommend`: speed, and the largest process."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import markdown, seconds

from stream_rec import Recommender

KNOWN, ITEMS, EVENTS = 20_000, 5_000, 300_000


def write(folder, count, suffix):
    """The users are the model's own, again and again, so that every list is personal."""
    users, start = folder / "users.txt", time.perf_counter()
    users.write_text("".join(f"{number % KNOWN}\n" for number in range(count)))
    command = [Path(sys.executable).with_name("stream-rec"), "top", "--model", folder / "model"]
    subprocess.run([*command, "--users", users, "--out", folder / f"lists.{suffix}"], check=True)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=1_000_000)
    parser.add_argument("--format", default="csv", choices=["csv", "jsonl", "parquet"])
    arguments, rng, rec = parser.parse_args(), np.random.default_rng(0), Recommender()
    items = (rng.pareto(0.5, EVENTS) * 50 % ITEMS).astype(int)
    times = 1.7e9 + np.arange(EVENTS)
    rec.learn_many({"user": rng.integers(KNOWN, size=EVENTS), "item": items, "timestamp": times})
    rec.recommend(0)
    alone = 5_000 / seconds(lambda: [rec.recommend(user) for user in range(5_000)])
    rows = [["Users", "Lists a second", "Times one loop over `recommend`", "Largest process"]]
    with tempfile.TemporaryDirectory() as folder:
        rec.save(Path(folder, "model"))
        start_up, _ = write(Path(folder), 1, arguments.format)
        for count in (arguments.users // 10, arguments.users):
            spent, kilobytes = write(Path(folder), count, arguments.format)
            rate = count / (spent - start_up)
            cells = f"{count:,}", f"{rate:,.0f}", f"{rate / alone:.2f}", f"{kilobytes >> 10} MB"
            rows.append(list(cells))
    print(f"Starting takes {start_up:.1f} s, which is left out.\n\n{markdown(rows)}")


if __name__ == "__main__":
    main()
