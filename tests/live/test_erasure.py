"""Erasure over several partitions: with and without keys, and through splits and rebuilds."""

import json
import random
import time
from contextlib import closing

import arrivals
import pytest
from kafka import KafkaProducer
from live import streams
from services import catch_up
from streams import NOW

from stream_rec.consumers import committer
from stream_rec.consumers.transfer import exported, import_file
from stream_rec.events import Event
from stream_rec.events.schema import encode
from stream_rec.storage.redis import lists


def test_any_order_and_route_leaves_what_a_dictionary_would(deployment, admin, connect):
    events, draw = arrivals.shuffled(seed=2), random.Random(0)
    streams.create_topic(admin, deployment)
    for part in (events[::2], events[1::2]):
        routes = [draw.choice(["keyed", 0, 1]) for _ in part]
        for route in (1, "keyed", 0):
            some = [event for event, its in zip(part, routes, strict=True) if its == route]
            if route == "keyed":
                connect().apply(some)
            else:
                streams.send_raw(deployment, map(encode, some), partition=route)
        catch_up(deployment)
    expected = arrivals.expected(events)
    assert arrivals.found(exported(deployment)) == expected
    stored = streams.everything_stored(deployment)
    gone = {event.user for event in events if event.timestamp >= NOW + arrivals.COUNT}
    assert gone
    assert {user for user in arrivals.USERS if user not in stored} == gone


def test_erasures_outlive_a_split(deployment, new_deployment, connect, tmp_path):
    events = arrivals.shuffled(seed=3)
    connect().apply(events)
    catch_up(deployment)
    exported(deployment).save(tmp_path / "model")
    split = new_deployment()
    import_file(split, tmp_path / "model", partitions=2)
    streams.send_raw(split, [event for event in events if event.type != "forget"])
    catch_up(split)
    assert arrivals.found(exported(split)) == arrivals.expected(events)


def test_users_who_came_back_after_a_split_keep_their_ratings_in_a_rebuild_from_the_topic(
    deployment, connect, store, tmp_path
):
    users = [f"user {number}" for number in range(20)]
    connect().apply([Event(user, "old", 5) for user in users])
    connect().apply([Event(user, type="forget") for user in users])
    catch_up(deployment)
    exported(deployment).save(tmp_path / "model")
    store.delete_all(f"{deployment.prefix}:")
    import_file(deployment, tmp_path / "model", partitions=2)
    connect().apply([Event(user, "new", 4) for user in users[1:]])
    catch_up(deployment)
    before = streams.histories(exported(deployment))
    assert {user: [rated.item for rated in before[user]] for user in before} == {
        user: ["new"] for user in users[1:]
    }
    catch_up(anew := deployment._replace(prefix=f"{deployment.prefix}:anew"))
    assert streams.histories(exported(anew)) == before


@pytest.mark.parametrize("timestamps", ["CreateTime", "LogAppendTime"])
def test_a_rating_and_at_once_a_forget_with_no_keys(deployment, admin, timestamps):
    streams.create_topic(admin, deployment, timestamps)
    draw = random.Random(0)
    with closing(KafkaProducer(bootstrap_servers=deployment.kafka)) as producer:
        for user in range(200):
            rating = {"item": 1, "rating": 5, "timestamp": time.time() if user % 2 else None}
            for event in (rating, {"type": "forget"}):
                record = json.dumps(event | {"user": user}).encode()
                producer.send(deployment.topic, record, partition=draw.randrange(2))
        producer.send(deployment.topic, b'{"user": "kept", "item": 1}').get(30)
    catch_up(deployment)
    assert exported(deployment).users() == ["kept"]


def test_an_erasure_that_was_told_just_before_a_crash_reaches_the_stored_lists(
    deployment, connect, start_learner, monkeypatch
):
    client = connect()
    with monkeypatch.context() as patch:  # neither a checkpoint nor the deletion is written
        patch.setattr(committer.Committer, "start", lambda _: None)
        patch.setattr(lists, "erase", lambda *_: [])
        learner = start_learner(partitions=2)
        for event in (Event("zebedee", "heat", 5.0), Event("zebedee", type="forget")):
            assert client.wait(client.apply([Event("ann", "up", 4.0), event]))
        learner.stop()
    catch_up(deployment)
    assert "zebedee" not in streams.everything_stored(deployment)


def test_a_forget_reaches_what_came_before_it_from_a_producer_with_a_fast_clock(
    deployment, connect
):
    client, ahead_ms = connect(), int(1000 * (time.time() + 600))
    with closing(KafkaProducer(bootstrap_servers=deployment.kafka)) as producer:
        for user in ("learned", "in the same batch"):
            catch_up(deployment)
            record = json.dumps({"user": user, "item": "before"}).encode()
            producer.send(deployment.topic, record, timestamp_ms=ahead_ms).get(30)
    client.apply([Event(user, type="forget") for user in ("learned", "in the same batch")])
    client.learn_one("learned", "after")
    catch_up(deployment)
    assert list(client.users()) == ["learned"]
    assert [entry.item for entry in client.history("learned")] == ["after"]
