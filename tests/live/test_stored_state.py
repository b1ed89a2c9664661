"""A state that each format's release left in Redis must open in this one.

To add the current format's, with the services' addresses in the environment:

    PYTHONPATH=tests python tests/live/test_stored_state.py
"""

import json
import lzma
import uuid
from contextlib import closing
from pathlib import Path

import msgspec
import pytest
from live import streams
from services import catch_up, eventually

from stream_rec import Client
from stream_rec.consumers import upgrade, whole
from stream_rec.consumers.learner import Learner
from stream_rec.consumers.transfer import exported
from stream_rec.events import Event
from stream_rec.replay.generate import Shape, generate
from stream_rec.runtime.follower import Follower
from stream_rec.storage.deployment import Deployment
from stream_rec.storage.redis import meta
from stream_rec.storage.redis.connection import Store

FOLDER = Path(__file__).parent / "stored"
EVENTS = streams.mixed(200, users=12, items=25)


def load_fixture(deployment, store, version):
    """Returns the ratings, views and catalogue that the release itself gave for it."""
    stored = lzma.decompress((FOLDER / f"redis-{version}.msgpack.xz").read_bytes())
    for write, name, *arguments in msgspec.msgpack.decode(stored):
        store.call(write, f"{deployment.prefix}:{name}", *arguments)
    here = json.loads(store.call("GET", store.keys.meta)) | {"topic": deployment.topic}
    store.call("SET", store.keys.meta, json.dumps(here))
    return json.loads((FOLDER / f"redis-{version}.json").read_text())


def record(rec):
    return {
        "histories": {
            user: sorted(map(repr, map(tuple, rec.history(user)))) for user in rec.users()
        },
        "items": [[item.title, [*item.categories], item.hidden] for item in rec.items(range(25))],
    }


@pytest.mark.parametrize("version", range(1, meta.FORMAT + 1))
def test_a_stored_state_is_read_and_learns_on(deployment, store, connect, version):
    expected, client = load_fixture(deployment, store, version), connect()
    assert record(client) == record(exported(deployment)) == expected
    assert client.recommend("u1") and client.similar(0)

    client.learn_one("newcomer", 1, 5)
    catch_up(deployment, skip_gap=True)  # the topic that it had read is long gone
    assert (meta.require(store).format, client.status().events) == (meta.FORMAT, len(EVENTS) + 1)
    found = record(client)
    assert len(found["histories"].pop("newcomer")) == 1 and found == expected
    assert store.call("ZCARD", store.keys.top("u1")) and client.recommend("u1")
    kinds = {name.partition(":")[0] for name in store.suffixes(f"{deployment.prefix}:")}
    assert not kinds & {"shard", "profile", "terms", "examples", "blenders"}


def test_an_interrupted_upgrade_leaves_the_old_state_whole(deployment, store, monkeypatch):
    load_fixture(deployment, store, 1)
    before = streams.commands_that_rebuild(deployment)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(meta, "replace", interrupt)
        Learner(deployment, {}).prepare()
    after = streams.commands_that_rebuild(deployment)
    assert [command for command in after if not command[1].startswith("state:")] == before
    stamp = Learner(deployment, {}).prepare().stamp
    assert {name.partition(":")[0] for name in store.suffixes(store.keys.states)} == {stamp}


def interrupt(*_):
    raise KeyboardInterrupt


def test_the_next_learner_deletes_the_copies_that_an_interruption_has_left(
    deployment, store, monkeypatch
):
    def assert_one_copy():
        stamp = Learner(deployment, {}).prepare().stamp
        assert {name.partition(":")[0] for name in store.suffixes(store.keys.states)} == {stamp}
        assert not [*store.suffixes(f"{deployment.prefix}:shard")]

    load_fixture(deployment, store, 1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(whole, "tidy", interrupt)  # after the switch
        Learner(deployment, {}).prepare()
    assert_one_copy()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(meta, "replace", interrupt)  # before it
        upgrade.rebuild_redis(deployment, {"blend": False})
    assert_one_copy()

    before, replace = record(exported(deployment)), meta.replace
    monkeypatch.setattr(meta, "replace", lambda *both: assert_one_copy() or replace(*both))
    with pytest.raises(ConnectionError, match="changed the state"):  # a learner has deleted it
        upgrade.rebuild_redis(deployment, {"blend": False})
    assert record(exported(deployment)) == before


def test_a_client_does_not_answer_from_a_copy_that_old_learners_have_passed(
    deployment, store, connect
):
    load_fixture(deployment, store, 1)
    client, keys = connect(), streams.checkpoint(store, 0).keys
    assert client.history("u1")
    store.batch([("HDEL", keys.users, "user:u1"), ("HINCRBY", keys.head, "version", 1)])
    store.call("SET", keys.alive, "an old learner")
    with pytest.raises(ConnectionError, match="stop the earlier release's learners"):
        client.history("u1")
    store.call("DEL", keys.alive)
    assert client.history("u1") == []


def test_an_upgrade_remembers_the_erasures_in_the_topic(deployment, store, connect):
    expected = load_fixture(deployment, store, 1)
    streams.send_raw(deployment, [Event("gone", type="forget"), Event("u1", type="forget")])
    Learner(deployment, {}).prepare()  # the release had learned both, and u1 has come back since
    model = exported(deployment)
    model.apply([Event(user, "erased", 5.0, 1_500_000_000) for user in ("gone", "u1")])
    assert record(model) == expected


def test_a_rebuild_changes_the_models_and_trains_a_blender(
    deployment, connect, start_learner, store, monkeypatch
):
    client, learner = connect(), start_learner(partitions=2, blend=False)
    client.learn_many(stream := generate(Shape(events=3_000, users=100, items=150)))
    users = list(dict.fromkeys(stream["user"].tolist()))[:10]
    before = [client.history(user) for user in users]
    with pytest.raises(ValueError, match="stop the learners"):
        upgrade.rebuild_redis(deployment, {})
    eventually(lambda: client.status().lag == 0)
    learner.stop()
    catch_up(deployment)

    def ids_that_outlast_the_state():
        upgrade.rebuild_redis(deployment, {"blend": True, "models": ("item_neighbours", "funksvd")})
        yield before[0][0].item

    monkeypatch.setattr(Follower, "follow", lambda _: None)  # so the question meets the change
    assert client.rank(users[0], ids_that_outlast_the_state()) == [before[0][0].item]
    assert [client.history(user) for user in users] == before
    assert client.status().blender and meta.require(store).settings.models[-1] == "funksvd"
    best = client.recommend(users[0])[0].item
    assert store.call("ZREVRANGE", store.keys.top(users[0]), 0, 0) == [str(best).encode()]
    start_learner()
    client.learn_one(users[0], best, 5)
    assert len(client.history(users[0])) == len(before[0]) + 1


def write_fixture():
    name = f"fixture-{uuid.uuid4().hex[:8]}"
    deployment = Deployment.of(topic=name, prefix=name)
    with Client(*deployment[:4]) as client, closing(Store(deployment)) as store:
        client.apply(EVENTS)
        catch_up(deployment)
        keys = streams.checkpoint(store, 0).keys
        store.batch([("LTRIM", keys.examples, -3, -1), ("DEL", keys.feed)])
        (FOLDER / f"redis-{meta.FORMAT}.json").write_text(json.dumps(record(client)) + "\n")
    packed = msgspec.msgpack.encode(streams.commands_that_rebuild(deployment))
    (FOLDER / f"redis-{meta.FORMAT}.msgpack.xz").write_bytes(lzma.compress(packed))


if __name__ == "__main__":
    write_fixture()
