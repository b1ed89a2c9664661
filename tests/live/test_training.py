"""The trainer, and its blenders on their way to the learner."""

import time

import pytest
from live import streams
from services import InThread, catch_up, eventually

from stream_rec.consumers.trainer import Trainer
from stream_rec.consumers.transfer import exported
from stream_rec.replay.generate import Shape, generate
from stream_rec.runtime.replica import Replica
from stream_rec.runtime.schedule import Drift, Growth, reason_to_train
from stream_rec.runtime.status import Window
from stream_rec.storage.redis import meta
from stream_rec.storage.redis.training import Training


def promote(store, sign, replica=None):
    """Store a blender that ranks as the fixed formula does, or the other way round."""
    replica = replica or Replica(store, meta.require(store))
    versions = replica.ranker.versions
    ranking = versions.fixed.ranking._replace(weights=sign * versions.fixed.ranking.weights)
    versions.install(versions.fixed._replace(ranking=ranking, version=versions.next_version))
    replica.trained.publish()


def stored_best(store):
    return store.call("ZREVRANGE", store.keys.top("u1"), 0, 19)


def test_the_trainer_promotes_a_better_blender_from_all_learners_and_no_worse_one(
    deployment, connect, start_learner, store, monkeypatch, caplog
):
    caplog.set_level("INFO")
    client = connect()
    start_learner(partitions=2), start_learner()
    eventually(lambda: client.status().learners == 2)
    promote(store, -1)
    frame, sent = generate(Shape(events=20_000, users=400, items=300)), 0
    while (
        Training(store, meta.require(store)).count_examples() <= 1000
    ):  # a learner in a hurry logs fewer
        client.learn_many({name: column[sent : sent + 500] for name, column in frame.items()})
        sent += 500
        assert sent < 15_000
        eventually(lambda: client.status().lag == 0)

    running = InThread(Trainer(deployment), 600)
    eventually(lambda: caplog.text.count("serving blender 2") >= 2)
    running.stop()
    (_, live) = client.status().blenders
    assert live.live and live.score > live.previous_score and live.examples > 1000
    model = exported(deployment)
    assert model.ranker.versions.current.version == 2
    assert model.engine.state.tables["puresvd.items"].rows["vector"].any()

    def backwards(examples, fixed, seed, earlier):
        return fixed._replace(weights=-fixed.weights)

    for fit in ("fit_ranking", "fit_rating"):
        monkeypatch.setattr(f"stream_rec.ranking.training.{fit}", backwards)
    assert not Trainer(deployment).train().promoted
    assert client.status().blender == 2


def test_stored_lists_follow_a_blender_that_came_while_no_learner_ran(
    deployment, connect, start_learner, store
):
    connect().apply(streams.mixed(300))
    catch_up(deployment)
    before = stored_best(store)
    promote(store, -1)
    start_learner()
    eventually(lambda: stored_best(store)[0] not in before)


def test_serving_goes_on_when_the_trainer_is_killed(client, store, spawn):
    client.apply(streams.mixed(300))
    promote(store, 1)
    trainer = spawn("train")
    eventually(lambda: "training as" in trainer.log())
    trainer.crash()
    blender, best = client.status().blender, client.recommend("u1")[0].item
    client.learn_one("u1", best, 5)
    assert best not in [entry.item for entry in client.recommend("u1")]
    assert client.status().blender == blender >= 1


def test_all_lists_follow_a_promotion_and_a_rollback(deployment, client, store):
    assert client.wait(client.apply(streams.mixed(300)))
    before, stored = client.recommend("u1", 20), stored_best(store)
    promote(store, -1)
    assert client.recommend("u1", 1)[0].item not in [entry.item for entry in before]
    eventually(lambda: stored_best(store)[0] not in stored)
    assert Trainer(deployment).roll_back() == 0
    assert client.recommend("u1", 20) == before
    eventually(lambda: stored_best(store)[0] in stored)
    with pytest.raises(ValueError, match="no blender to roll back"):
        Trainer(deployment).roll_back()


def test_a_corrupt_blender_is_passed_over(deployment, store, connect, caplog):
    connect().apply(streams.mixed(50))
    catch_up(deployment)
    promote(store, 1)
    promote(store, -1)
    key = streams.checkpoint(store, 0).keys.training
    store.call("HSET", key, "blenders/1", store.call("HGET", key, "blenders/1")[:-40])
    assert exported(deployment).ranker.versions.current.version == 1
    assert "passing over" in caplog.text


def test_two_trainers_cannot_overwrite_each_other(learner, store):
    slow = Replica(store, meta.require(store))
    promote(store, 1)
    with pytest.raises(ConnectionError, match="another trainer"):
        promote(store, -1, slow)


@pytest.mark.parametrize(("later_hits", "fallen"), [(10, True), (58, False), (120, False)])
def test_only_a_fall_in_live_recall_is_drift(monkeypatch, later_hits, fallen):
    drift, start = Drift(), time.time()
    hits = [60] * 10 + [later_hits] * 10
    windows = [Window(start + 5 * at, 5, asked=200, hits=count) for at, count in enumerate(hits)]
    monkeypatch.setattr(time, "time", lambda: start + 1000)
    assert drift.has_fallen(windows) == fallen
    assert not drift.has_fallen(windows)


def test_growth_drift_and_the_clock_each_bring_on_a_training():
    last, later = Growth(5000, 6000, 1000, []), time.monotonic() + 600
    now = last._replace(events=5001)
    assert reason_to_train(last, last, drifted=True, due_at=0) is None
    assert reason_to_train(now, last, drifted=False, due_at=later) is None
    assert "fallen" in reason_to_train(now, last, drifted=True, due_at=later)
    assert "schedule" in reason_to_train(now, last, drifted=False, due_at=0)
    assert "grown" in reason_to_train(now._replace(events=6000), last, False, later)
    assert "doubled" in reason_to_train(now._replace(examples=2000), last, False, later)
