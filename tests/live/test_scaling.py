"""Several learners on a Redis Cluster."""

import random
import signal
import time
from contextlib import closing

import pytest
from kafka import TopicPartition
from live import streams
from services import PATIENCE, InThread, Local, catch_up, eventually, retry

from stream_rec import Client, Recommender
from stream_rec.consumers import committer, repair, saving
from stream_rec.consumers.learner import Learner
from stream_rec.consumers.transfer import exported, import_file
from stream_rec.events import Event
from stream_rec.storage.kafka.producer import home
from stream_rec.storage.redis.connection import Store


@pytest.fixture
def deployment(new_deployment, impatient, cluster):
    return new_deployment(**impatient, redis=cluster)


@pytest.fixture
def shards(monkeypatch):
    """By partition, the engine that last took it."""
    taken, restore = {}, saving.restore

    def noting(store, meta, own, exchange, topic_id):
        restored = restore(store, meta, own, exchange, topic_id)
        taken.update(dict.fromkeys(restored.heads if topic_id else (), restored.shard))
        return restored

    monkeypatch.setattr(saving, "restore", noting)
    return taken


def test_learners_share_the_users_and_all_learn_the_items(
    deployment, connect, start_learner, shards
):
    client, events = connect(), streams.mixed(4000, users=400)
    learners = [start_learner(partitions=4)]
    assert client.wait(client.apply(events[:2000]))
    learners += [start_learner() for _ in range(3)]
    eventually(lambda: len(set(shards.values())) == 4)
    assert client.wait(client.apply(events[2000:]))
    expected = streams.in_process(events)

    def assert_shared():
        for partition, shard in [*shards.items()]:
            own = {user for user in expected.users() if home(user, 4) == partition}
            assert streams.counts(shard.core) == streams.counts(expected)
            assert set(Recommender.of(shard.core).users()) == own
            assert Recommender.of(shard.core).items(range(80)) == expected.items(range(80))
        assert (client.status().events, client.status().learners) == (4000, 4)

    eventually(lambda: client.status().events == 4000)
    retry(assert_shared)
    streams.assert_readers_agree(deployment, events)

    best = client.recommend("u2")[0].item
    client.set_item(best, hidden=True)
    client.forget("u1")
    assert best not in [entry.item for entry in client.recommend("u2", 100)]
    assert client.history("u1") == []


def test_steps_that_were_told_before_a_crash_are_not_learned_twice(
    deployment, connect, start_learner, monkeypatch
):
    client, events = connect(), streams.mixed(1500)
    with monkeypatch.context() as patch:
        patch.setattr(
            committer.Committer, "start", lambda self: self._broker.confirm(self._receipts)
        )
        learner = start_learner(partitions=3)
        assert client.wait(client.apply(events[:1000]))
        learner.stop()
    assert client.status().events == 0
    assert streams.counts(exported(deployment)) == streams.counts(streams.in_process(events[:1000]))
    client.apply(events[1000:])
    catch_up(deployment)
    streams.assert_same_ratings(deployment, events)


def test_steps_that_expire_are_missed_only_if_the_items_lack_them(
    deployment, connect, store, admin
):
    def expire():
        admin.delete_records({TopicPartition(deployment.steps_topic, 0): -1})

    client, events = connect(), streams.mixed(400)
    catch_up(deployment, partitions=2)
    items = streams.checkpoint(store, 0).keys
    client.apply(events[:200])
    catch_up(deployment)
    older = [
        (key, 0, store.call("DUMP", key), "REPLACE")
        for key in (items.head, items.users, items.items)
    ]
    streams.send_raw(deployment._replace(topic=deployment.steps_topic), [b"another state's"])
    expire()
    client.apply(events[200:])
    catch_up(deployment)
    streams.assert_same_ratings(deployment, events)

    store.batch(("RESTORE", *key) for key in older)
    expire()
    with pytest.raises(ValueError, match="steps no longer has offset"):
        catch_up(deployment)


