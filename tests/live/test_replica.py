"""Production answers as a `Recommender` does, whatever has happened to the learners."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from http_verbs import serving, serving_redis
from live import streams
from services import PATIENCE, catch_up, eventually

from stream_rec import Client, Recommender
from stream_rec.consumers import committer, live
from stream_rec.consumers.trainer import Trainer
from stream_rec.consumers.transfer import exported
from stream_rec.events import Event
from stream_rec.replay.generate import GENRES, Shape, catalogue, generate
from stream_rec.runtime.replica import Replica
from stream_rec.serve.local import Local
from stream_rec.storage.folder import Folder
from stream_rec.storage.redis import feed, items, meta

SHAPE = Shape(events=4_000, users=150, items=250)


def answers(rec, users, films, category):
    return [
        {
            "top": rec.recommend(user),
            "category": rec.recommend(user, category=category),
            "long": rec.recommend(user, 100),
            "rank": rec.rank(user, [*films, "unknown"]),
            "visitor": rec.recommend_after([film, films[0]]),
            "similar": rec.similar(film),
            "predict": rec.predict_one(user, film),
            "history": rec.history(user),
            "items": rec.items([film]),
        }
        for user, film in zip([*users, "stranger"], films, strict=False)
    ]


def of_mixed(rec):
    return answers(rec, [f"u{number}" for number in range(6)], range(7), "a")


@pytest.fixture
def no_checkpoints(monkeypatch):
    """So that all which a replica knows comes from the feed and the live rows."""
    return lambda: monkeypatch.setattr(committer.Committer, "_is_due", lambda *_: False)


def test_every_interface_gives_the_same_answers(
    deployment, connect, start_learner, no_checkpoints, tmp_path
):
    client, stream = connect(), generate(SHAPE)
    client.set_items(catalogue(SHAPE))
    client.learn_many({name: column[:-100] for name, column in stream.items()})
    catch_up(deployment)
    assert Trainer(deployment).train().promoted
    asked = stream["user"][-100::10].tolist(), stream["item"][::300].tolist(), GENRES[0]
    before = answers(client, *asked)

    no_checkpoints()
    learner = start_learner()
    client.learn_many({name: column[-100:] for name, column in stream.items()})
    followed, loaded = answers(client, *asked), answers(connect(), *asked)
    learner.stop()
    exported(deployment).save(tmp_path / "model")
    expected = answers(Recommender.load(tmp_path / "model"), *asked)
    assert followed == loaded == expected != before
    with ExitStack() as stack:
        folder = Folder(tmp_path / "data", lambda: Recommender.load(tmp_path / "model"))
        stack.enter_context(closing(folder))
        for server in (serving(Local(folder), "secret"), serving_redis(deployment, "secret")):
            with Client(url=(url := stack.enter_context(server)), key="secret") as over_http:
                assert answers(over_http, *asked) == expected
                assert over_http.status().blender == 1
                assert set(over_http.users()) == set(client.users())
        with pytest.raises(PermissionError, match="API key"):
            Client(url=url, key="wrong").recommend("ann")
        script = f"from stream_rec import Client; Client(url={url!r}, key='secret').recommend(1)"
        script += "; import sys; print({'numba', 'kafka', 'redis'} & {*sys.modules})"
        assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_a_long_history_is_not_written_again_for_each_event(
    client, store, no_checkpoints, monkeypatch
):
    monkeypatch.setattr(live, "LONG_HISTORY", 1000)
    events = [Event("ann", item, 4, 1e9 + item) for item in range(400)]
    later = [Event("ann", 5, None, 1.1e9, "unrate"), Event("ann", 3, 1, 1.2e9)]
    later += [Event("ann", "new", None, 1.3e9)]
    client.apply(events)
    eventually(lambda: client.status().events == len(events))
    key = streams.checkpoint(store, 0).keys.users
    eventually(lambda: store.call("HKEYS", key) == [b"user:ann"])
    no_checkpoints()
    for event in later:
        client.apply([event])
        history = client.history("ann")
    assert history == streams.in_process(events + later).history("ann")
    assert 10 * store.call("HSTRLEN", key, "live:ann") < store.call("HSTRLEN", key, "user:ann")

    anew = [Event("ann", item, 2, 1.5e9 + item) for item in range(200)]
    for some in ([Event("ann", timestamp=1.4e9, type="forget")], anew[:-1], anew[-1:]):
        client.apply(some)
        history = client.history("ann")
    assert history == streams.in_process(anew).history("ann")


def test_reads_go_on_without_a_learner_and_follow_the_next_one(
    deployment, connect, start_learner, monkeypatch
):
    client, events = connect(), streams.mixed(900)
    client.apply(events[:300])
    catch_up(deployment)
    with monkeypatch.context() as patch:  # it ends as a crash would, with no checkpoint
        patch.setattr(committer.Committer, "start", lambda _: None)
        learner = start_learner()
        for at in range(300, 600, 100):
            assert client.wait(client.apply(events[at : at + 100]))
            client.recommend("u1")
        learner.stop()
    expected = of_mixed(streams.in_process(events[:600]))
    assert of_mixed(client) == expected
    with Client("127.0.0.1:1", *deployment[1:4], timeout=PATIENCE) as without_kafka:
        assert of_mixed(without_kafka) == expected

    start_learner()
    client.apply(events[600:])
    assert of_mixed(client) == of_mixed(streams.in_process(events))


def test_a_replica_that_loads_while_checkpoints_go_by_gets_one_version_whole(
    deployment, connect, store, monkeypatch
):
    client, events, scan = connect(), streams.mixed(900, items=400), items.scan
    client.apply(events[:300])
    catch_up(deployment)

    def slow_scan(*arguments):
        pages = list(scan(*arguments))
        for part in (events[300:600], events[600:]):
            client.apply(part)
            catch_up(deployment)
        return pages

    monkeypatch.setattr(items, "scan", slow_scan)
    replica = Replica(store, meta.require(store))
    assert of_mixed(replica) == of_mixed(streams.in_process(events))


def test_a_replica_that_has_missed_entries_is_stale_however_busy_the_feed(
    deployment, connect, store, monkeypatch
):
    def read(store, *_):
        store.call("HINCRBY", keys.head, "feed", 1)
        raise feed.Gap

    connect().apply(streams.mixed(50))
    catch_up(deployment)
    replica, keys = Replica(store, meta.require(store)), streams.checkpoint(store, 0).keys
    store.call("HSET", keys.head, "feed", 1000)
    monkeypatch.setattr(feed, "read", read)
    assert replica.recommend("u1") and replica.is_stale


def test_a_learner_trims_what_the_last_one_left_in_the_feed(
    deployment, connect, store, monkeypatch
):
    monkeypatch.setattr(live, "FEED_SECONDS", PATIENCE)
    connect().apply(streams.mixed(50))
    catch_up(deployment)
    key = streams.checkpoint(store, 0).keys.feed
    [(first, _)] = store.call("XRANGE", key, "-", "+", "COUNT", 1)
    connect().learn_one("ann", 1, 5)
    catch_up(deployment)
    assert store.call("XRANGE", key, first, first) == []


def test_a_replica_holds_no_more_users_than_it_has_threads(client, store):
    events = streams.mixed(600)
    assert client.wait(client.apply(events))
    replica, expected = Replica(store, meta.require(store)), streams.in_process(events)
    with ThreadPoolExecutor(3) as threads:
        lists = list(threads.map(replica.recommend, expected.users()))
    assert lists == list(map(expected.recommend, expected.users()))
    assert replica.core.state.users.count <= 3


def test_the_feed_and_the_live_rows_go_once_a_checkpoint_holds_them(client, store, monkeypatch):
    monkeypatch.setattr(live, "FEED_SECONDS", 0)
    assert client.wait(client.apply(streams.mixed(300)))
    keys = streams.checkpoint(store, 0).keys
    eventually(lambda: store.call("XLEN", keys.feed) == 0)
    eventually(lambda: all(each.startswith(b"user:") for each in store.call("HKEYS", keys.users)))
