"""The model file is whole or refused, never half."""

import json
import random
import zipfile

import pytest
from streams import NOW, columns, ids, mixed, tables

from stream_rec import Recommender
from stream_rec.events import Event
from stream_rec.storage import model_file


@pytest.fixture(scope="module")
def rec():
    rec = Recommender(scale=(0, 10), seed=3)
    rec.learn_many(columns(mixed(300)))
    rec.set_item(1, title="Heat", categories=["Crime"])
    return rec


@pytest.fixture
def path(rec, tmp_path):
    rec.save(tmp_path / "model")
    return tmp_path / "model"


def test_settings_and_catalogue_come_from_the_file(rec, path, monkeypatch):
    monkeypatch.setenv("STREAM_REC_SEED", "9")
    loaded = Recommender.load(path)
    assert loaded.settings == rec.settings
    assert ids(loaded.recommend("stranger", category="Crime")) == [1]


def test_interrupted_save_leaves_the_old_file_and_no_other(rec, path, monkeypatch):
    def interrupted():
        raise KeyboardInterrupt
        yield

    before = path.read_bytes()
    monkeypatch.setattr(rec.core.examples, "dump", interrupted)
    with pytest.raises(KeyboardInterrupt):
        rec.save(path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == before


def test_saving_into_a_missing_folder_names_the_path(rec, tmp_path):
    with pytest.raises(OSError, match="nowhere"):
        rec.save(tmp_path / "nowhere" / "model")


def test_damaged_file_is_refused_or_opens_unchanged(rec, path):
    whole, rng = path.read_bytes(), random.Random(0)
    damaged = [b"", b"user,item\n", *(whole[: rng.randrange(len(whole))] for _ in range(10))]
    for at in rng.sample(range(3000), 30) + rng.sample(range(len(whole) - 3000, len(whole)), 60):
        damaged.append(whole[:at] + bytes([whole[at] ^ 1 << rng.randrange(8)]) + whole[at + 1 :])
    refused = 0
    for content in damaged:
        path.write_bytes(content)
        try:
            assert tables(Recommender.load(path)) == tables(rec)
        except ValueError as error:
            assert f"{path} cannot be read as a stream-rec model" in str(error)
            refused += 1
    assert refused > 30


def test_file_from_a_newer_release_is_refused_by_name(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(model_file.HEADER, json.dumps({"format": model_file.FORMAT + 1}))
    with pytest.raises(ValueError, match=f"has format {model_file.FORMAT + 1}.*upgrade"):
        Recommender.load(path)


def test_erased_user_is_nowhere_in_the_file(tmp_path):
    rec = Recommender()
    events = columns([(f"person-{user}-", *rest) for user, *rest in mixed(300)])
    rec.learn_many(events)
    row = rec.engine.state.users.find("person-3-")
    rec.forget("person-3-")
    rec.learn_many(events)  # sent again, in each way that could give the user a row
    rec.unrate("person-3-", 1, NOW)
    rec.apply([Event("person-3-", timestamp=NOW, type="shown", placement="home")])
    rec.save(tmp_path / "model")
    content = (tmp_path / "model").read_bytes()
    assert b"person-4-" in content
    assert b"person-3-" not in content
    assert row not in dict(rec.core.examples.dump())["examples/open"]["user"]


def test_any_number_of_erasures_is_remembered(tmp_path):
    rec, users = Recommender(), list(range(10_500))
    for user in users:
        rec.forget(user, NOW)
    rec.save(tmp_path / "model")
    rec = Recommender.load(tmp_path / "model")
    rec.learn_many(columns([(user, "heat", 5, NOW) for user in [*users, "kept"]]))
    assert rec.users() == ["kept"]


def test_what_came_after_an_erasure_still_counts_in_the_results():
    def shown(placement, time):
        return Event("ann", timestamp=time, type="shown", placement=placement)

    rec = Recommender()
    rec.apply([shown("before", NOW), shown("after", NOW + 2)])
    rec.forget("ann", NOW + 1)
    for placement in ("before", "after"):
        rec.apply([shown("after", NOW + 2)])
        rec.learn_one("ann", placement, None, NOW + 3, placement=placement)
    found = {each.placement: each.variants[0] for each in rec.results().placements}
    assert {name: (own.shown, own.clicks.total) for name, own in found.items()} == {
        "before": (1, 0),
        "after": (1, 1),
    }
