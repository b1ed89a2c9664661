"""Sending events to their partitions, and the tokens that say how far they reach."""

import functools
import time
from collections.abc import Iterable
from itertools import islice

from kafka.partitioner import murmur2

from stream_rec.events.schema import Event, encode
from stream_rec.storage.kafka.broker import Broker, Offsets

ITEM_SHARD = 0  # takes the catalogue's events, and its owner stores the items' tables
WINDOW = 5_000  # records; at most two windows are unconfirmed at a time


def home(user: object, shards: int) -> int:
    """The partition that holds a user: the one that Kafka's usual partitioner picks for the key."""
    return ITEM_SHARD if shards == 1 or user is None else _hash(str(user)) % shards


@functools.lru_cache(1 << 16)
def _hash(user: str) -> int:
    return murmur2(user.encode()) & 0x7FFFFFFF


def produce(broker: Broker, events: Iterable[Event], shards: int) -> Offsets:
    """Send checked events in order, and return once Kafka holds them all."""
    reached: Offsets = {}
    unconfirmed: list = []
    remaining, topic = iter(events), broker.deployment.topic
    broker.expect_partitions(topic, shards)
    while window := list(islice(remaining, WINDOW)):
        now = int(time.time() * 1000)
        receipts = broker.send(_record(topic, event, shards, now) for event in window)
        reached |= broker.confirm(unconfirmed)
        unconfirmed = receipts
    return reached | broker.confirm(unconfirmed)


def _record(topic: str, event: Event, shards: int, now: int) -> tuple:
    """An event with no timestamp gets none here: the learner dates it, in the order of the log."""
    key = None if event.user is None else str(event.user).encode()
    return topic, encode(event), key, None, home(event.user, shards), now
