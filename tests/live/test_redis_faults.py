"""Redis restarts, loses writes, fills up or is emptied, and each event still counts once."""

import json

import pytest
from live import streams
from services import catch_up, eventually

from stream_rec.consumers import committer
from stream_rec.storage.redis.connection import Store

EVENTS = streams.mixed(1200)
DUMP_ALL = """local all = {}
for at, key in ipairs(redis.call('KEYS', '*')) do all[at] = {key, redis.call('DUMP', key)} end
return all"""


@pytest.fixture
def deployment(new_deployment, own_redis):
    return new_deployment(**own_redis.up())


def learned(client, count):
    return eventually(lambda: client.status().events == count)


def assert_whole(deployment, client):
    learned(client, len(EVENTS))
    assert client.wait(f"0-{len(EVENTS)}")
    streams.assert_identical(deployment, EVENTS)
    streams.assert_readers_agree(deployment, EVENTS)


def test_the_learner_waits_for_redis_and_writes_go_on(deployment, client, own_redis, caplog):
    assert client.wait(client.apply(EVENTS[:600]))
    own_redis.kill()
    client.apply(EVENTS[600:])
    with pytest.raises(ConnectionError, match="Redis at 127"):
        client.recommend("u1")
    eventually(lambda: "standing down" in caplog.text and "Redis at 127" in caplog.text)
    own_redis.up()
    assert_whole(deployment, client)


@pytest.mark.parametrize("checkpoints_too", [True, False])
def test_writes_that_redis_loses_are_made_again(
    deployment, client, store, monkeypatch, caplog, checkpoints_too
):
    client.apply(EVENTS[:600])
    assert learned(client, 600)
    client.history("u1")
    saved = store.call("EVAL", DUMP_ALL, 0)  # in one step, as the learner is still writing
    with monkeypatch.context() as patch:
        if not checkpoints_too:
            patch.setattr(committer.Committer, "_is_due", lambda *_: False)
        assert client.wait(client.apply(EVENTS[600:]))
        learned(client, 1200 if checkpoints_too else 600)
        restores = [("RESTORE", key, 0, value) for key, value in saved]
        store.batch([("MULTI",), ("EVAL", "redis.call('FLUSHALL')", 0), *restores, ("EXEC",)])
        eventually(lambda: "Redis has lost writes" in caplog.text)
    assert_whole(deployment, client)


def test_a_full_redis_is_waited_for(deployment, client, store, caplog):
    client.apply(EVENTS[:600])
    learned(client, 600)
    store.call("CONFIG", "SET", "maxmemory", 1)
    client.apply(EVENTS[600:])
    eventually(lambda: "maxmemory" in caplog.text)
    streams.assert_identical(deployment, EVENTS[:600])  # it can still be exported
    store.call("CONFIG", "SET", "maxmemory", 0)
    assert_whole(deployment, client)


def test_a_commit_whose_reply_is_lost_counts_once(deployment, client, monkeypatch):
    call, lost = Store.call, []

    def losing(store, *command):
        reply = call(store, *command)
        if command[9:10] == ("commit",) and not lost:
            lost.append(reply)
            raise ConnectionError("the reply was lost")
        return reply

    assert client.wait(client.apply(EVENTS[:600]))
    monkeypatch.setattr(Store, "call", losing)
    client.apply(EVENTS[600:])
    assert_whole(deployment, client)
    assert lost == [1]


def test_an_emptied_redis_is_rebuilt_from_the_topic(deployment, client, store, caplog):
    client.apply(EVENTS)
    learned(client, len(EVENTS))
    store.call("FLUSHALL")
    assert_whole(deployment, client)
    assert "rebuilding it from the topic" in caplog.text


def test_a_redis_that_may_evict_is_refused(deployment, store):
    store.call("CONFIG", "SET", "maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
    with pytest.raises(ValueError, match=r"allkeys-lru.*noeviction"):
        catch_up(deployment)
    assert store.call("DBSIZE") == 0


def test_other_settings_are_refused_by_name(deployment, connect):
    connect().apply(EVENTS[:50])
    catch_up(deployment, scale=(0.0, 10.0))
    before = streams.everything_stored(deployment)
    with pytest.raises(ValueError, match=r"scale is \(0.0, 10.0\), not \(0.0, 5.0\)"):
        catch_up(deployment, scale=(0.0, 5.0))
    with pytest.raises(ValueError, match=r"topic is 'test-.*', not 'other'"):
        catch_up(deployment._replace(topic="other"))
    assert streams.everything_stored(deployment) == before
    assert connect().settings.scale == (0, 10)


def test_a_newer_format_is_refused_by_name(deployment, store, connect):
    store.call("SET", store.keys.meta, json.dumps({"format": 99}))
    for use in (lambda: catch_up(deployment), lambda: connect().learn_one("ann", "heat")):
        with pytest.raises(ValueError, match=r"format 99.*upgrade"):
            use()
