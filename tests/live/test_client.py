"""What `Client` promises beyond the verbs that it shares with `Recommender`."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from live import streams
from redis import Redis
from services import ROOT, eventually

from stream_rec.consumers import publisher
from stream_rec.events import Event
from stream_rec.ranking.request import ListRequest
from stream_rec.runtime import meter


def test_a_client_that_only_writes_loads_no_model(deployment, learner):
    script = (
        "import sys; from stream_rec import Client; client = Client(timeout=200)\n"
        "client.learn_one('ann', 'heat'); assert client.wait('0-1') and client.status()\n"
        "print({'numba', 'lightgbm'} & {*sys.modules})"
    )
    command, variables = [sys.executable, "-c", script], os.environ | deployment.environment()
    assert subprocess.check_output(command, text=True, env=variables) == "set()\n"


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


def test_answers_do_not_wait_for_the_stored_lists(client, store, monkeypatch):
    assert client.wait(client.apply(streams.mixed(300)))
    best = client.recommend("u1")[0].item
    monkeypatch.setattr(publisher, "ROUND", 0)
    token = client.apply([Event("u1", best, 5)])
    assert best not in [entry.item for entry in client.recommend("u1")]
    eventually(lambda: store.call("ZSCORE", store.keys.top("u1"), best) is None)
    assert not client.wait(token, timeout=0)


def test_an_idle_users_stored_list_takes_in_what_others_do(client, store):
    client.learn_one("ann", "heat", 5)
    for user in ("bo", "cy"):
        client.learn_many({"user": [user] * 2, "item": ["heat", "alien"], "rating": [5, 5]})
    assert [entry.because for entry in client.recommend("ann")] == [("heat",)]
    eventually(lambda: store.call("ZRANGE", store.keys.top("ann"), 0, -1) == [b"alien"])


def test_without_stored_lists_there_are_only_the_states_keys(start_learner, connect, store):
    start_learner(stored_lists=False)
    client = connect()
    assert client.wait(client.apply(streams.mixed(300))) and client.recommend("u1")
    kinds = {name.partition(":")[0] for name in store.suffixes(f"{store.keys.prefix}:")}
    assert not kinds & {"top", "seen", "similar", "trending", "category", "items", "hidden"}


def test_live_recall_counts_liked_items_that_were_in_the_list(connect, start_learner, monkeypatch):
    monkeypatch.setattr(meter, "SECONDS", 10**9)
    client, learner = connect(), start_learner()
    client.set_items({"item": list(range(30))})
    for rating in (1, 5, 5, 5):
        client.learn_one("ann", client.recommend("ann")[0].item, rating)
    for kind in ("view", "dislike", "skip", "purchase"):
        client.learn_one("ann", client.recommend("ann")[0].item, kind=kind)
    client.recommend("ann")
    client.learn_one("ann", "unheard of", 5)
    client.recommend("ann")
    learner.stop()
    status = client.status()
    assert (status.recall, status.windows[0].asked) == (0.8, 5)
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
    client.recommend("u1")
    recipe, page = {}, (ROOT / "docs" / "redis.md").read_text()
    exec(page.split("```python")[1].split("```")[0], recipe)

    allowed = {str(entry.item) for entry in client.recommend("stranger", 100)}
    with Redis.from_url(deployment.redis, decode_responses=True) as redis:
        top = partial(recipe["top"], redis, prefix=deployment.prefix)
        eventually(lambda: top("u1") == [str(entry.item) for entry in client.recommend("u1")])
        eventually(lambda: set(top("stranger", 100)) == allowed)
        unseen = {str(entry.item) for entry in client.recommend("u1", 100)}
        eventually(lambda: set(top("u1", 100)) == unseen)
