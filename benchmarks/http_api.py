"""The HTTP API: events posted in batches, then top-10 lists beside the server's empty handler.

    python benchmarks/http_api.py SOURCE [--limit N] [--seconds 10]

Needs wrk. The load shares the machine with the server.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor

from live_rig import eventually, read_events, rig, row, top_paths, wrk

from stream_rec.events.schema import encode

BATCH, POSTERS = 1_000, 4


def post(http, events):
    """The first batch is not timed, as everything is still starting."""
    first, *bodies = (encode(events[at : at + BATCH]) for at in range(0, len(events), BATCH))

    def send(body):
        return http.post("/events", content=body).raise_for_status().json()["token"]

    def wait(token):
        eventually(lambda: http.get("/top", params={"after": token}).json()["fresh"])

    wait(send(first))
    start, count = time.perf_counter(), len(events) - BATCH
    with ThreadPoolExecutor(POSTERS) as threads:
        tokens = list(threads.map(send, bodies))
    row("events acknowledged, a second", f"{count / (time.perf_counter() - start):,.0f}")
    for token in tokens[-POSTERS:]:
        wait(token)
    row("events in the lists, a second", f"{count / (time.perf_counter() - start):,.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--limit", type=int)
    parser.add_argument("--seconds", type=int, default=10)
    args = parser.parse_args()
    events = read_events(args.source, args.limit)
    loads = {"empty handler": ["/livez"], "top ten": top_paths(events)}
    with rig() as live:
        live.learners(1, 1)
        for flags in (("--data", live.folder / "data"), ("--workers", 2)):
            print("serve", flags[0])
            with live.serving(*flags) as (_, http):
                post(http, events)
                for label, paths in loads.items():
                    wrk(http, paths, 2)  # fills the caches, and lets the learner settle
                    row(label, wrk(http, paths, args.seconds))


if __name__ == "__main__":
    main()
