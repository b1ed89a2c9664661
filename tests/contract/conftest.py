"""One set of promises, kept by every way of reaching a recommender."""

from contextlib import ExitStack

import pytest
from http_verbs import serving_folder, serving_redis
from services import PATIENCE

from stream_rec import Client, Recommender


def pytest_generate_tests(metafunc):
    if "way" in metafunc.fixturenames:
        restarts = "restartable" in metafunc.fixturenames
        http = [] if restarts else ["http-folder", "http-redis"]
        metafunc.parametrize("way", ["recommender", "client", *http])


@pytest.fixture
def start(way, request, tmp_path):
    """Makes the recommender under test, with the given settings."""

    def start(**settings):
        if way == "recommender":
            return Recommender(**settings)
        if way == "http-folder":
            server = serving_folder(tmp_path, **settings)
        else:
            request.getfixturevalue("start_learner")(**settings)
            if way == "client":
                return request.getfixturevalue("connect")()
            server = serving_redis(request.getfixturevalue("deployment"))
        return stack.enter_context(Client(url=stack.enter_context(server), timeout=PATIENCE))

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
