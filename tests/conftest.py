"""Fixtures on real Kafka and Redis. Each test gets a topic and a prefix of its own."""

import os
import uuid
from contextlib import ExitStack, closing, suppress

import pytest
import services
from kafka import KafkaAdminClient
from kafka.errors import KafkaError

from stream_rec.client import Client
from stream_rec.consumers.learner import Learner
from stream_rec.storage.deployment import Deployment
from stream_rec.storage.redis.connection import Store


@pytest.fixture(scope="session")
def require():
    """Enter a context that starts services; outside CI, skip if that is not possible here."""
    with ExitStack() as stack:

        def enter(context):
            try:
                return stack.enter_context(context)
            except services.Unavailable as reason:
                if os.environ.get("CI"):
                    raise
                pytest.skip(f"no Kafka and Redis to test on: {reason}")

        yield enter


@pytest.fixture(scope="session")
def addresses(require, tmp_path_factory):
    found = require(services.anywhere(tmp_path_factory.mktemp("services")))
    services.wait_until_ready(found["kafka"])
    return found


@pytest.fixture(scope="session")
def new_deployment(addresses):
    """Makes empty deployments, and removes them after the last test."""
    made = []

    def make(**others):
        name = f"test-{uuid.uuid4().hex[:10]}"
        made.append(Deployment(**addresses, topic=name, prefix=name)._replace(**others))
        return made[-1]

    yield make
    with closing(Store(Deployment(**addresses))) as store:
        for start in (f"{each.prefix}:" for each in made):
            store.batch(("DEL", start + rest) for rest in store.suffixes(start))
    with closing(KafkaAdminClient(bootstrap_servers=addresses["kafka"])) as admin:
        ours = {name for d in made for name in (d.topic, d.dead_topic, d.steps_topic)}
        with suppress(KafkaError):
            admin.delete_topics(list(ours.intersection(admin.list_topics())))


@pytest.fixture
def deployment(new_deployment):
    return new_deployment()


@pytest.fixture
def start_learner(deployment):
    """Starts a learner in a thread, with the given settings. They are stored when this returns."""
    with ExitStack() as stack:

        def start(partitions=None, **settings):
            learner = Learner(deployment, settings, partitions)
            learner.prepare()
            running = services.InThread(learner)
            stack.callback(running.stop)
            return running

        yield start


@pytest.fixture
def learner(start_learner):
    return start_learner()


@pytest.fixture
def connect(deployment):
    """Makes clients of the deployment, which need no learner."""
    with ExitStack() as stack:
        yield lambda timeout=services.PATIENCE: stack.enter_context(
            Client(*deployment[:4], timeout=timeout)
        )


@pytest.fixture
def client(learner, connect):
    return connect()
