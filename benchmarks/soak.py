"""Live traffic over a fixed population, while everything is killed at random.

    python benchmarks/soak.py [--minutes 30] [--rate 300] [--learners 1]

A write that fails is sent again until it is acknowledged, as an application would, and old batches
are sent again at random. Some users are erased, after which their old events are sent again too.
With one learner, Redis runs under a Sentinel and fails over. Afterwards the stored ratings and item
counts must be those of the acknowledged events, nobody erased may be back, and memory must be
level.
"""

import argparse
import random
import threading
import time
from collections import Counter
from contextlib import suppress

from live_rig import resident_megabytes, rig, row, streams

from stream_rec.events import Event
from stream_rec.storage.kafka.broker import Broker
from stream_rec.storage.redis.connection import Store

USERS, ITEMS, TASTE = 1_000, 1_000, 60  # a user only ever meets so many items
TICK = 0.1  # seconds
RESENT, ERASED = 0.1, 0.01  # for each batch, the chance of a resend and of an erasure
GROWTH = 1.15  # of the last quarter's peak over the third's, at most


class Chaos(threading.Thread):
    """Kills one process at a time, and starts it again as a supervisor would."""

    def __init__(self, live, learners, pause):
        super().__init__(daemon=True)
        self.pause, self.faults = pause, ["learner", "kafka", "redis", "trainer"]
        self.faults += ["failover"] * (learners == 1)
        self.live, self.kills, self.done = live, Counter(), threading.Event()
        self.workers = [("learner", process) for process in live.learners(learners, learners)]
        self.workers.append(("trainer", live.start("train", "--every", 60)))

    def run(self):
        draw = random.Random(1)
        while not self.done.wait(draw.uniform(0.5, 1.5) * self.pause):
            for _, process in self.workers:
                assert process.poll() is None, process.log()[-2000:]
            name = self.faults[self.kills.total() % len(self.faults)]
            self.kills[name] += 1
            if name == "failover":
                self.live.redis.fail_over()
            elif name in ("kafka", "redis"):
                getattr(self.live, name).kill()
                time.sleep(draw.uniform(0, 5))
                getattr(self.live, name).up()
            else:
                at = draw.choice([at for at, (kind, _) in enumerate(self.workers) if kind == name])
                self.workers[at][1].crash()
                self.restart(at)

    def restart(self, at):
        name, _ = self.workers[at]
        command = ["consume"] if name == "learner" else ["train", "--every", 60]
        self.workers[at] = name, self.live.start(*command)

    def megabytes(self):
        """The largest learner's resident memory, and Redis's data."""
        learners = (process for kind, process in self.workers if kind == "learner")
        resident = max(map(resident_megabytes, learners))
        store = Store(self.live.deployment)
        return resident, sum(node["used_memory"] for node in store.info("memory")) / 1e6


def traffic(draw):
    """Each event is later than the last, so one that is sent twice changes nothing."""
    for when in range(1_600_000_000, 2_000_000_000):
        user = draw.randrange(USERS)
        item = (user % 20 * 50 + int(TASTE * draw.random() ** 2)) % ITEMS
        if draw.random() < 0.1:
            yield Event(user, item, None, when, "unrate")
        else:
            yield Event(user, item, draw.randint(1, 5), when)


def acknowledge(client, events):
    while True:
        with suppress(ConnectionError):
            return client.apply(events)
        time.sleep(0.5)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--rate", type=int, default=300)
    parser.add_argument("--learners", type=int, default=1)
    parser.add_argument("--pause", type=float, default=30, help="seconds between two faults")
    args = parser.parse_args()
    draw, sent, erased, peaks = random.Random(0), [], [], [(0, 0)] * 4
    events = traffic(draw)
    with rig(cluster=args.learners > 1, sentinel=args.learners == 1) as live:
        chaos, start, sampled = Chaos(live, args.learners, args.pause), time.monotonic(), 0
        chaos.start()
        while (quarter := int(4 * (time.monotonic() - start) / (60 * args.minutes))) < 4:
            batch = [next(events) for _ in range(round(args.rate * TICK))]
            if sent and draw.random() < RESENT:
                batch += sent[(at := draw.randrange(len(sent))) : at + len(batch)]
            if draw.random() < ERASED:
                erased.append(user := f"erased {len(erased)}")
                own = [Event(user, event.item, 5, event.timestamp) for event in batch[:5]]
                batch += [*own, Event(user, timestamp=own[-1].timestamp, type="forget"), *own]
                regular = draw.randrange(USERS)  # who then comes back
                batch.append(Event(regular, timestamp=own[-1].timestamp, type="forget"))
            acknowledge(live.client, batch)
            sent += batch
            time.sleep(TICK)
            if time.monotonic() > sampled + 5:
                with suppress(OSError):  # what it measures may be dead just now
                    peaks[quarter] = tuple(map(max, peaks[quarter], chaos.megabytes()))
                sampled = time.monotonic()
        assert chaos.is_alive(), "a process crashed by itself"
        chaos.done.set()
        chaos.join()
        live.run("consume", "--until-idle")
        row("faults", ", ".join(f"{name} {count}" for name, count in sorted(chaos.kills.items())))
        row("events acknowledged", f"{len(sent):,}")
        row("records learned, resent ones included", f"{live.client.status().events:,}")
        held = sum(map(len, Broker(live.deployment).held(live.deployment.topic).values()))
        assert live.client.status().events == held
        streams.assert_same_ratings(live.deployment, sent)
        streams.assert_readers_agree(live.deployment, sent)
        row("ratings, item counts and seen sets", "exact")
        assert not set(erased) & set(live.client.users())
        row("users erased for good, and none is back", len(erased))
        for name, sizes in zip(("learner", "Redis"), zip(*peaks, strict=True), strict=True):
            verdict = "level" if sizes[3] <= GROWTH * sizes[2] else "STILL GROWING"
            row(f"{name}, peak MB in each quarter", f"{[round(size) for size in sizes]} {verdict}")


if __name__ == "__main__":
    main()
