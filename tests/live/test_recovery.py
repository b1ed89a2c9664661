"""Each event counts once, wherever a learner stops."""

import pytest
from kafka import TopicPartition
from live import streams
from services import catch_up, eventually

from stream_rec.consumers import committer, copier, publisher, topic
from stream_rec.consumers.learner import Learner
from stream_rec.storage.redis import checkpoints
from stream_rec.storage.redis.checkpoints import Fenced, Position
from stream_rec.storage.redis.connection import Store


class Crash(BaseException):
    """Ends a learner on the spot: nothing catches it, and nothing more is written."""


def crash_at(monkeypatch, step, count, after):
    """Make the `count`th run of a checkpoint's step the last thing that happens, or fails to."""
    call, seen = Store.call, []

    def crashing(store, *command):
        seen.extend([step] * (command[0] == "EVAL" and command[9:10] == (step,)))
        if len(seen) < count:
            return call(store, *command)
        if after and len(seen) == count and command[9:10] == (step,):
            call(store, *command)
        raise Crash

    monkeypatch.setattr(Store, "call", crashing)


def test_restarts_leave_the_models_of_one_process(deployment, connect):
    client, events = connect(), streams.mixed(3000)
    for part in (events[:100], events[100:2500], events[2500:]):
        client.apply(part)
        catch_up(deployment)
    streams.assert_identical(deployment, events)
    streams.assert_readers_agree(deployment, events)
    status = client.status()
    assert (status.events, status.refused, status.lag, status.learners) == (3000, 0, 0, 0)


@pytest.mark.parametrize(
    ("step", "count", "after"),
    [
        ("stage", 1, False),
        ("stage", 2, True),
        ("commit", 1, False),
        ("commit", 1, True),
        ("fold", 3, True),
    ],
)
def test_a_crash_at_any_step_of_a_checkpoint_changes_nothing(
    deployment, connect, monkeypatch, step, count, after
):
    client, events = connect(), streams.mixed(1500)
    client.apply(events[:500])
    catch_up(deployment)
    client.apply(events[500:])
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(checkpoints, "PIECE_ROWS", 20)
        patch.setattr(committer, "BUSY_SECONDS", 0)
        crash_at(patch, step, count, after)
        catch_up(deployment)
    streams.assert_identical(deployment, events[: client.status().events])
    catch_up(deployment)
    streams.assert_identical(deployment, events)
    streams.assert_readers_agree(deployment, events)


def test_rows_that_change_while_they_are_copied_are_stored_as_they_end(
    deployment, connect, start_learner, monkeypatch
):
    client, events, passes = connect(), streams.mixed(1900), []
    finish = copier.Copier.finish

    def counting(self, checkpoints):
        passes.append(len(self._passes))
        return finish(self, checkpoints)

    def is_held(self):  # so that there is one checkpoint, which begins after the first events
        return passes or not self._shard.positions[0].offset

    monkeypatch.setattr(copier.Copier, "finish", counting)
    monkeypatch.setattr(copier, "SLICE", 20)
    for name in ("BUSY_SECONDS", "LONGEST_SECONDS", "COPYING_SECONDS"):  # a slice after each read
        monkeypatch.setattr(committer, name, 0)
    monkeypatch.setattr(committer.Committer, "_is_held", is_held)
    monkeypatch.setattr(topic, "BATCH", 5)
    client.apply(events)
    learner = start_learner()
    eventually(lambda: passes)
    monkeypatch.setattr(committer.Committer, "start", lambda _: None)  # a last one would mend it
    learner.stop()
    assert passes == [copier.EARLY_PASSES] and client.status().events > 100
    streams.assert_identical(deployment, events[: client.status().events])


def test_lists_that_were_pending_at_a_checkpoint_are_written_after_a_restart(
    deployment, connect, start_learner, monkeypatch
):
    client, events = connect(), streams.mixed(300)
    token = client.apply(events)
    with monkeypatch.context() as patch:
        patch.setattr(publisher, "ROUND", 0)
        learner = start_learner()
        eventually(lambda: client.status().events == 300)
        learner.stop()
    assert not client.wait(token, timeout=0)
    start_learner()
    assert client.wait(token)
    streams.assert_readers_agree(deployment, events)
    assert client.similar(0)


def test_a_learner_that_reads_events_again_shows_readers_nothing_old(
    connect, start_learner, monkeypatch, store
):
    client, written = connect(), []
    with monkeypatch.context() as patch:
        patch.setattr(committer.Committer, "start", lambda _: None)
        learner = start_learner()
        for item in "abcde":
            client.learn_one("erased", item, 5)
        client.forget("erased")
        client.recommend("erased")
        learner.stop()
    batch = Store.batch
    monkeypatch.setattr(Store, "batch", lambda s, c: batch(s, written.extend(c := list(c)) or c))
    monkeypatch.setattr(topic, "BATCH", 1)
    start_learner()
    eventually(lambda: client.status().events == 6)
    assert {command[0] for command in written if store.keys.seen("erased") in command} == {"DEL"}


def test_an_erased_user_is_nowhere_in_redis(deployment, connect):
    client = connect()
    client.apply(streams.mixed(500))
    for item in range(20):
        client.learn_one("Zoltan", item, 5)
    catch_up(deployment)
    assert "Zoltan" in streams.everything_stored(deployment)
    client.forget("Zoltan")
    for _ in range(2):
        catch_up(deployment)
        assert "Zoltan" not in streams.everything_stored(deployment)


def test_offsets_are_mirrored_to_the_consumer_group(deployment, connect, admin):
    connect().apply(streams.mixed(50))
    catch_up(deployment)
    offsets = admin.list_group_offsets(deployment.group)[deployment.group]
    assert offsets[TopicPartition(deployment.topic, 0)].offset == 50


@pytest.fixture
def owners(deployment, store):
    """Makes checkpoints of one partition of an empty state."""
    Learner(deployment, {}).prepare()
    return lambda: streams.checkpoint(store, 0)


def test_a_replaced_owner_can_write_nothing(owners):
    old, new = owners(), owners()
    old.claim("old")
    old.save([(b"row", b"1")], Position("", 1))
    new.claim("new")
    for write in (
        lambda: old.save([(b"row", b"2")], Position("", 2)),
        lambda: old.publish([("live", b"live:ann", b"2")], {}),
    ):
        with pytest.raises(Fenced):
            write()
    head, pages = new.read()
    assert ([page for page in pages if page], head.position.offset) == ([{b"row": b"1"}], 1)


def test_a_reader_never_gets_rows_of_two_checkpoints(owners):
    owner = owners()
    owner.claim("owner")
    owner.save([(b"user:%d" % row, b"1" * 100) for row in range(3000)], Position("", 1))
    _, pages = owners().read()
    next(pages)
    assert owner.is_held()
    owner.save([(b"user:0", b"2")], Position("", 2))
    with pytest.raises(Fenced, match="changed while it was being read"):
        list(pages)
