"""The trainer, and its blenders on their way to the learner."""

import time

import pytest
from live import streams
from services import InThread, catch_up, eventually

from stream_rec.consumers import blenders, trainer
from stream_rec.consumers.trainer import Drift, Trainer
from stream_rec.consumers.transfer import exported
from stream_rec.replay.generate import Shape, generate
from stream_rec.runtime.core import Core
from stream_rec.runtime.status import Window
from stream_rec.settings import Settings
from stream_rec.storage.redis import training


@pytest.fixture(scope="module")
def model():
    return Core(Settings.of())


def promote(store, model, sign):
    """Store a blender that ranks as the fixed formula does, or the other way round."""
    fixed, log = model.ranker.versions.fixed, training.blender_log(store)
    ranking = fixed.ranking._replace(weights=sign * fixed.ranking.weights)
    blenders.promote(store, log, fixed._replace(ranking=ranking, version=log.next_version), None)


def test_the_trainer_promotes_a_better_blender_from_all_learners_and_no_worse_one(
    deployment, connect, start_learner, store, model, monkeypatch, caplog
):
    caplog.set_level("INFO")
    client = connect()
    start_learner(partitions=2), start_learner()
    eventually(lambda: client.status().learners == 2)
    promote(store, model, -1)
    frame, sent = generate(Shape(events=20_000, users=400, items=300)), 0
    while training.count_examples(store)[0] <= 1000:  # a learner in a hurry logs fewer
        client.learn_many({name: column[sent : sent + 500] for name, column in frame.items()})
        sent += 500
        assert sent < 15_000
        eventually(lambda: client.status().lag == 0)

    running = InThread(Trainer(deployment), 600)
    eventually(lambda: caplog.text.count("serving blender 2") >= 2)
    running.stop()
    (_, live) = client.status().blenders
    assert live.live and live.score > live.previous_score and live.examples > 1000
    assert exported(deployment).ranker.versions.current.version == 2

    def backwards(examples, fixed, seed, earlier):
        return fixed._replace(weights=-fixed.weights)

    for fit in ("fit_ranking", "fit_rating"):
        monkeypatch.setattr(f"stream_rec.ranking.training.{fit}", backwards)
    assert not Trainer(deployment).train().promoted
    assert client.status().blender == 2


def test_lists_follow_a_blender_that_came_while_no_learner_ran(
    deployment, connect, start_learner, store, model
):
    client = connect()
    client.apply(streams.mixed(300))
    catch_up(deployment)
    before = [entry.item for entry in client.recommend("u1", 20)]
    promote(store, model, -1)
    start_learner()
    eventually(lambda: client.recommend("u1", 1)[0].item not in before)


def test_serving_goes_on_when_the_trainer_is_killed(client, store, model, spawn):
    client.apply(streams.mixed(300))
    promote(store, model, 1)
    trainer = spawn("train")
    eventually(lambda: "training every" in trainer.log())
    trainer.crash()
    blender, best = client.status().blender, client.recommend("u1")[0].item
    client.learn_one("u1", best, 5)
    assert best not in [entry.item for entry in client.recommend("u1")]
    assert client.status().blender == blender >= 1


def test_idle_users_lists_follow_a_promotion_and_a_rollback(client, store, model):
    client.apply(streams.mixed(300))

    def best():
        return client.recommend("u1", 1)[0].item

    before = client.recommend("u1", 20)
    promote(store, model, -1)
    eventually(lambda: best() not in [entry.item for entry in before])
    assert blenders.roll_back(store) == 0
    eventually(lambda: best() in [entry.item for entry in before])
    with pytest.raises(ValueError, match="no blender to roll back"):
        blenders.roll_back(store)


def test_a_corrupt_blender_is_passed_over(deployment, store, model, connect, caplog):
    promote(store, model, 1)
    promote(store, model, -1)
    store.call("HSET", store.keys.blenders, 2, training.blender(store, 2)[:-40])
    connect().apply(streams.mixed(50))
    catch_up(deployment)
    assert "passing over version 2" in caplog.text
    assert exported(deployment).ranker.versions.current.version == 1


def test_two_trainers_cannot_overwrite_each_other(store, model):
    seen = training.blender_log(store)
    promote(store, model, 1)
    with pytest.raises(ConnectionError, match="another trainer"):
        blenders.promote(store, seen, model.ranker.versions.fixed._replace(version=1), None)


@pytest.mark.parametrize(("later_hits", "fallen"), [(10, True), (58, False), (120, False)])
def test_only_a_fall_in_live_recall_is_drift(monkeypatch, later_hits, fallen):
    drift, start = Drift(), time.time()
    hits = [60] * 10 + [later_hits] * 10
    windows = [Window(start + 5 * at, 5, asked=200, hits=count) for at, count in enumerate(hits)]
    monkeypatch.setattr(time, "time", lambda: start + 1000)
    assert drift.has_fallen(windows) == fallen
    assert not drift.has_fallen(windows)


def test_drift_brings_training_forward():
    later = time.monotonic() + 600
    assert trainer.reason_to_train(1000, 1000, drifted=False, due_at=later) is None
    assert "fallen" in trainer.reason_to_train(1000, 1000, drifted=True, due_at=later)
    assert "schedule" in trainer.reason_to_train(1000, 1000, drifted=False, due_at=0)
