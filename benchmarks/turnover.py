"""Items come and go, a hundred live at a time: the size of the state, and of Redis."""

import argparse
import random
import tempfile
from contextlib import closing
from pathlib import Path

from live_rig import rig
from timing import markdown

from stream_rec import Recommender
from stream_rec.events import Event
from stream_rec.storage.redis.connection import Store

LIVE, USERS, START = 100, 500, 1_600_000_000


def events(numbers, how):
    """An item a minute, and three views of live items."""
    for number in numbers:
        rng, now = random.Random(number), START + 60 * number
        fields = {"expires": now + 60 * LIVE} if how == "expires" else {}
        title, categories = f"story {number} about topic {rng.randrange(50)}", [f"c{number % 9}"]
        yield Event(item=f"i{number}", type="item", title=title, categories=categories, **fields)
        for second in range(3):
            item = f"i{max(number - rng.randrange(LIVE), 0)}"
            yield Event(f"u{rng.randrange(USERS)}", item, timestamp=now + second)
        if how == "remove" and number >= LIVE:
            yield Event(item=f"i{number - LIVE}", type="remove")


def in_process(parts, how):
    rec = Recommender()
    with tempfile.TemporaryDirectory() as folder:
        for numbers in parts:
            rec.apply(events(numbers, how))
            rec.save(path := Path(folder, "model"))
            state = rec.engine.state
            tables = sum(state.dump(name).data.nbytes for name in state.tables)
            yield {"The model file": path.stat().st_size, "Its tables alone": tables}


def in_redis(parts, how):
    with rig() as live, closing(Store(live.deployment)) as store:
        for numbers in parts:
            live.client.apply(events(numbers, how))
            live.run("consume", "--until-idle")
            start = f"{live.deployment.prefix}:"  # the feed holds only the last seconds' events
            keys = [key for key in store.suffixes(start) if not key.endswith("feed")]
            sizes = store.batch(("MEMORY", "USAGE", start + key, "SAMPLES", 0) for key in keys)
            yield {"Redis, without the feed": sum(size or 0 for size in sizes)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=200_000)
    parser.add_argument("--how", choices=["remove", "expires"], default="remove")
    parser.add_argument("--no-redis", action="store_true")
    arguments = parser.parse_args()
    first, count = arguments.items // 10, arguments.items
    rows = [["", f"After {first:,} items", f"After {count:,}", "Ratio"]]
    for measure in [in_process] if arguments.no_redis else [in_process, in_redis]:
        early, late = measure([range(first), range(first, count)], arguments.how)
        for name, size in early.items():
            megabytes = (f"{each / 1e6:.1f} MB" for each in (size, late[name]))
            rows.append([name, *megabytes, f"{late[name] / size:.2f}"])
    print(markdown(rows))


if __name__ == "__main__":
    main()
