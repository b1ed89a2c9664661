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
from services import catch_up

from stream_rec import Client
from stream_rec.consumers import blenders
from stream_rec.storage.deployment import Deployment
from stream_rec.storage.redis import meta, training
from stream_rec.storage.redis.connection import Store

FOLDER = Path(__file__).parent / "stored"
EVENTS = streams.mixed(260, users=12, items=25)
STORED = 200  # of the events; the rest follow in the test


@pytest.mark.parametrize("version", range(1, meta.FORMAT + 1))
def test_a_stored_state_is_read_and_learns_on(deployment, store, connect, version):
    stored = lzma.decompress((FOLDER / f"redis-{version}.msgpack.xz").read_bytes())
    for write, name, *arguments in msgspec.msgpack.decode(stored):
        store.call(write, f"{deployment.prefix}:{name}", *arguments)
    here = json.loads(store.call("GET", store.keys.meta)) | {"topic": deployment.topic}
    store.call("SET", store.keys.meta, json.dumps(here))

    client = connect()
    assert client.history("u1") == streams.in_process(EVENTS[:STORED]).history("u1")
    assert client.recommend("u1") and client.similar(0)
    assert (client.status().events, client.status().blender) == (STORED, 1)
    client.apply(EVENTS[STORED:])
    catch_up(deployment, skip_gap=True)  # the topic that it had read is long gone
    streams.assert_same_ratings(deployment, EVENTS)
    streams.assert_readers_agree(deployment, EVENTS)
    assert streams.exported(deployment).ranker.versions.current.version == 1


def write_fixture():
    name = f"fixture-{uuid.uuid4().hex[:8]}"
    deployment = Deployment.of(topic=name, prefix=name)
    with Client(*deployment[:4]) as client, closing(Store(deployment)) as store:
        client.apply(EVENTS[:STORED])
        catch_up(deployment)
        fixed = streams.exported(deployment).ranker.versions.fixed
        blenders.promote(store, training.BlenderLog(), fixed._replace(version=1), None)
        store.call("LTRIM", store.keys.examples, -3, -1)
    FOLDER.mkdir(exist_ok=True)
    packed = msgspec.msgpack.encode(streams.commands_that_rebuild(deployment))
    (FOLDER / f"redis-{meta.FORMAT}.msgpack.xz").write_bytes(lzma.compress(packed))


if __name__ == "__main__":
    write_fixture()
