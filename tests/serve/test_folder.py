"""`serve --data`: nothing acknowledged is lost, and nobody erased is kept."""

import resource
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import count

import pytest
from http_verbs import HttpVerbs, serving_folder
from services import PATIENCE, eventually

from stream_rec import Recommender
from stream_rec.events import Event
from stream_rec.replay.generate import Shape, generate
from stream_rec.runtime import folder_store, meter, schedule
from stream_rec.serve.command import serve
from stream_rec.settings import FIELDS
from stream_rec.storage import folder as folders
from stream_rec.storage import model_file


@contextmanager
def served(path, **settings):
    with serving_folder(path, **settings) as url, closing(HttpVerbs(url)) as api:
        yield api


def run_serve(**flags):
    serve(**dict.fromkeys(FIELDS) | {"assignments": None, "port": 0} | flags)


def names(folder, text):
    with suppress(FileNotFoundError):
        return any(text.encode() in path.read_bytes() for path in folder.iterdir())
    return True  # a file went while we looked, so look again


def status(api):
    return api.http.get("/status").json()["status"]


def test_acknowledged_events_survive_kill_9_and_count_once(start_server, tmp_path):
    server, acknowledged = start_server("--data", tmp_path), set()
    with pytest.raises(OSError, match="in use"):  # until the kill, which leaves no stale lock
        folders.Folder(tmp_path, None)

    def post(user):
        with closing(HttpVerbs(server.api.http.base_url)) as api, suppress(ConnectionError):
            for item in count():
                api.learn_one(user, item, 4)
                acknowledged.add((user, item))

    with ThreadPoolExecutor() as threads:
        try:
            posting = threads.map(post, "abc")
            server.api.learn_one("erased", 1, 5)
            server.api.forget("erased")  # brings on a snapshot amid the posts
            eventually(lambda: not names(tmp_path, "erased"))
            enough = len(acknowledged) + 50
            eventually(lambda: len(acknowledged) > enough)
        finally:
            server.kill()
        list(posting)
    server.wait()
    with served(tmp_path) as api:
        stored = {(user, rated.item) for user in "abc" for rated in api.history(user)}
        assert acknowledged <= stored
        assert status(api)["events"] == len(stored) + 2
        assert api.history("erased") == []


def test_a_second_server_on_the_folder_is_refused(tmp_path):
    with served(tmp_path) as api:
        with pytest.raises(OSError, match="in use by another stream-rec server"):
            run_serve(data=tmp_path)
        api.learn_one("ann", "heat")


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file size")
def test_a_full_disk_gives_503_until_there_is_room(start_server, tmp_path):
    server = start_server("--data", tmp_path)
    api, unlimited = server.api, resource.RLIM_INFINITY
    api.learn_one("ann", "before", 5)
    assert api.recommend("bo")  # and any kernel that this needs is in the cache
    [journal] = tmp_path.glob("journal-*")
    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (journal.stat().st_size + 5, unlimited))
    assert api.http.get("/healthz").status_code == 503  # before any post has found out
    refused = api.http.post("/events", json={"user": "ann", "item": "during"})
    assert (refused.status_code, api.http.get("/healthz").status_code) == (503, 503)
    assert "journal" in refused.json()["error"]
    assert api.recommend("bo")
    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    assert api.http.get("/healthz").status_code == 200
    api.learn_one("ann", "after", 5)
    server.kill()
    server.wait()
    with served(tmp_path) as api:
        assert [rated.item for rated in api.history("ann")] == ["before", "after"]


def test_an_erasure_that_a_crash_interrupted_is_finished_by_the_next_server(tmp_path):
    with served(tmp_path) as api:
        api.learn_one("ann-to-erase", "heat", 5)
    with closing(folders.Folder(tmp_path, None)) as folder:
        folder.journal.append([Event("ann-to-erase", type="forget")])
    (tmp_path / f".{folders.SNAPSHOT}.draft").write_text("ann-to-erase")
    with served(tmp_path) as api:
        assert api.history("ann-to-erase") == []
        eventually(lambda: not names(tmp_path, "ann-to-erase"))


