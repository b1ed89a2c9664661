"""Learners as processes: killed, paused and replaced."""

import random
import signal
import time

import pytest
from live import streams
from services import PATIENCE, catch_up, eventually


@pytest.fixture
def deployment(new_deployment, impatient):
    return new_deployment(**impatient)


def test_kill_9_in_mid_stream_leaves_the_models_of_one_process(deployment, connect, spawn):
    client, draw, sent = connect(), random.Random(0), []
    for life in range(2):
        learner, events = spawn("consume"), streams.mixed(3000, seed=life)
        assert client.wait(client.apply(events[:1000]))
        for at in range(1000, 3000, 500):
            client.apply(events[at : at + 500])
            time.sleep(draw.uniform(0, 0.05))
        learner.crash()
        sent += events
    catch_up(deployment)
    streams.assert_identical(deployment, sent)
    streams.assert_readers_agree(deployment, sent)


def test_sigterm_checkpoints_and_exits(connect, spawn):
    client, learner = connect(), spawn("consume")
    assert client.wait(client.apply(streams.mixed(500)))
    learner.terminate()
    assert learner.wait(PATIENCE) == 0
    assert client.status().events == 500


def test_a_paused_learner_stands_down_for_the_standby(deployment, connect, spawn, store):
    client, events = connect(), streams.mixed(900)
    first = spawn("consume")
    assert client.wait(client.apply(events[:300]))
    second = spawn("consume")
    eventually(lambda: "standing by" in second.log())

    first.send_signal(signal.SIGSTOP)
    assert client.wait(client.apply(events[300:600]))
    owner = store.call("HGET", streams.checkpoint(store, 0).keys.head, "owner")
    first.send_signal(signal.SIGCONT)
    eventually(lambda: "standing down" in first.log() and "standing by" in first.log())

    assert client.wait(client.apply(events[600:]))
    eventually(lambda: streams.checkpoint(store, 0).head().position.offset == 900)
    assert store.call("HGET", streams.checkpoint(store, 0).keys.head, "owner") == owner
    streams.assert_identical(deployment, events)
    streams.assert_readers_agree(deployment, events)