def test_killing_pausing_and_adding_learners_loses_and_doubles_nothing(deployment, connect, spawn):
    client, draw, sent = connect(), random.Random(0), []

    def stream():
        events = streams.mixed(600, seed=len(sent) // 600)
        for at in range(0, 600, 100):
            token = client.apply(events[at : at + 100])
            time.sleep(draw.uniform(0, 0.03))
        sent.extend(events)
        return token

    first, second = (spawn("consume", "--partitions", "4") for _ in range(2))
    eventually(lambda: client.status().learners == 2)
    stream()
    first.send_signal(signal.SIGSTOP)
    third = spawn("consume")
    assert client.wait(stream())
    first.send_signal(signal.SIGCONT)
    stream()
    second.crash()
    assert client.wait(stream())
    third.crash()
    stream()
    eventually(lambda: client.status().lag == 0 and client.status().events == len(sent))
    first.terminate()
    assert first.wait(PATIENCE) == 0
    catch_up(deployment)
    streams.assert_same_ratings(deployment, sent)
    streams.assert_readers_agree(deployment, sent)


def test_records_in_the_wrong_partition_are_forwarded_once(
    deployment, connect, start_learner, monkeypatch
):
    events = streams.mixed(500)
    with monkeypatch.context() as patch:
        patch.setattr(
            committer.Committer, "start", lambda self: self._broker.confirm(self._receipts)
        )
        learner = start_learner(partitions=3)
        streams.send_raw(deployment, events, partition=1)
        assert connect().wait("1-500")
        learner.stop()
    catch_up(deployment)  # forwards them all again
    assert connect().status().events == 500
    streams.assert_same_ratings(deployment, events)


def test_a_record_on_its_way_does_not_bring_an_erased_user_back(deployment, connect):
    catch_up(deployment, partitions=2)
    streams.send_raw(deployment, [Event("ann", "heat", 5)], partition=1 - home("ann", 2))
    connect().forget("ann")
    catch_up(deployment)
    assert exported(deployment).users() == []


def test_what_a_replaced_learner_wrote_is_repaired(deployment, client, store):
    assert client.wait(client.apply([Event("ann", "heat", 5)]))
    store.batch([("DEL", store.keys.seen("ann")), ("SADD", store.keys.seen("ann"), "stale")])
    store.call("SADD", store.keys.seen("erased"), "heat")
    streams.checkpoint(store, 0).ask_redo([b"user:ann", b"user:erased"])
    eventually(lambda: not store.call("EXISTS", store.keys.seen("erased")))
    eventually(lambda: store.call("SMEMBERS", store.keys.seen("ann")) == {b"heat"})


def test_what_a_restarted_node_lost_is_published_again(
    new_deployment, require, tmp_path, monkeypatch
):
    nodes = Local(tmp_path, "redis", "--cluster")
    deployment = new_deployment(**require(nodes.running()))
    events = [*streams.mixed(400), Event(item=3, type="item", categories=["a"], hidden=False)]
    events += [Event(item=4, type="item", categories=["a"], hidden=False)]
    lost = [Event("u1", None, None, 1_700_000_000, "forget"), Event("u2", 79, 5, 1_700_000_000)]
    lost += [Event(item=3, type="item", hidden=True), Event(item=4, type="item", categories=["b"])]
    with Client(*deployment[:4]) as client, closing(Store(deployment)) as store:
        keys, learner = store.keys, InThread(Learner(deployment, {}))
        assert client.wait(client.apply(events))
        names = [keys.hidden, keys.trending, keys.category("a")]
        names += [key(user) for key in (keys.top, keys.seen) for user in ("u1", "u2")]
        older = [("RESTORE", key, 0, store.call("DUMP", key), "REPLACE") for key in names]
        assert client.wait(client.apply(lost))
        eventually(lambda: client.status().events == len(events + lost))
        store.batch(older)
        nodes.kill()
        nodes.up()
        store.close()
        eventually(lambda: not store.call("EXISTS", keys.seen("u1")))
        learner.stop()  # perhaps half way, and then the next one has to finish
        monkeypatch.setattr(repair, "SETTLING_SECONDS", 0)
        catch_up(deployment)
        assert streams.checkpoint(store, 0).head().nodes == store.nodes()
        streams.assert_readers_agree(deployment, events + lost)
        assert store.call("SISMEMBER", keys.hidden, 3)
        assert store.call("ZSCORE", keys.trending, 3) is None
        assert store.call("ZMSCORE", keys.category("a"), 3, 4) == [None, None]
    nodes.kill()


def test_writes_settle_once_the_nodes_have_kept_them(client, store, monkeypatch):
    monkeypatch.setattr(repair, "SETTLING_SECONDS", 0)
    client.apply(streams.mixed(50))
    eventually(lambda: streams.checkpoint(store, 0).head().settled == 50)
    assert streams.checkpoint(store, 0).head().nodes == store.nodes() != 0


def test_one_learners_state_carries_over_to_several(deployment, connect, start_learner, tmp_path):
    client, events = connect(), streams.mixed(1500)
    single = deployment._replace(prefix=f"{deployment.prefix}-single")
    client.apply(events[:800])
    catch_up(single)
    client.apply(events[800:1000])  # these wait in the only partition
    exported(single).save(tmp_path / "model")
    import_file(deployment, tmp_path / "model", partitions=3)
    streams.assert_readers_agree(deployment, events[:800])
    for _ in range(2):
        start_learner()
    eventually(lambda: client.status().events == 1000)
    client.apply(events[1000:])
    eventually(lambda: client.status().events == 1500)
    streams.assert_same_ratings(deployment, events)
