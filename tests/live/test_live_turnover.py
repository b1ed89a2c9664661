"""Items and users come and go in learners, replicas and Redis alike."""

import threading
import time
from types import SimpleNamespace

import pytest
from services import PATIENCE, eventually
from streams import LIVE, NOW, crowd, ids, passing_items

from stream_rec import Recommender
from stream_rec.consumers import learner, saving
from stream_rec.consumers.learner import Learner
from stream_rec.consumers.lists import Lists
from stream_rec.consumers.publisher import Publisher
from stream_rec.consumers.shard import Shard
from stream_rec.events import Event
from stream_rec.ranking import ranker
from stream_rec.state import turnover

DAY = 86_400


def members(store, command, key, *more):
    return {member.decode() for member in store.call(command, key, *more)}


@pytest.mark.parametrize(("partitions", "how"), [(1, "remove"), (3, "remove"), (3, "expires")])
def test_rows_are_freed_alike_everywhere(
    connect, start_learner, store, monkeypatch, partitions, how
):
    monkeypatch.setattr(turnover, "LEAST_SWEPT", 16)
    monkeypatch.setattr(turnover, "TOMBSTONES", 400)
    shards, restore = {}, saving.restore

    def noting(*arguments):
        restored = restore(*arguments)
        shards.update(dict.fromkeys(restored.heads, restored.shard))
        return restored

    monkeypatch.setattr(saving, "restore", noting)
    client, expected = connect(), Recommender()
    learners = [start_learner(partitions=partitions)]
    for start in range(0, 300, 20):
        events = list(passing_items(start, start + 20, how))
        assert client.wait(client.apply(events), stored_lists=False)
        expected.apply(events)
        client.recommend("u1")  # so that the replica follows the feed
        if start == 100 and partitions > 1:
            learners.append(start_learner())
            eventually(lambda: len(set(shards.values())) == 2)
        elif start == 100:
            learners.pop().stop()
            start_learner()

    def numbering(shard):
        return shard.state.items.values[: shard.state.items.count]

    eventually(lambda: all(numbering(shard) == numbering(shards[0]) for shard in shards.values()))
    assert len(numbering(shards[0])) < 150
    live = set(range(300 - LIVE + 1, 300))
    for reader in (client, connect()):  # the second starts from the checkpoint
        for user in expected.users():
            own = [rated for rated in expected.history(user) if rated.item in live]
            assert [rated for rated in reader.history(user) if rated.item in live] == own
            if partitions == 1:
                assert reader.recommend(user) == expected.recommend(user)
    shown = {str(item) for item in range(300 - LIVE, 300)} if how == "remove" else set()
    eventually(lambda: members(store, "ZRANGE", store.keys.trending, 0, -1) == shown)
    assert store.call("HLEN", store.keys.items) < 150
    assert len(list(store.suffixes(store.keys.similar("")))) < 150


@pytest.mark.parametrize(
    ("partitions", "pauses_in"), [(2, (Shard, "_remove_everywhere")), (1, (Lists, "remove"))]
)
def test_a_replaced_learners_late_removal_spares_the_item_that_came_back(
    connect, start_learner, store, monkeypatch, partitions, pauses_in
):
    paused, may_go_on, step = threading.Event(), threading.Event(), getattr(*pauses_in)

    def pausing(self, removals):
        if "tea" in repr(removals) and not paused.is_set():
            paused.set()
            may_go_on.wait(PATIENCE)
        step(self, removals)

    monkeypatch.setattr(*pauses_in, pausing)
    monkeypatch.setattr(Publisher, "refresh", lambda *_: None)  # which would mend it in the end
    monkeypatch.setattr(Learner, "_still_holds", lambda *_: True)
    client, old = connect(), start_learner(partitions=partitions)
    assert client.wait(client.apply([Event("ann", "tea")]))
    client.remove_item("tea")
    assert paused.wait(PATIENCE)
    given = SimpleNamespace(partitions=frozenset(range(partitions)), check=lambda: None)
    given.commit = given.close = lambda *_: None  # as if the group had given up on the old one
    monkeypatch.setattr(learner, "Membership", lambda _: given)
    start_learner()
    assert client.wait(client.apply([Event(item="tea", type="item", title="Tea")]))
    may_go_on.set()
    old.stop()
    assert client.wait(client.apply([Event("bo", "mug")]))
    assert client.items(["tea"])[0].title == "Tea"
    eventually(lambda: store.call("HEXISTS", store.keys.items, "tea"))
    assert not store.call("SISMEMBER", store.keys.hidden, "tea")


@pytest.mark.parametrize("partitions", [1, 3])
def test_idle_users_keys_are_deleted(connect, start_learner, store, partitions):
    start_learner(partitions=partitions, forget_after=30)
    client = connect()
    client.learn_many(crowd())
    eventually(lambda: store.call("EXISTS", store.keys.top("u2")))
    client.learn_one("u1", "i1", 5, NOW)
    assert client.history("u2")
    client.learn_one("ann", "i1", 5, NOW + 25 * DAY)
    eventually(lambda: set(client.users()) == {"ann", "u1"})
    assert client.history("u2") == []
    eventually(lambda: not store.call("EXISTS", store.keys.top("u2"), store.keys.seen("u2")))


def test_stored_lists_and_cached_pages_follow_an_expiry(connect, start_learner, store, monkeypatch):
    now = time.time()
    monkeypatch.setattr(ranker, "time", SimpleNamespace(time=lambda: now))
    start_learner()
    client, keys = connect(), store.keys
    client.learn_many(crowd())
    best = client.recommend("u1")[0].item
    client.set_item(best, expires=now + 2)
    assert best in ids(client.recommend("u1"))
    now += 3
    assert best not in ids(client.recommend("u1"))
    eventually(lambda: best not in members(store, "ZRANGE", keys.top("u1"), 0, -1))
    eventually(lambda: members(store, "SMEMBERS", keys.hidden) == {best})


def test_change_of_price_rewrites_no_stored_list(connect, start_learner, monkeypatch):
    start_learner()
    client, asked = connect(), []
    client.set_item("tea", attributes={"price": 4})
    assert client.wait(client.apply([Event("ann", "mug")]))
    monkeypatch.setattr(Publisher, "_publish_catalogue", lambda _, ids: asked.extend(ids) or [])
    assert client.wait(client.apply([Event(item="tea", type="item", attributes={"price": 3})]))
    assert ids(client.recommend("ann", where={"price": 3})) == ["tea"]
    assert client.wait(client.apply([Event(item="mug", type="item", title="Mug")]))
    assert asked == ["mug"]
