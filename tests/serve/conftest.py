"""Servers to test: in a thread over either backend, or as the real command."""

import os
import re
import subprocess
import uuid
from contextlib import ExitStack, closing

import pytest
import services
from http_verbs import HttpVerbs, serving_folder, serving_redis

from stream_rec.consumers.learner import Learner
from stream_rec.replay.generate import Shape, catalogue, generate

SHAPE = Shape(events=900, users=60, items=120)  # too few events for a retrain


def _stocked(url):
    verbs = HttpVerbs(url)
    verbs.set_items(catalogue(SHAPE))
    verbs.learn_many(generate(SHAPE))
    verbs.recommend("anyone")
    return closing(verbs)


@pytest.fixture(scope="session")
def folder_api(tmp_path_factory):
    with serving_folder(tmp_path_factory.mktemp("data")) as url, _stocked(url) as api:
        yield api


@pytest.fixture(scope="module")
def redis_api(new_deployment):
    deployment = new_deployment()
    learner = Learner(deployment, {}, None)
    learner.prepare()
    running = services.InThread(learner)
    with serving_redis(deployment) as url, _stocked(url) as api:
        yield api
    running.stop()


@pytest.fixture(params=["folder", "redis"])
def api(request):
    """A server with some films and ratings, shared between tests."""
    return request.getfixturevalue(f"{request.param}_api")


@pytest.fixture
def user():
    return uuid.uuid4().hex


@pytest.fixture
def start_server():
    """Runs `stream-rec serve` on a free port. The process gets an `api`."""
    with ExitStack() as stack:

        def start(*flags, environment=None):
            line = [*services.COMMAND, "serve", "--port", "0", *map(str, flags)]
            variables = os.environ | (environment or {})
            process = subprocess.Popen(line, env=variables, stdout=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.terminate)
            url = next(
                found[0] for said in process.stdout if (found := re.search(r"http\S+", said))
            )
            process.api = stack.enter_context(closing(HttpVerbs(url)))
            return process

        yield start
