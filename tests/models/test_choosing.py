"""The setting `models`: built-in names, ways, and anyone's own class."""

import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from stream_rec import Recommender
from stream_rec.models import Model

DOCS = Path(__file__).parents[2] / "docs" / "methods.md"


@pytest.fixture
def own_module(tmp_path, monkeypatch, request):
    """The docs' example, as a module that has not been imported."""
    blocks = re.findall(r"```python\n(.*?)```", DOCS.read_text(), re.DOTALL)
    name = f"own_{abs(hash(request.node.name))}"
    (tmp_path / f"{name}.py").write_text(next(code for code in blocks if "(Model)" in code))
    monkeypatch.syspath_prepend(tmp_path)
    return name


def renamed(path, model):
    """A copy of a model file whose header names another model."""
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(f"{path}.2", "w") as new:
        for member in old.namelist():
            data = old.read(member)
            if member.endswith(".json"):
                header = json.loads(data)
                header["settings"]["models"] = [model]
                data = json.dumps(header)
            new.writestr(member, data)
    return f"{path}.2"


def test_own_model_plugs_in_by_text_or_as_a_class_and_is_saved(planted, own_module, tmp_path):
    rec = Recommender(models=f"svdpp, {own_module}:Favourites", blend=False)
    assert rec.settings == Recommender(
        models=["svdpp", sys.modules[own_module].Favourites], blend=False
    ).settings  # fmt: skip
    for user in range(3):
        rec.learn_one(user, "loved", 5)
        rec.learn_one(user, "loathed", 1)
    rec.learn_one("ann", "other", 3)
    rec.save(tmp_path / "model")
    assert Recommender.load(tmp_path / "model").single_lists("ann", 1)["favourites"] == ["loved"]


@pytest.mark.parametrize("joint", [":", "."])
def test_loading_never_imports_what_a_file_names(own_module, tmp_path, joint):
    Recommender(models=()).save(tmp_path / "model")
    with pytest.raises(ValueError, match=f"{own_module}:Favourites" if joint == "." else "models"):
        Recommender.load(renamed(tmp_path / "model", f"{own_module}{joint}Favourites"))
    assert own_module not in sys.modules


def test_the_environment_supplies_the_class_for_a_stored_model(own_module, tmp_path, monkeypatch):
    Recommender(models=f"{own_module}:Favourites").save(tmp_path / "model")
    monkeypatch.setenv("STREAM_REC_MODELS", f"{own_module}:Favourites")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    code = f"import stream_rec; stream_rec.Recommender.load({str(tmp_path / 'model')!r})"
    subprocess.run([sys.executable, "-c", code], check=True)


class Unfinished(Model):
    name, features = "unfinished", ("score",)


class Impostor(Unfinished):
    name = "popularity"
    learn = describe = print


@pytest.mark.parametrize(
    ("models", "complaint"),
    [
        ("svd++", "must be among item_neighbours"),
        ("als/sideways", "direct, users, items, topics"),
        ("embedding/items", "a model with factors"),
        ("no_such_module:Model", "cannot be imported"),
        ("json:JSONDecoder", "not a subclass"),
        ([3], "models is not valid"),
        (Unfinished, "must define"),
        ([Impostor], "own name; got 'popularity'"),
    ],
)
def test_a_bad_choice_is_explained(models, complaint):
    with pytest.raises(ValueError, match=complaint):
        Recommender(models=models)


def test_a_way_brings_its_model_and_nothing_is_built_twice():
    rec = Recommender(models="als/items,popularity,als,als/users,als/items")
    assert [model.name for model in rec.engine.models[2:]] == ["als", "als/items", "als/users"]


def test_the_default_recommender_imports_no_other_model():
    code = "import sys, stream_rec; stream_rec.Recommender(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert b"stream_rec.models.factors" in loaded
    assert not re.findall(rb"stream_rec\.models\.(?:als|svd|dual|machine|network|ways)\b", loaded)
