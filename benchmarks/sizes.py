"""The bytes that the default models store for each user, event and item.

    python benchmarks/sizes.py SOURCE

These are the rows of a checkpoint or a model file. A process also keeps room for them to grow.
"""

import argparse
from collections import Counter

from timing import markdown

from stream_rec import Recommender
from stream_rec.replay.reader import read_ratings
from stream_rec.runtime.rebuild import HISTORIES


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    data = read_ratings(parser.parse_args().source)
    frame, rec = data.frame(), Recommender(scale=data.scale)
    rec.learn_many(frame)
    state, stored = rec.core.state, Counter()
    for name, table in state.tables.items():
        stored["history" if name in HISTORIES else table.owner] += len(state.dump(name).data)
    events = len(frame["user"])
    sizes = {
        "User, without their history": stored["user"] / state.users.count,
        "Event in a history": stored["history"] / events,
        "Item": stored["item"] / state.items.count,
        "Event in the window": stored["sequence"] / events,
    }
    print(markdown([("For each", "Bytes"), *((what, f"{n:,.0f}") for what, n in sizes.items())]))


if __name__ == "__main__":
    main()
