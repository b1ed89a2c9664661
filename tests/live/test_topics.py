"""What the topic keeps, and what a learner does when that is less than the state held."""

import socket
from contextlib import closing

import pytest
from kafka import KafkaAdminClient, TopicPartition
from live import streams
from services import InThread, catch_up, eventually

from stream_rec import Recommender
from stream_rec.consumers.learner import Learner
from stream_rec.consumers.transfer import import_file
from stream_rec.events import Event
from stream_rec.storage.kafka.broker import DAY_MS, Broker

EVENTS = [Event(f"u{at % 40}", at % 7, 1 + at % 5, 1_700_000_000 + at) for at in range(120)]
WAYS_ON = r"cannot rebuild it: {}.*stream-rec import.*--skip-gap"


def empty_redis(store):
    start = f"{store.keys.prefix}:"
    store.call("DEL", *(start + rest for rest in store.suffixes(start)))


def test_our_topics_keep_no_record_for_more_than_30_days(deployment):
    catch_up(deployment, partitions=2)
    days = {deployment.topic: 30, deployment.dead_topic: 30, deployment.steps_topic: 7}
    with closing(Broker(deployment)) as broker:
        for topic, most in days.items():
            configs = broker.configs(topic)
            kept, segment = int(configs["retention.ms"]), int(configs["segment.ms"])
            assert (most - 1) * DAY_MS < kept < kept + segment < most * DAY_MS
            assert configs["cleanup.policy"] == "delete"


@pytest.mark.parametrize("policy", ["compact", "compact,delete"])
def test_a_compacted_topic_is_refused(deployment, admin, connect, policy):
    topic = {"num_partitions": 1, "configs": {"cleanup.policy": policy}}
    admin.create_topics({deployment.topic: topic})
    for use in (lambda: catch_up(deployment), lambda: connect().apply(EVENTS)):
        with pytest.raises(ValueError, match=r"set cleanup\.policy=delete"):
            use()


def test_an_empty_prefix_is_not_begun_after_retention_has_passed(deployment, connect, admin, store):
    connect().apply(EVENTS)
    admin.delete_records({TopicPartition(deployment.topic, 0): 80})
    for _ in range(2):
        with pytest.raises(ValueError, match=WAYS_ON.format("partition 0 .* 0 to 79")):
            catch_up(deployment)
    assert store.call("EXISTS", store.keys.meta) == 0  # so that an import can follow
    catch_up(deployment, skip_gap=True)
    streams.assert_same_ratings(deployment, EVENTS[80:])


def test_an_imported_state_is_not_replaced_by_what_the_topic_has(
    deployment, connect, store, tmp_path
):
    model = Recommender()
    model.apply(EVENTS[:100])
    model.save(tmp_path / "model")
    import_file(deployment, tmp_path / "model")
    empty_redis(store)  # before any learner has run
    with pytest.raises(ValueError, match=WAYS_ON.format("the group")):
        catch_up(deployment)

    import_file(deployment, tmp_path / "model")
    running, client = InThread(Learner(deployment, {})), connect()
    assert client.wait(client.apply(EVENTS[100:]))
    empty_redis(store)
    for learn in (running.join, lambda: catch_up(deployment)):
        with pytest.raises(ValueError, match=WAYS_ON.format("the group")):
            learn()

    for skip_gap in (True, False):  # once the loss is accepted, the topic has everything again
        catch_up(deployment, skip_gap=skip_gap)
        streams.assert_same_ratings(deployment, EVENTS[100:])
        empty_redis(store)


def test_an_emptied_redis_is_rebuilt_on_its_scale_after_a_restart(deployment, connect, store):
    catch_up(deployment, scale=(0.0, 10.0))
    connect().learn_one("ann", "heat", 9)
    empty_redis(store)
    catch_up(deployment)
    assert [rated.rating for rated in connect().history("ann")] == [9]


def test_a_learner_stops_when_redis_and_the_topic_are_both_made_anew(
    deployment, connect, admin, store
):
    connect().apply(EVENTS)
    learner = Learner(deployment, {})
    InThread(learner, until_idle=True).join()
    admin.delete_topics([deployment.topic])
    eventually(lambda: deployment.topic not in admin.list_topics())
    empty_redis(store)
    with pytest.raises(ValueError, match=WAYS_ON.format("")):
        learner.prepare()


def test_a_second_deployment_on_another_redis_is_refused_and_takes_no_user(
    new_deployment, impatient, own_redis
):
    first = new_deployment(**impatient)
    second = first._replace(**own_redis.up())
    with closing(Broker(first)) as broker:
        learner = InThread(Learner(first, {}, 2))
        eventually(broker.committed)
        refused = InThread(Learner(second, {}))
        streams.send_raw(first, EVENTS)
        with pytest.raises(ValueError, match=r"does not use Redis at .*STREAM_REC_PREFIX"):
            refused.join()
        ends = {p: held.stop for p, held in broker.held(first.topic).items()}
        eventually(lambda: {p: at.offset for p, at in broker.committed().items()} == ends)
        learner.stop()
    streams.assert_same_ratings(first, EVENTS)
    catch_up(second)
    streams.assert_same_ratings(second, EVENTS)


def test_a_topic_that_gets_its_first_id_is_the_same_topic(deployment, connect, monkeypatch):
    describe = KafkaAdminClient.describe_topics
    with monkeypatch.context() as old_broker:
        old_broker.setattr(
            KafkaAdminClient,
            "describe_topics",
            lambda *given, **named: [t | {"topic_id": None} for t in describe(*given, **named)],
        )
        connect().apply(EVENTS[:60])
        catch_up(deployment)
    connect().apply(EVENTS[60:])
    catch_up(deployment)
    streams.assert_same_ratings(deployment, EVENTS)


def test_a_learner_waits_for_a_kafka_that_is_down_at_its_start(deployment, tmp_path, caplog):
    (tmp_path / "kafka.toml").write_text("bootstrap_timeout_ms = 200")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        nowhere = f"127.0.0.1:{unused.getsockname()[1]}"
        down = deployment._replace(kafka=nowhere, kafka_config=str(tmp_path / "kafka.toml"))
        learner = InThread(Learner(down, {}))
        eventually(lambda: f"waiting for Kafka at {nowhere}" in caplog.text)
        learner.stop()
