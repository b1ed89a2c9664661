"""What `Client` promises beyond the verbs that it shares with `Recommender`."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from live import streams
from redis import Redis
from services import ROOT, eventually

from stream_rec.consumers import publisher
from stream_rec.consumers.transfer import exported
from stream_rec.events import Event
from stream_rec.ranking.request import ListRequest
from stream_rec.runtime import tally
from stream_rec.storage.redis.connection import Store


def test_importing_it_loads_no_model():
    check = (
        "import sys; from stream_rec import Client; print({'numba', 'lightgbm'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"


def test_another_client_can_wait_on_a_token(client, connect):
    client.apply(streams.mixed(300))
    other = connect(timeout=0)
    for _ in range(20):
        best = client.recommend("ann")[0].item
        assert other.wait(client.apply([Event("ann", best, 5)]), timeout=60)
        page = other.page(ListRequest("ann"))
        assert page.personal and best not in [entry.item for entry in page.entries]
    assert not other.page(ListRequest("stranger")).personal
    for token in ("0", "0-", "0-1.", "-1-1", "0-1\n", None):
        with pytest.raises(ValueError, match="token"):
            other.wait(token)


def test_threads_share_a_client_and_each_reads_its_own_writes(client):
    client.apply(streams.mixed(300))

    def rate_the_best(user):
        for _ in range(10):
            client.learn_one(user, client.recommend(user)[0].item, 5)
        return len(client.history(user))

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(rate_the_best, "abcd")) == [10] * 4


def test_a_list_with_its_titles_takes_one_command(client, monkeypatch):
    client.apply(streams.mixed(300))
    client.recommend("u1")
    monkeypatch.setattr(client._store, "call", spy := Spy(client._store))
    entries = client.recommend("u1")
    assert len(client.items([entry.item for entry in entries], cached=True)) == 10
    assert spy.commands == ["MGET"]


class Spy:
    def __init__(self, store):
        self.store, self.commands = store, []

    def __call__(self, *command):
        self.commands.append(command[0])
        return Store.call(self.store, *command)


def test_a_rated_item_leaves_a_list_that_there_is_no_time_to_remake(
    client, connect, store, monkeypatch
):
    client.apply(streams.mixed(300))
    best = client.recommend("u1")[0].item
    monkeypatch.setattr(publisher, "ROUND", 0)
    token, impatient = client.apply([Event("u1", best, 5)]), connect(timeout=0)
    eventually(lambda: best not in [entry.item for entry in impatient.recommend("u1")])
    assert store.call("ZSCORE", store.keys.top("u1"), best) is None
    assert not impatient.wait(token)


def test_an_idle_users_list_takes_in_what_others_do(client):
    client.learn_one("ann", "heat", 5)
    assert client.recommend("ann") == []
    for user in ("bo", "cy"):
        client.learn_many({"user": [user] * 2, "item": ["heat", "alien"], "rating": [5, 5]})
    eventually(lambda: [e.because for e in client.recommend("ann")] == [("heat",)])


def test_predictions_are_the_factors(deployment, client):
    client.apply(streams.mixed(300))
    eventually(lambda: client.status().events == 300)
    model = exported(deployment)
    for pair in [("u1", 3), ("stranger", 3), ("u1", "unknown")]:
        expected = pytest.approx(model.predict_one(*pair), abs=1e-4)
        eventually(lambda pair=pair, expected=expected: client.predict_one(*pair) == expected, 20)


def test_live_recall_counts_liked_items_that_were_in_the_published_list(
    connect, start_learner, monkeypatch
):
    monkeypatch.setattr(tally, "SECONDS", 10**9)
    client, learner = connect(), start_learner()
    client.set_items({"item": list(range(30))})
    for rating in (1, 5, 5, 5):
        client.learn_one("ann", client.recommend("ann")[0].item, rating)
    client.recommend("ann")
    client.learn_one("ann", "unheard of", 5)
    client.recommend("ann")
    learner.stop()
    status = client.status()
    assert (status.recall, status.windows[0].asked) == (0.75, 4)
    assert 0 < status.event_to_list_p50 <= status.event_to_list_p99


def test_ids_of_any_shape_come_back_as_given(client):
    ids = [10**30, -1, "007", "{0}", "a:b", "*", "é😀", "\x00", " ", "item", "user"]
    for id in ids:
        client.learn_one(id, id, 5)
        client.learn_one("all", id, 5)
    assert [rated.item for rated in client.history("all")] == ids
    for id in ids:
        assert {entry.item for entry in client.recommend(id, 20)} == set(ids) - {id}
    assert set(client.users()) == {"all", *map(str, ids)}


def test_the_documented_recipe_reads_what_the_client_does(deployment, client):
    client.apply(streams.mixed(600))
    client.set_item(client.recommend("u1")[0].item, hidden=True)
    recipe, page = {}, (ROOT / "docs" / "redis.md").read_text()
    exec(page.split("```python")[1].split("```")[0], recipe)

    def agree(user):
        found = recipe["top"](redis, user, 70, deployment.prefix)
        return set(found) == {str(entry.item) for entry in client.recommend(user, 70)} != set()

    with Redis.from_url(deployment.redis, decode_responses=True) as redis:
        eventually(lambda: agree("u1") and agree("stranger"), 20)
