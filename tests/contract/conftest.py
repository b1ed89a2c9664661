"""One set of promises, kept by every way of reaching a recommender."""

from contextlib import ExitStack, closing

import pytest
from http_verbs import HttpVerbs, serving_folder, serving_redis

from stream_rec import Recommender


def pytest_generate_tests(metafunc):
    """The rules of lists are also checked over HTTP, in both of the server's modes."""
    if "way" in metafunc.fixturenames:
        http = ["http-folder", "http-redis"] if metafunc.module.__name__.endswith("lists") else []
        metafunc.parametrize("way", ["recommender", "client", *http])


@pytest.fixture
def start(way, request, tmp_path):
    """Makes the recommender under test, with the given settings."""

    def start(**settings):
        if way == "recommender":
            return Recommender(**settings)
        if way == "http-folder":
            server = serving_folder(tmp_path, blend=False, **settings)
        else:
            request.getfixturevalue("start_learner")(**settings)
            if way == "client":
                return request.getfixturevalue("connect")()
            server = serving_redis(request.getfixturevalue("deployment"))
        return stack.enter_context(closing(HttpVerbs(stack.enter_context(server))))

    with ExitStack() as stack:
        yield start


@pytest.fixture
def rec(start):
    return start()


@pytest.fixture
def restartable(way, request, tmp_path):
    """Yields the recommender under test again and again, each time restarted from its storage."""

    def recommenders():
        rec = Recommender()
        while True:
            yield rec
            rec.save(tmp_path / "model")
            rec = Recommender.load(tmp_path / "model")

    def clients():
        client = request.getfixturevalue("connect")()
        while True:
            learner = request.getfixturevalue("start_learner")()
            yield client
            learner.stop()

    return recommenders() if way == "recommender" else clients()