def test_requests_are_answered_while_a_snapshot_is_written(tmp_path, monkeypatch):
    saving, may_finish, save = threading.Event(), threading.Event(), model_file.save

    def slow_save(model, path):
        if path.parent == tmp_path:
            saving.set()
            may_finish.wait(PATIENCE)
        save(model, path)

    with served(tmp_path) as api:
        monkeypatch.setattr(model_file, "save", slow_save)
        monkeypatch.setattr(folder_store, "SNAPSHOT_EVENTS", 1)
        api.learn_one("ann", "heat", 5)
        assert saving.wait(PATIENCE)
        api.learn_one("bo", "heat", 5)
        meanwhile = api.http.get("/users/bo/top", params={"after": api.token, "timeout": 0}).json()
        may_finish.set()
        assert ([entry["item"] for entry in meanwhile["items"]], meanwhile["fresh"]) == (
            ["heat"],
            False,
        )
        assert api.recommend("bo") == []


def test_it_retrains_in_another_process_and_measures_recall(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)  # so that this process cannot train
    monkeypatch.setattr(meter, "CHECKS_A_SECOND", 10**6)
    monkeypatch.setattr(meter, "CHECKS_AT_ONCE", 10**6)
    stream = generate(Shape(events=1_900, users=100, items=200))
    with served(tmp_path) as api:
        with monkeypatch.context() as patch:  # so that it always trains on the same examples
            patch.setattr(schedule, "FIRST_RETRAIN", 10**9)
            for at in range(0, 1_900, 10):  # a list is checked as it stood before the whole post
                api.learn_many({name: column[at : at + 10] for name, column in stream.items()})
            eventually(lambda: status(api)["lag"] == 0)
        count = len(stream["user"])
        eventually(lambda: sum(window["events"] for window in status(api)["windows"]) == count)
        found = eventually(lambda: (now := status(api))["blender"] and now)
        assert found["blenders"][-1]["live"]
        assert found["recall"] > found["trending_recall"]
    with served(tmp_path) as api:
        assert status(api)["blenders"][0]["trained_at"] == found["blenders"][0]["trained_at"]


def test_it_starts_from_a_saved_model_and_a_movielens_catalogue(start_server, tmp_path):
    model, saved, films = Recommender(scale=(0, 10)), tmp_path / "saved", tmp_path / "movies.dat"
    model.learn_many({"user": [1, 1], "item": [7, 8], "rating": [9, 10]})
    model.save(saved)
    films.write_text("7::Café (1999)::Comedy|Drama\n8::Dust (2001)::Western\n", "utf-8")
    server = start_server("--data", tmp_path / "data", "--model", saved, "--items", films)
    [entry] = server.api.http.get("/top", params={"category": "Drama"}).json()["items"]
    assert (entry["item"], entry["title"]) == ("7", "Café (1999)")
    server.api.learn_one(2, 7, 10)
    server.terminate()
    assert server.wait() == 0
    stopped = Recommender.load(tmp_path / "data" / folders.SNAPSHOT)
    assert [len(stopped.history(user)) for user in (1, 2)] == [2, 1]


def test_settings_that_differ_from_the_folders_are_refused(tmp_path):
    folders.Folder(tmp_path, Recommender).close()
    with pytest.raises(ValueError, match=r"made with scale=\(0.0, 5.0\), not \(0.0, 10.0\)"):
        run_serve(data=tmp_path, scale="0,10")


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ({"data": "d", "workers": 2}, "one process"),
        ({"model": "m"}, "needs --data"),
        ({"scale": "0,10"}, "settings are the learner's"),
    ],
)
def test_flags_that_would_be_ignored_are_refused(flags, reason):
    with pytest.raises(ValueError, match=reason):
        run_serve(**flags)


def test_a_folder_from_a_newer_release_is_refused_by_name(tmp_path):
    with closing(folders.Folder(tmp_path, Recommender)) as folder:
        folder.notes.format += 1
        folder.save()
    with pytest.raises(ValueError, match=r"has format 3, .* upgrade stream-rec"):
        folders.Folder(tmp_path, None)
