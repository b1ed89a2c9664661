"""Kafka as production runs it: with logins, rights, quotas, and a server that does not answer."""

import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import closing

import pytest
from kafka.admin import (
    ACL,
    ACLFilter,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)
from kafka.protocol.admin.client_quotas import AlterClientQuotasRequest
from services import PATIENCE, catch_up, eventually, wait_until_ready

from stream_rec import Client
from stream_rec.events import Event
from stream_rec.storage.kafka.broker import Broker
from stream_rec.storage.kafka.producer import produce
from stream_rec.storage.outages import AccessDenied

RATING = Event("ann", "heat", 5, 1_700_000_000)


@pytest.fixture
def deployment(new_deployment, own_kafka):
    return new_deployment(**own_kafka.up())


@pytest.fixture
def configured(deployment, tmp_path):
    def configure(**options):
        file = tmp_path / f"{len([*tmp_path.iterdir()])}.toml"
        file.write_text("".join(f"{name} = {value!r}\n" for name, value in options.items()))
        return deployment._replace(kafka_config=str(file))

    return configure


@pytest.fixture
def logged_in(configured, own_kafka):
    return lambda name, password: configured(
        security_protocol="SASL_PLAINTEXT",
        sasl_mechanism="PLAIN",
        sasl_plain_username=name,
        sasl_plain_password=password,
    )._replace(kafka=f"127.0.0.1:{own_kafka.ports('kafka')[-1]}")


def write(deployment):
    with closing(Broker(deployment)) as broker:
        broker.ensure_topic(deployment.topic)
        return produce(broker, [RATING], 1)


def test_a_wrong_password_is_named_as_the_cause_and_leaves_no_thread(logged_in):
    wrong, threads = logged_in("admin", "Zecret"), set(threading.enumerate())
    for use in (write, catch_up):
        with pytest.raises(AccessDenied, match=r"refuses the login.*username.*password") as caught:
            use(wrong)
        assert "Zecret" not in str(caught.value)
    eventually(lambda: set(threading.enumerate()) <= threads)


def test_each_missing_right_is_named_and_the_documented_ones_suffice(
    logged_in, deployment, admin, connect
):
    def allow(operation, kind=ResourceType.TOPIC, name=deployment.topic):
        pattern = ResourcePattern(kind, name, ACLResourcePatternType.PREFIXED)
        right = "User:guest", "*", operation, ACLPermissionType.ALLOW, pattern
        admin.create_acls([ACL(*right)])
        eventually(lambda: admin.describe_acls(ACLFilter(*right))[0])  # the broker hears it later

    guest, topic = logged_in("guest", "guest-password"), f"not authorized.*topic {deployment.topic}"
    for missing in (ACLOperation.DESCRIBE, ACLOperation.CREATE, ACLOperation.WRITE):
        with pytest.raises(AccessDenied, match=topic):
            write(guest)
        allow(missing)
    assert write(guest) == {0: 1}
    with pytest.raises(AccessDenied, match=f"not authorized to read the group {deployment.group}"):
        catch_up(guest)
    allow(ACLOperation.READ, ResourceType.GROUP, deployment.group)
    with pytest.raises(AccessDenied, match=topic):
        catch_up(guest)
    allow(ACLOperation.READ)
    catch_up(guest)
    assert [rated.item for rated in connect().history("ann")] == ["heat"]


def test_a_silent_bootstrap_server_fails_no_write(deployment):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        servers = [f"127.0.0.1:{silent.getsockname()[1]}", deployment.kafka]
        for count, order in enumerate([servers, servers[::-1]] * 3, 1):
            assert write(deployment._replace(kafka=",".join(order))) == {0: count}


def test_a_write_that_has_failed_leaves_no_producer_that_tries_on(deployment, own_kafka):
    server = int((own_kafka.folder / "kafka" / "pid").read_text())
    with closing(Broker(deployment)) as broker:
        broker.ensure_topic(deployment.topic)
        threads = set(threading.enumerate())
        produce(broker, [RATING], 1)
        broker.timeout = 1.0
        os.kill(server, signal.SIGSTOP)
        try:
            with pytest.raises(ConnectionError, match="no answer to a write"):
                produce(broker, [RATING], 1)
            eventually(lambda: set(threading.enumerate()) <= threads)  # the producer is gone
        finally:
            os.kill(server, signal.SIGCONT)
            wait_until_ready(deployment.kafka)


def test_a_long_request_timeout_lets_writes_through(configured):
    assert write(configured(request_timeout_ms=60_000)) == {0: 1}


def test_a_quota_slows_writes_down_and_fails_none(deployment, configured, admin):
    entity, limit = ("client-id", deployment.topic), ("producer_byte_rate", 50_000.0, False)
    request = AlterClientQuotasRequest(entries=[([entity], [limit])], validate_only=False)

    async def set_quota():  # the admin client has no method for this
        return await admin._manager.send(request)

    assert admin._manager.run(set_quota).entries[0].error_code == 0
    # Kafka lets ten seconds' worth pass. The rest is held back for longer than the timeout.
    events = [Event(item=at, type="item", title="x" * 1000) for at in range(800)]
    write(deployment)
    with closing(Broker(configured(client_id=deployment.topic), timeout=4.0)) as broker:
        produce(broker, events, 1)
        assert produce(broker, [RATING], 1) == {0: 802}


FORKING = """
import os, sys
from stream_rec import Client

client = Client()
client.learn_one("parent", "before", 5)
assert client.history("parent") and client.recommend("stranger")
if not (child := os.fork()):
    client.learn_one("child", "heat", 4)
    sys.exit(len(client.history("child")) != 1 or client.status().lag is None)
assert os.waitpid(child, 0)[1] == 0
client.learn_one("parent", "after", 5)
assert len(client.history("parent")) == 2 and client.status().lag is not None
"""


def test_a_client_that_has_been_used_works_on_both_sides_of_a_fork(deployment, client, monkeypatch):
    assert client.wait(client.apply([RATING]))
    for name, value in deployment.environment().items():
        monkeypatch.setenv(name, value)
    subprocess.run([sys.executable, "-c", FORKING], check=True, timeout=PATIENCE)


def test_a_new_client_writes_on_the_learners_scale_while_redis_is_down(deployment, connect):
    def without_redis():
        with socket.socket() as unused:
            unused.bind(("127.0.0.1", 0))
            url = f"redis://127.0.0.1:{unused.getsockname()[1]}"
            return Client(deployment.kafka, url, deployment.topic, deployment.prefix)

    with without_redis() as before_any_learner:
        before_any_learner.learn_one("ann", "heat", 4, 1)
    catch_up(deployment, scale=(0.0, 10.0))
    with without_redis() as client:
        client.learn_one("ann", "up", 9, 2)
    catch_up(deployment)
    assert {rated.item: rated.rating for rated in connect().history("ann")} == {"heat": 4, "up": 9}
