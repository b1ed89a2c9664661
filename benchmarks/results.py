"""What counting results costs: CPU time an event, with and without shown lists and clicks."""

import time

from stream_rec import Recommender
from stream_rec.events import Event
from stream_rec.replay.generate import SHAPES, generate

EVENTS = 30_000


def microseconds(events: list[Event]) -> float:
    rec = Recommender(blend=False)
    start = time.process_time()
    rec.apply(events)
    rec.flush()
    return 1e6 * (time.process_time() - start) / len(events)


def main() -> None:
    stream = generate(SHAPES["views"])
    columns = (stream[name][:EVENTS].tolist() for name in ("user", "item", "timestamp"))
    rows = list(zip(*columns, strict=True))
    views = [Event(user, item, None, when) for user, item, when in rows]
    shown = [Event(user, None, None, when, "shown", placement="home") for user, _, when in rows]
    clicks = [Event(user, item, None, when, placement="home") for user, item, when in rows]
    microseconds(views)  # loads the kernels
    print(f"A view: {microseconds(views):.1f} µs")
    print(f"A shown list: {microseconds(shown):.1f} µs")
    both = [event for pair in zip(shown, clicks, strict=True) for event in pair]
    print(f"A shown list and a click: {2 * microseconds(both):.1f} µs")


if __name__ == "__main__":
    main()
