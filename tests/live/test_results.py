"""Results are exact across kill -9 and resends, in a folder and over Kafka and Redis."""

import random
import re
import subprocess
from contextlib import ExitStack, closing

import pytest
from http_verbs import HttpVerbs
from services import COMMAND, catch_up, eventually

from stream_rec import Client, Recommender
from stream_rec.events import Event
from stream_rec.storage.redis.connection import Store


@pytest.fixture
def deployment(new_deployment, impatient):
    return new_deployment(**impatient)


@pytest.fixture(scope="module")
def events():
    chance, made = random.Random(0), []
    for at in range(0, 2_000, 2):
        user, now = f"u{chance.randrange(300)}", 1.7e9 + 100 * at
        variant = "old" if user[-1] < "5" else "new"
        made.append(Event(user, timestamp=now, type="shown", placement="home", variant=variant))
        action = {"placement": "home"} if at % 10 else {"kind": "purchase"}
        made.append(Event(user, chance.randrange(50), None, now + 1, **action))
    return made


@pytest.fixture(scope="module")
def expected(events):
    rec = Recommender(blend=False)
    rec.apply(events)
    results = rec.results()
    [home] = results.placements
    assert sum(v.shown + v.clicks.total + v.purchases.total for v in home.variants) == len(events)
    return results


def test_over_kafka_with_two_learners(deployment, connect, spawn, events, expected):
    client = connect()
    learners = [spawn("consume", "--partitions", "2") for _ in range(2)]
    eventually(lambda: client.status().learners == 2)
    assert client.wait(client.apply(events[:700]))
    client.apply(events[500:1_500])
    for learner in learners:
        learner.crash()
    client.apply(events[1_200:])
    catch_up(deployment)
    assert client.results() == expected


def test_in_a_folder(tmp_path, events, expected):
    line = [*COMMAND, "serve", "--data", tmp_path, "--port", "0"]
    for part in (events[:1_200], events[700:]):
        with ExitStack() as stack:
            server = stack.enter_context(subprocess.Popen(line, stdout=subprocess.PIPE, text=True))
            stack.callback(server.kill)
            url = re.search(r"http\S+", server.stdout.readline())[0]
            api = stack.enter_context(closing(HttpVerbs(url)))
            api.apply(part)
            found, metrics = api.results(), api.http.get("/metrics").text
    assert found == expected
    shown = expected.placements[0].variants[0].shown
    assert f'results{{measure="shown",placement="home",variant="new"}} {shown}.0' in metrics
    assert 'stream_rec_lift{bound="low",measure="clicks"' in metrics


def test_a_control_users_stored_list_is_trending(new_deployment):
    deployment = new_deployment()
    with Client(*deployment[:4]) as client, closing(Store(deployment)) as store:
        pairs = [
            *((user, "hit") for user in range(30)),
            ("bo", "tea"),
            ("bo", "mug"),
            ("ann", "tea"),
        ]
        client.apply([Event(user, item) for user, item in pairs])
        catch_up(deployment, control=1)
        key = store.keys.top("ann")
        stored = [float(store.call("ZSCORE", key, item)) for item in ("hit", "mug")]
        listed = client.recommend("ann")
    assert [entry.item for entry in listed] == ["hit", "mug"]
    assert stored == pytest.approx([entry.score for entry in listed], abs=1e-7)  # as rounded
