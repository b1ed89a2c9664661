"""A learner and a trainer on a Redis with TLS, a password, no dangerous commands and a Sentinel."""

import signal
import time
from types import SimpleNamespace

import pytest
import services
from live import streams
from services import eventually, retry

from stream_rec import Client

EVENTS = streams.mixed(900)


@pytest.fixture
def redis(require, tmp_path):
    servers = services.Local(tmp_path / "redis", "redis", "--sentinel", "--secure")
    require(servers.running())
    yield servers
    servers.kill()


@pytest.fixture
def deployment(new_deployment, redis):
    return new_deployment(**redis.up())


def test_failovers_under_a_running_learner_lose_and_double_nothing(deployment, client, redis):
    read_only = deployment._replace(redis=deployment.redis.replace("learner", "reader", 1))
    with Client(*read_only[:4], timeout=services.PATIENCE) as reader:
        assert client.wait(client.apply(EVENTS[:300]))
        assert reader.recommend("u1")
        for start in (300, 600):
            failover = services.InThread(SimpleNamespace(run=redis.fail_over))
            for at in range(start, start + 300, 5):  # across the failover, at the pace of its polls
                token = client.apply(EVENTS[at : at + 5])
                time.sleep(0.02)
            failover.join()
        expected = streams.in_process(EVENTS)

        def assert_whole():  # the old master may still show writes that the new one has lost
            assert reader.wait(token, 1) and reader.status().events == len(EVENTS)
            assert reader.recommend("u1") == client.recommend("u1")
            assert reader.history("u1") == expected.history("u1")
            assert set(reader.users()) == set(expected.users())
            streams.assert_identical(deployment, EVENTS)

        retry(assert_whole)


def test_commands_wait_for_redis_stop_on_a_signal_and_exit_on_a_wrong_password(
    deployment, redis, spawn, connect, tmp_path
):
    redis.kill()
    learner, trainer = spawn("consume", "--until-idle"), spawn("train")
    connect().apply(EVENTS[:50])
    eventually(lambda: all("waiting for Redis" in each.log() for each in (learner, trainer)))
    trainer.send_signal(signal.SIGTERM)
    assert trainer.wait(services.PATIENCE) == 0
    redis.up()
    assert learner.wait(services.PATIENCE) == 0
    assert connect().status().events == 50
    assert "password" not in learner.log() + trainer.log()

    wrong = deployment._replace(redis=deployment.redis.replace("local%2F", "Ze/cret#", 1))
    refused = services.Process(wrong, tmp_path / "refused.log", "train")
    assert refused.wait(services.PATIENCE) == 1
    assert "invalid username-password" in refused.log() and "cret" not in refused.log()
