"""The broker restarts, and the topic grows, loses records or is made anew."""

import pytest
from kafka import TopicPartition
from live import streams
from services import catch_up, eventually, wait_until_ready

from stream_rec.events import Event

EVENTS = streams.mixed(600)


@pytest.fixture
def deployment(new_deployment, own_kafka):
    return new_deployment(**own_kafka.up())


def test_learner_and_client_carry_on_after_the_broker_restarts(deployment, client, own_kafka):
    assert client.wait(client.apply(EVENTS[:300]))
    own_kafka.kill()
    assert client.recommend("u1")
    with pytest.raises(ConnectionError, match="Kafka at 127"):
        client.learn_one("never", "acknowledged")
    assert client.status().lag is None
    wait_until_ready(own_kafka.up()["kafka"])
    eventually(lambda: client.status().lag is not None)
    assert client.wait(client.apply(EVENTS[300:]))
    eventually(lambda: client.status().events == 600)
    streams.assert_identical(deployment, EVENTS)


def test_records_in_added_partitions_are_learned(deployment, client, admin):
    assert client.wait(client.apply(EVENTS[:300]))
    admin.create_partitions({deployment.topic: 3})
    eventually(lambda: client.status().partitions == 3)
    streams.send_raw(deployment, EVENTS[300:], partition=2)
    eventually(lambda: client.status().events == 600)
    streams.assert_identical(deployment, EVENTS)


def test_records_lost_to_retention_stop_the_learner_until_it_is_told(deployment, connect, admin):
    client = connect()
    client.apply(EVENTS[:200])
    catch_up(deployment)
    client.apply(EVENTS[200:])
    admin.delete_records({TopicPartition(deployment.topic, 0): 400})
    with pytest.raises(ValueError, match=r"no longer has offsets 200 to 399.*--skip-gap"):
        catch_up(deployment)
    streams.assert_identical(deployment, EVENTS[:200])
    catch_up(deployment, skip_gap=True)
    streams.assert_identical(deployment, EVENTS[:200] + EVENTS[400:])


def test_a_topic_that_is_made_anew_stops_a_running_learner(deployment, learner, connect, admin):
    client = connect()
    client.apply(EVENTS[:100])
    eventually(lambda: client.status().events == 100)
    admin.delete_topics([deployment.topic])
    with pytest.raises(ValueError, match=r"created again after offset 100.*--skip-gap"):
        learner.join()
    connect().apply(EVENTS[100:])
    with pytest.raises(ValueError, match="created again"):
        catch_up(deployment)
    catch_up(deployment, skip_gap=True)
    streams.assert_identical(deployment, EVENTS)


def test_a_write_is_not_reflected_without_a_learner(connect, caplog):
    client = connect(timeout=0.05)
    assert not client.wait(client.apply([Event("ann", "heat")]))
    assert client.recommend("ann") == []
    assert "is a learner running?" in caplog.text
