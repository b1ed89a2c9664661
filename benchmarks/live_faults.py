"""Learners are killed in mid-stream, and what they stored is compared with a run in one process.

    python benchmarks/live_faults.py SOURCE [--faults 20] [--learners 3]

One learner on one partition is killed with `kill -9`, and its models must be the same bit for bit.
Several, on a Redis Cluster, are killed, paused and added; ratings and counts must be exact.
"""

import argparse
import random
import signal
import time

from live_rig import eventually, read_events, rig, row, streams

PARTITIONS = 6
STEPS = 20  # sends in which each part of the stream goes out


def send_with_fault(client, events, draw, fault):
    """Returns the last token, and when the fault struck."""
    moment = draw.randrange(STEPS)
    for step in range(STEPS):
        token = client.apply(
            events[step * len(events) // STEPS : (step + 1) * len(events) // STEPS]
        )
        time.sleep(draw.uniform(0, 0.3))
        if step == moment:
            fault()
            struck = time.perf_counter()
    return token, struck


def one_learner(live, parts, draw):
    for part in parts:
        learner = live.start("consume")
        assert live.client.wait(live.client.apply(part[:1]))
        send_with_fault(live.client, part[1:], draw, learner.crash)


def several_learners(live, parts, draw, count):
    learners, outages = live.learners(count, PARTITIONS), []
    for number, part in enumerate(parts):
        victim, kind = draw.choice(learners), ("kill", "add", "pause")[number % 3]
        faults = {
            "kill": victim.crash,
            "add": lambda: learners.append(live.start("consume")),
            "pause": lambda victim=victim: victim.send_signal(signal.SIGSTOP),
        }
        token, struck = send_with_fault(live.client, part, draw, faults[kind])
        assert live.client.wait(token)
        if kind == "kill":
            learners.remove(victim)
            outages.append(time.perf_counter() - struck)
        elif kind == "pause":
            victim.send_signal(signal.SIGCONT)  # it wakes into the next part
    row("from each death to fresh lists for all, s", " ".join(f"{s:.1f}" for s in outages))
    eventually(lambda: live.client.status().lag == 0)
    for learner in learners:
        learner.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--limit", type=int)
    parser.add_argument("--faults", type=int, default=20)
    parser.add_argument("--learners", type=int, default=1)
    args = parser.parse_args()
    events, draw = read_events(args.source, args.limit), random.Random(0)
    size = -(-len(events) // args.faults)
    parts = [events[at : at + size] for at in range(0, len(events), size)]
    with rig(cluster=args.learners > 1) as live:
        if args.learners == 1:
            one_learner(live, parts, draw)
        else:
            several_learners(live, parts, draw, args.learners)
        live.run("consume", "--until-idle")
        row("faults", len(parts))
        row("events sent, and learned", f"{len(events):,}, {live.client.status().events:,}")
        streams.assert_same_ratings(live.deployment, events)
        streams.assert_readers_agree(live.deployment, events)
        row("ratings, item counts and seen sets", "exact")
        if args.learners == 1:
            streams.assert_identical(live.deployment, events)
            row("every table", "the same, bit for bit")


if __name__ == "__main__":
    main()
