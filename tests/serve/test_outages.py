"""With Redis or Kafka away the API says so, and acknowledges nothing."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from http_verbs import HttpVerbs, serving_redis

from stream_rec.storage.deployment import Deployment

READS = ["/users/u/top", "/top", "/items/i/similar", "/users/u/history", "/healthz", "/metrics"]


@pytest.fixture
def nobody():
    """A port of ours, which refuses connections until it listens and then never answers."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held


def address(held):
    return f"127.0.0.1:{held.getsockname()[1]}"


@pytest.mark.parametrize("hangs", [False, True])
def test_without_redis_reads_get_503(nobody, hangs):
    if hangs:
        nobody.listen()
    broken = Deployment(address(nobody), f"redis://{address(nobody)}")
    with serving_redis(broken) as url, closing(HttpVerbs(url)) as api:
        with ThreadPoolExecutor(len(READS)) as threads:
            answers = list(threads.map(api.http.get, READS))
        assert {(answer.status_code, answer.headers["retry-after"]) for answer in answers} == {
            (503, "1")
        }
        assert all("Redis at" in answer.json()["error"] for answer in answers)
        assert api.http.get("/").status_code == 200


def test_without_kafka_posts_get_503_and_lists_go_on(deployment, nobody):
    broken = deployment._replace(kafka=address(nobody))
    calls = [("POST", "/events"), ("DELETE", "/users/u"), ("GET", "/healthz"), ("GET", "/top")]
    with serving_redis(broken) as url, closing(HttpVerbs(url)) as api:

        def status(call):
            return api.http.request(*call, json={"user": "u", "item": "i"}).status_code

        with ThreadPoolExecutor(len(calls)) as threads:
            assert list(threads.map(status, calls)) == [503, 503, 503, 200]


def test_workers_share_tokens_and_a_catalogue(deployment, learner, start_server, tmp_path):
    films = tmp_path / "films.csv"
    films.write_text("item,title\n" + "".join(f"{at},Film {at}\n" for at in range(9)))
    server = start_server("--workers", 2, "--items", films, environment=deployment.environment())
    server.api.http.headers["connection"] = "close"  # any worker may get the next request
    for rated in range(8):
        server.api.learn_one("ann", rated, 5)
        assert len(server.api.recommend("ann")) == 8 - rated
    assert server.api.items([8])[0].title == "Film 8"
    server.terminate()
    assert server.wait() == 0
