"""The cost of an event, and the size of the state, while one user repeats ten items.

python benchmarks/repeats.py [--events 1000000]
"""

import argparse
import time

import numpy as np
from timing import markdown

from stream_rec import Recommender

ROUNDS = 10
HOUR = 3_600


def state_bytes(rec, owner):
    state = rec.engine.state
    tables = [table for table in state.tables.values() if table.owner == owner]
    return sum(table.dump(np.arange(state.count(owner))).data.nbytes for table in tables)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--events", type=int, default=1_000_000)
    rec = Recommender(blend=False)
    rows = [["Events", "µs an event", "The user's bytes", "The window's bytes"]]
    for numbers in np.array_split(np.arange(parser.parse_args().events), ROUNDS):
        times, start = numbers * HOUR / 10, time.process_time()
        rec.learn_many({"user": 0 * numbers, "item": numbers % 10, "timestamp": times})
        cost = (time.process_time() - start) / len(numbers)
        sizes = (f"{state_bytes(rec, owner):,}" for owner in ("user", "sequence"))
        rows.append([f"{numbers[-1] + 1:,}", f"{1e6 * cost:.1f}", *sizes])
    print(markdown(rows))


if __name__ == "__main__":
    main()
