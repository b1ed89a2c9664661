"""CPU time of `Store` beside redis-py's own client, on the Redis at STREAM_REC_REDIS."""

import time
from functools import partial

from redis import Redis

from stream_rec.storage.deployment import Deployment
from stream_rec.storage.redis.connection import Store

KEY, ROW = "benchmark:redis-calls", b"x" * 400
WORK = {
    "one write": [("HSET", KEY, "row", ROW)],
    "one read": [("HGET", KEY, "row")],
    "3 reads": [("HGET", KEY, "row")] * 3,
    "100 writes": [("HSET", KEY, "row", ROW)] * 100,
}


def through_client(redis, commands):
    if len(commands) == 1:
        return redis.execute_command(*commands[0])
    pipeline = redis.pipeline(transaction=False)
    for command in commands:
        pipeline.execute_command(*command)
    return pipeline.execute()


def microseconds(run, rounds=1000):
    run()
    start = time.process_time()
    for _ in range(rounds):
        run()
    return (time.process_time() - start) / rounds * 1e6


if __name__ == "__main__":
    deployment = Deployment.of()
    store, redis = Store(deployment), Redis.from_url(deployment.redis, protocol=2)
    for name, commands in WORK.items():
        ways = partial(store.batch, commands), partial(through_client, redis, commands)
        ours, theirs = (min(microseconds(way) for _ in range(3)) for way in ways)
        print(f"{name:<12}{ours:6.0f} µs, redis-py {theirs:.0f} µs")
    store.call("DEL", KEY)
