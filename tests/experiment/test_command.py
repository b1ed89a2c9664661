"""`stream-rec experiment` on a small file with planted tastes."""

import json
import re

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from stream_rec.replay.experiment import command, run, tables


def invoke(*arguments):
    app = typer.Typer()
    app.command()(command.experiment)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Four groups of users, who mostly meet their own items and rate them higher, out of ten."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("experiment")
    user, item = np.divmod(np.arange(100 * 80), 80)
    own = user % 4 == item % 4
    rating = np.where(own, 9, 4) + rng.integers(-1, 2, len(user))
    rows = np.c_[user, item, rating][rng.random(len(user)) < np.where(own, 0.7, 0.15)]
    np.savetxt(folder / "<b>.csv", rows, "%d", ",", header="user,item,rating", comments="")
    np.savetxt(folder / "views.csv", rows[:, :2], "%d", ",", header="user,item", comments="")
    lines = [f"{item},Film {item},Genre {item % 4}" for item in range(80)]
    (folder / "items.csv").write_text("\n".join(["item,title,categories", *lines]))
    return folder


@pytest.fixture(scope="module", autouse=True)
def short_study():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run, "SWEEP", (10, 400))
        patch.setattr(run, "STUDIED_SPLITS", 1)
        yield


@pytest.fixture(scope="module")
def results(folder):
    files = "--items", folder / "items.csv", "--report", folder / "report.html"
    return json.loads(
        invoke(folder / "<b>.csv", "--splits=2", "--factors=16", "--json", *files).stdout
    )


def test_every_method_finds_the_planted_tastes(results):
    for method in ("knn-gbdt", "lda", "svd", "cmf"):
        recall, precision, f1 = (results[name][method] for name in ("recall", "precision", "f1"))
        assert list(recall) == list(precision) == list(f1) == ["5", "10", "15", "20", "25"]
        assert sorted(recall.values()) == list(recall.values())
        assert recall["10"] > 0.7  # chance is 0.16
        assert precision["10"] < f1["10"] < recall["10"]
        assert 0 < results["spread"]["recall"][method]["5"] < 0.1
    assert results["variants"]["the streaming recommender"]["recall"] > 0.4


def test_rating_errors_are_on_the_files_own_scale(results):
    errors = results["rmse"]
    assert 0.8 < min(errors.values()) < 1.3  # the noise is 0.82, and the spread 2.6
    assert all(errors[name] < 2 for name in ("biassvd", "svdpp", "knn", "blend"))


def test_the_baselines_use_their_best_trial(results):
    for trials in results["tuning"].values():
        assert len(trials) > 4
        assert trials[0]["recall"] == max(trial["recall"] for trial in trials)


def test_the_report_holds_the_figures_and_escapes_the_files_name(results, folder):
    page = (folder / "report.html").read_text()
    assert f"{results['recall']['knn-gbdt']['10']:.3f}±" in page
    assert f"{results['rmse']['blend']:.4f}" in page
    assert page.count("<svg") == len(tables.MEASURES) + 2
    assert "&lt;b&gt;.csv" in page


def test_views_give_the_tables_of_lists_and_no_rating_error(folder):
    printed = invoke(folder / "views.csv", "--splits=1", "--limit=1200").stdout
    assert re.search(r"knn-gbdt( +[01]\.\d{3}){5}", printed)
    assert "RMSE" not in printed
    assert "nan" not in printed


@pytest.mark.parametrize(
    ("arguments", "limits", "complaint"),
    [
        (["--limit=100"], {}, "needs 500 ratings or more; got 100"),
        (["--scale=0,20", "--liked-from=19"], {}, "lower --liked-from"),
        (["--models=nonsense"], {}, "must be among"),
        (["--report=no/such/folder.html"], {}, "cannot write"),
        ([], {"MOST_RATINGS": 1000}, "at most 1,000 events: use --limit"),
        ([], {"MOST_ROWS": 90}, "100 users and 80 items are too many"),
    ],
)
def test_what_cannot_work_is_refused_at_once(folder, monkeypatch, arguments, limits, complaint):
    for name, value in limits.items():
        monkeypatch.setattr(command, name, value)
    monkeypatch.setattr(run.knn_gbdt, "fit", None)
    with pytest.raises((ValueError, OSError), match=complaint):
        invoke(folder / "<b>.csv", *arguments)
