"""Services that a test may break, and learners that it may kill."""

from contextlib import ExitStack, closing

import pytest
import services
from kafka import KafkaAdminClient

from stream_rec.storage.redis.connection import Store


@pytest.fixture(scope="session")
def own_kafka(require, tmp_path_factory):
    kafka = services.Local(tmp_path_factory.mktemp("kafka"), "kafka")
    services.wait_until_ready(require(kafka.running())["kafka"])
    return kafka


@pytest.fixture(scope="session")
def cluster(require, tmp_path_factory):
    nodes = services.Local(tmp_path_factory.mktemp("cluster"), "redis", "--cluster")
    return require(nodes.running())["redis"]


@pytest.fixture
def own_redis(require, tmp_path):
    redis = services.Local(tmp_path, "redis")
    require(redis.running())
    yield redis
    redis.kill()


@pytest.fixture
def impatient(own_kafka, tmp_path):
    """Fields of a deployment whose group soon misses a dead learner, as our own broker allows."""
    options = tmp_path / "kafka.toml"
    options.write_text("session_timeout_ms = 2000\nheartbeat_interval_ms = 200\n")
    return own_kafka.up() | {"kafka_config": str(options)}


@pytest.fixture
def spawn(deployment, tmp_path):
    """Starts `stream-rec` as a process of its own."""
    with ExitStack() as stack:
        started = []

        def start(*arguments):
            started.append(
                services.Process(deployment, tmp_path / f"{len(started)}.log", *arguments)
            )
            stack.callback(started[-1].crash)
            return started[-1]

        yield start


@pytest.fixture
def store(deployment):
    with closing(Store(deployment)) as opened:
        yield opened


@pytest.fixture
def admin(deployment):
    with closing(KafkaAdminClient(bootstrap_servers=deployment.kafka)) as opened:
        yield opened
