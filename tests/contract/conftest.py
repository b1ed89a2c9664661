"""One set of promises, kept by every way of reaching a recommender."""

import pytest

from stream_rec import Recommender


@pytest.fixture(params=["recommender", "client"])
def start(request):
    """Makes the recommender under test, with the given settings."""

    def start(**settings):
        if request.param == "recommender":
            return Recommender(**settings)
        request.getfixturevalue("start_learner")(**settings)
        return request.getfixturevalue("connect")()

    return start


@pytest.fixture
def rec(start):
    return start()


@pytest.fixture(params=["recommender", "client"])
def restartable(request, tmp_path):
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

    return recommenders() if request.param == "recommender" else clients()
