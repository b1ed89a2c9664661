"""Stored state keeps its record through every released format, and any change of models."""

import gzip
import json
import lzma

import numpy as np
import pytest
from make_fixtures import MODELS, contents, hits
from streams import NOW, columns, mixed, tables

from stream_rec import Recommender
from stream_rec.commands.rebuild import rebuild
from stream_rec.events import Event
from stream_rec.models import Model
from stream_rec.runtime import rebuild as rebuilding
from stream_rec.settings import FIELDS, Settings
from stream_rec.state import turnover
from stream_rec.state.tables import Fixed


def run_rebuild(**flags):
    rebuild(**dict.fromkeys(FIELDS) | {"assignments": None} | flags)


def noted(format):
    return json.loads(lzma.decompress((MODELS / f"films-{format}.json.xz").read_bytes()))


def record(rec):
    return [(user, rec.history(user)) for user in rec.users()], rec.items(range(40))


@pytest.mark.parametrize("format", range(1, rebuilding.FORMAT + 1))
def test_stored_model_opens_with_its_record_whole_and_lists_as_good(format, tmp_path):
    stored = lzma.decompress((MODELS / f"films-{format}.rec.xz").read_bytes())
    expected = noted(format)
    (path := tmp_path / "model").write_bytes(stored)
    rec = Recommender.load(path)
    assert contents(rec) == expected["contents"]
    assert format > 1 or rec.settings.models == Settings().models
    assert hits(rec, expected["later"]) >= 0.95 * noted(1)["hits"]
    assert rec.ranker.versions.current.version
    assert path.read_bytes() == stored

    rec.learn_one("ann", 4, 9, expected["end"] - 7)  # her unrate came after this
    rec.unrate("ann", 3)  # and her view stays
    assert sorted(entry[:2] for entry in rec.history("ann")) == [(3, None), (5, None)]


def test_released_default_models_become_those_of_a_new_model_with_its_settings(tmp_path):
    (path := tmp_path / "model").write_bytes(gzip.decompress((MODELS / "1.rec.gz").read_bytes()))
    run_rebuild(model=path, blend="false")
    assert Recommender.load(path).settings.models == Settings.of(blend=False).models


def test_the_earliest_stored_model_keeps_its_views_and_repeats(tmp_path):
    (tmp_path / "model").write_bytes(gzip.decompress((MODELS / "1.rec.gz").read_bytes()))
    rec = Recommender.load(tmp_path / "model")
    for user, history in json.loads((MODELS / "1.json").read_text())["histories"].items():
        assert sorted(list(entry[:3]) for entry in rec.history(user)) == sorted(history)


class Counter(Model):
    name, features = "counter", ("steps",)
    layout = np.dtype([("steps", "i4")])

    def __init__(self, context):
        super().__init__(context)
        self.items = self.table("items", Fixed("item", self.layout))

    def learn(self, steps, notes):
        np.add.at(self.items.rows["steps"], steps["item"][steps["item_side"]], 1)

    def describe(self, view, candidates, out):
        out[:] = self.items.rows["steps"][candidates.items]


@pytest.fixture(scope="module")
def learned():
    rec = Recommender(models=["item_neighbours", "biassvd", Counter])
    rec.learn_many(columns(mixed(1500, users=80)))
    rec.set_item(1, title="Heat", categories=["Crime"])
    rec.unrate(1, 2, NOW + 10**7)
    rec.forget(3, NOW + 10**7)
    rec.core.extras = {"offsets": {"0": 7}}
    return rec


@pytest.fixture
def path(learned, tmp_path):
    learned.save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize(
    "change",
    [("layout", np.dtype([("more", "f8"), ("steps", "i8")])), ("features", ("other", "steps"))],
    ids=["layout", "features"],
)
def test_state_opens_after_a_model_has_changed(learned, path, change, monkeypatch):
    monkeypatch.setattr(Counter, *change)
    rec = Recommender.load(path)
    assert record(rec) == record(learned)
    assert rec.engine.models[-1].items.rows["steps"].sum() == rec.engine.history.steps > 1000
    assert len(rec.ranker.versions.current.importance) == len(rec.ranker.builder.names)
    assert rec.retrains
    assert rec.recommend(1)


def test_rebuild_changes_what_is_named_and_keeps_the_record(learned, path, capsys):
    run_rebuild(model=path, models="biassvd", factors="4")
    rec = Recommender.load(path)
    assert (rec.settings.models, rec.settings.factors) == (("biassvd",), 4)
    assert (record(rec), rec.core.extras) == (record(learned), learned.core.extras)
    assert "Rebuilding" in capsys.readouterr().err
    rec.learn_one(3, 1, 5, NOW)
    assert 3 not in rec.users()


def test_rebuild_learns_what_the_stream_taught():
    """Bit for bit, so it also fails if a table is neither kept nor learned again."""
    rec = Recommender(blend=False)
    rec.set_item(1, title="Heat", categories=["Crime"], attributes={"price": 3})
    rec.forget("erased", NOW)
    rec.apply([Event("ann", timestamp=NOW, type="shown", placement="home")])
    rec.learn_many(columns([(u, i, None, NOW + at) for at, (u, i, *_) in enumerate(mixed(600))]))
    rebuilt = Recommender.of(rebuilding.rebuild(rec.core, rec.settings, lambda *_: None))
    assert tables(rebuilt) == tables(rec)


def test_rebuild_sweeps_histories_that_were_stored_before_a_row_was_used_again(monkeypatch):
    monkeypatch.setattr(turnover, "LEAST_SWEPT", 2)
    rec = Recommender(blend=False)
    rec.apply([Event("ann", item, 5.0, NOW) for item in ("gone", "also gone", "kept")])
    rec.flush()
    state = rec.engine.state
    stored = {name: state.dump(name) for name, t in state.tables.items() if t.owner == "user"}
    rec.remove_item("gone")
    rec.remove_item("also gone")
    rec.set_item("new", title="In the row that was freed")
    rec.flush()
    assert state.items.find("new") == 0
    for name, rows in stored.items():  # as another partition's checkpoint has them
        state.restore(name, np.array([0]), rows)
    rebuilt = Recommender.of(rebuilding.rebuild(rec.core, rec.settings, lambda *_: None))
    assert [entry.item for entry in rebuilt.history("ann")] == ["kept"]


def test_rebuild_that_is_refused_or_interrupted_leaves_the_file(path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = path.read_bytes()
    with pytest.raises(ValueError, match=r"^scale must stay 0,5"):
        run_rebuild(model=path, scale="0,10")
    monkeypatch.setattr(Counter, "learn", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_rebuild(model=path, factors="4")
    assert [each.read_bytes() for each in path.parent.iterdir()] == [before]
