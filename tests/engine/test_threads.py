"""Threads share a recommender, and processes get copies of it."""

import copy
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from services import PATIENCE
from streams import NOW, columns, crowd, ids, mixed, tables

from stream_rec import Recommender
from stream_rec.runtime import training
from stream_rec.runtime.locks import ReadWriteLock


def test_readers_hold_the_lock_together_and_a_writer_holds_it_alone():
    lock, together, inside = ReadWriteLock(), threading.Barrier(3, timeout=PATIENCE), []

    def read():
        with lock.reading():
            inside.append("reader")
            together.wait()
            inside.pop()

    def write():
        with lock.writing():
            return list(inside)

    with ThreadPoolExecutor(3) as threads:
        readers = [threads.submit(read) for _ in range(2)]
        while len(inside) < 2:
            assert not any(reader.done() for reader in readers)
        writer = threads.submit(write)
        with pytest.raises(TimeoutError):
            writer.result(0.05)
        together.wait()
        assert writer.result(PATIENCE) == []


def test_threads_get_the_answers_that_one_thread_gets():
    rec = Recommender()
    rec.learn_many(crowd())

    def ask(user):
        return rec.recommend(user), rec.similar("i1"), rec.rank(user, ["i5", "i1", "i9"])

    users = rec.users() * 5
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(ask, users)) == list(map(ask, users))


def test_each_thread_reads_its_own_writes_while_others_learn_and_erase():
    rec = Recommender()
    rec.learn_many(crowd())

    def act(thread):
        for user in (f"{thread}-{number}" for number in range(30)):
            rated = ["i1", *(f"{user}-{number}" for number in range(10))]  # tables must grow
            for second, item in enumerate(rated):
                rec.learn_one(user, item, 5, NOW + second)
            listed = ids(rec.recommend(user))
            assert len(set(listed) - set(rated)) == 10
            assert [entry.item for entry in rec.history(user)] == rated
        rec.forget(user)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(act, range(4)))
    assert len(rec.users()) == 30 + 4 * 29


def test_it_learns_and_answers_while_a_blender_is_fitted(monkeypatch):
    rec, fitting = Recommender(), threading.Barrier(2, timeout=PATIENCE)
    rec.learn_many(crowd())

    def slow_fit():
        fitting.wait()
        fitting.wait()

    monkeypatch.setattr(training, "job", lambda core: slow_fit)
    with ThreadPoolExecutor(1) as threads:
        retrain = threads.submit(rec.retrain)
        fitting.wait()
        rec.learn_one("newcomer", "i1", 5)
        assert len(rec.recommend("newcomer")) == 10
        fitting.wait()
        retrain.result()


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda rec: pickle.loads(pickle.dumps(rec))])
def test_a_copy_holds_everything_and_goes_its_own_way(copied):
    rec = Recommender(scale=(0, 10))
    rec.learn_many(columns(mixed(300)))
    rec.learn_one("waiting", 1, 9)
    twin = copied(rec)
    assert (twin.settings, tables(twin)) == (rec.settings, tables(rec))
    assert twin.recommend("waiting") == rec.recommend("waiting")
    twin.forget("waiting")
    assert (len(twin.history("waiting")), len(rec.history("waiting"))) == (0, 1)
