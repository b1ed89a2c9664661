"""Generated events, and ways to compare what was learned from them."""

import random
from contextlib import closing
from itertools import chain

from services import eventually

from stream_rec import Client, Recommender
from stream_rec.consumers.transfer import exported
from stream_rec.events.schema import Event, checked, encode
from stream_rec.runtime.core import Core
from stream_rec.settings import Settings
from stream_rec.storage import model_file
from stream_rec.storage.kafka.broker import Broker
from stream_rec.storage.redis import meta
from stream_rec.storage.redis.checkpoints import Checkpoint
from stream_rec.storage.redis.connection import Store


def mixed(count, users=60, items=80, seed=0):
    """Ratings, with views, repeats, late arrivals, unrates, erasures and descriptions."""
    draw, events = random.Random(seed), []
    for at in range(count):
        user, item = f"u{draw.randrange(users)}", int(items * draw.random() ** 2)
        when = 1_600_000_000 + seed * 10**6 + at - draw.choice([0, 0, 0, 500])
        kinds = [
            Event(user, item, draw.randint(1, 5), when),
            Event(user, item, None, when),
            Event(user, item, None, when, "unrate"),
            Event(user, None, None, when, "forget"),
            Event(item=item, type="item", categories=[draw.choice("abc")], hidden=at % 5 == 0),
        ]
        events.append(checked(draw.choices(kinds, [85, 8, 5, 0.3, 1])[0], (0, 5)))
    return events


def in_process(events):
    """As a learner has it with no trainer beside it."""
    model = Recommender.of(Core(Settings.of(), fits_inline=False))
    model.ranker.versions.due = 10**12
    model.apply(events)
    model.flush()
    return model


def checkpoint(store, partition):
    return Checkpoint(store, meta.require(store), partition)


def tables(model):
    return {name: array.tobytes() for name, array in model_file.dump_tables(model.engine.state)}


def counts(model):
    """Of each item: how many met, rated and liked it, and its sum of ratings."""
    totals = model.engine.popularity.items.rows[["met", "ratings", "liked", "stars"]]
    return {item: totals[row].item() for item, row in model.engine.state.items.rows.items()}


def histories(model):
    return {str(user): model.history(user) for user in model.users()}


def assert_identical(deployment, events):
    """The checkpoint holds, bit for bit, the models of an undisturbed run in one process."""
    stored, expected = tables(exported(deployment)), tables(in_process(events))
    assert [name for name in expected if stored[name] != expected[name]] == []


def assert_same_ratings(deployment, events):
    stored, expected = exported(deployment), in_process(events)
    assert histories(stored) == histories(expected)
    assert counts(stored) == counts(expected)
    items = list(counts(expected))
    assert stored.items(items) == expected.items(items)


def assert_readers_agree(deployment, events):
    """Histories and seen sets are exact, and each user has a list of what they have not seen."""
    with closing(Store(deployment)) as store, Client(*deployment[:4]) as client:
        keys, expected = store.keys, histories(in_process(events))
        assert set(store.suffixes(keys.top(""))) == set(expected) == set(client.users())
        for user, history in expected.items():
            assert client.history(user) == history
            seen = {str(rated.item).encode() for rated in history}
            assert set(store.call("SMEMBERS", keys.seen(user))) == seen
            assert not seen.intersection(store.call("ZRANGE", keys.top(user), 0, -1))


def create_topic(admin, deployment, timestamps="CreateTime"):
    """With two partitions, both of which take writes when this returns."""
    topic = {"num_partitions": 2, "configs": {"message.timestamp.type": timestamps}}
    admin.create_topics({deployment.topic: topic})
    with closing(Broker(deployment)) as broker:
        eventually(lambda: broker.held(deployment.topic))


def send_raw(deployment, values, partition=0):
    """As another producer might: with no key, and to any partition."""
    records = [encode(value) if isinstance(value, Event) else value for value in values]
    with closing(Broker(deployment)) as broker:
        broker.ensure_topic(deployment.topic)
        keyed = [(value, None if value is not None else b"key") for value in records]
        broker.confirm(broker.send((deployment.topic, *pair, None, partition) for pair in keyed))


def commands_that_rebuild(deployment):
    """Every key under the prefix, as a command that writes it. Names lack the prefix."""
    with closing(Store(deployment)) as store:
        start = f"{deployment.prefix}:"
        return [_rebuilding(store, start + name, name) for name in store.suffixes(start)]


def everything_stored(deployment):
    return repr(commands_that_rebuild(deployment))


def _rebuilding(store, key, name):
    match store.call("TYPE", key):
        case b"hash":
            return "HSET", name, *chain(*sorted(store.call("HGETALL", key).items()))
        case b"set":
            return "SADD", name, *sorted(store.call("SMEMBERS", key))
        case b"zset":
            return "ZADD", name, *store.call("ZREVRANGE", key, 0, -1, "WITHSCORES")[::-1]
        case b"stream":
            return "XADD", name, store.call("XRANGE", key, "-", "+")
        case b"list":
            return "RPUSH", name, *store.call("LRANGE", key, 0, -1)
    return "SET", name, store.call("GET", key) or b""
