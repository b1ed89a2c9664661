"""Each verb in one process, for a user who has just acted, and what a second thread adds.

    python benchmarks/verbs.py SOURCE [--threads]

It uses only what every release has, so another version's interpreter can run it too.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from timing import markdown, seconds

from stream_rec import Recommender
from stream_rec.replay.reader import read_ratings

COLUMNS = ("user", "item", "rating", "timestamp")
HELD_BACK = 2_000  # events, after each of which a verb is timed


def main(source, threads, folder):
    frame = read_ratings(source, quiet=True).frame()
    columns = [frame[name] for name in COLUMNS]
    learned = Recommender()
    learned.learn_many({name: frame[name][:-HELD_BACK] for name in COLUMNS})
    learned.save(saved := Path(folder, "model"))
    some = list(dict.fromkeys(frame["item"].tolist()))[:100]
    verbs = {
        "`recommend`": lambda user, item: rec.recommend(user),
        "`recommend`, 100 items": lambda user, item: rec.recommend(user, 100),
        "`recommend_after`": lambda user, item: rec.recommend_after([*some[:4], item]),
        "`similar`": lambda user, item: rec.similar(item),
        "`rank`, 100 items": lambda user, item: rec.rank(user, some),
        "`predict_one`": lambda user, item: rec.predict_one(user, item),
    }
    rows = [["Verb", "Median µs"]]
    for name, verb in verbs.items():
        rec, times = Recommender.load(saved), []
        for row in zip(*(column[-HELD_BACK:].tolist() for column in columns), strict=True):
            rec.learn_one(*row)
            rec.flush()
            times.append(seconds(verb, *row[:2]))
        rows.append([name, f"{1e6 * np.median(times):.0f}"])
    print(markdown(rows))
    if threads:
        print(f"Two threads: {two_threads(rec):.2f}x one")


def two_threads(rec):
    users = rec.users()[:1000] * 3

    def ask(count):
        with ThreadPoolExecutor(count) as threads:
            list(threads.map(lambda _: list(map(rec.recommend, users)), range(count)))

    return np.median([2 * seconds(ask, 1) / seconds(ask, 2) for _ in range(5)])


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(sys.argv[1], "--threads" in sys.argv, scratch)
