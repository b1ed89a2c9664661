"""The replay with the real engine: from Python, as a command, as a report and as the demo."""

import json
import re
from dataclasses import replace
from html.parser import HTMLParser
from pkgutil import resolve_name

import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from stream_rec import Recommender
from stream_rec.replay import replay, write_report
from stream_rec.replay.baselines import RiverBiasedMF
from stream_rec.replay.generate import SHAPES, Shape, catalogue, generate
from stream_rec.replay.report.features import MEANINGS
from stream_rec.settings import Settings

PLANTED = Shape(events=3_000, users=300, items=160, days=20)


def run(command, *arguments):
    app = typer.Typer()
    app.command()(resolve_name(f"stream_rec.replay.{command}"))
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def planted():
    return replay(generate(PLANTED))


@pytest.fixture
def folder(tmp_path):
    pd.DataFrame(generate(PLANTED)).head(600).to_csv(tmp_path / "ratings.csv", index=False)
    pd.DataFrame(catalogue(PLANTED)).to_csv(tmp_path / "movies.csv", index=False)
    return tmp_path


def test_a_stream_with_no_signal_scores_as_chance():
    result = replay(generate(replace(SHAPES["noise"], events=4_000, users=1_000, items=100)))
    assert result.retrains, "the blender has to have had its chance to cheat"
    recalls = [s.recall_liked for s in result.scores.values() if s.recall_liked is not None]
    assert recalls == pytest.approx([10 / 95] * len(recalls), abs=0.025)  # 5 are seen, on average
    assert result.rmse > result.baselines["running mean"].rmse - 0.005


def test_planted_signal_is_found(planted):
    assert planted.recall_liked > 1.5 * planted.baselines["popularity"].recall_liked
    assert planted.rmse < planted.baselines["running mean"].rmse
    assert planted.short_lists == 0


def test_a_given_model_is_scored_by_its_own_settings():
    model = Recommender(blend=False, liked_from=5)
    stream = generate(PLANTED)
    assert replay(stream, model, limit=300).liked_from == 5
    with pytest.raises(ValueError, match="its own settings"):
        replay(stream, model, liked_from=3)


def test_rivers_lists_are_those_of_its_own_rank():
    stream, river = generate(Shape(events=2_000, users=50, items=200)), RiverBiasedMF(Settings.of())
    for row in zip(
        *(stream[c].tolist() for c in ("user", "item", "rating", "timestamp")), strict=True
    ):
        river.learn_one(*row)
    for user in set(stream["user"].tolist()):
        unseen = set(stream["item"].tolist()) - set(stream["item"][stream["user"] == user].tolist())
        assert river.recommend(user, 200) == river.for_lists.rank(user, unseen)


def test_river_learns_ratings_on_any_scale():
    stream = generate(PLANTED)
    stream["rating"] *= 20
    scores = replay(stream, river=True, every=5, blend=False).baselines
    assert scores["River BiasedMF"].rmse < scores["running mean"].rmse
    assert scores["River BiasedMF"].recall_liked > 0


def test_report_has_every_part_fetches_nothing_and_keeps_text_as_text(planted, tmp_path):
    hostile = '<script src="//x">'
    baselines = planted.baselines | {hostile: planted.baselines["popularity"]}
    changed = replace(planted, source=hostile, baselines=baselines, importance={hostile: 1})
    write_report(changed, tmp_path / "report.html")
    page, tags = (tmp_path / "report.html").read_text(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    assert {a.get("src") or a.get("href") for _, a in tags} == {None, "data:,"}
    assert [tag for tag, _ in tags if tag in ("svg", "script")] == ["svg"] * 3
    assert page.count("<td>for ranking") == sum(r.ranking for r in planted.retrains) > 0
    assert f"{planted.recall_liked:.3f}" in page and "Cold start" in page


def test_every_feature_of_the_default_models_has_a_few_words(planted):
    assert [name for name in planted.model.ranker.builder.names if name not in MEANINGS] == []


def test_command_prints_one_json_object_and_saves_a_model_with_titles(folder):
    flags = ["--json", "-n", 5, "--limit", 400, "--liked-from", 3, "--set", "blend=false"]
    done = run("command:replay", folder, *flags, "--save", folder / "model")
    printed = json.loads(done.stdout)
    assert (printed["events"], printed["n"], printed["liked_from"]) == (400, 5, 3)
    assert {"recall_liked", "ndcg_liked", "recall_all", "rmse", "windows"} <= set(printed)
    assert {"popularity", "trending"} <= set(printed["baselines"])
    assert "Read 600 events" in done.stderr
    assert Recommender.load(folder / "model").items([0])[0].title == catalogue(PLANTED)["title"][0]


def test_command_shows_a_table_and_a_report_for_dated_clicks(folder):
    clicks = pd.read_csv(folder / "ratings.csv").drop(columns="rating")
    clicks["timestamp"] = pd.to_datetime(clicks["timestamp"], unit="s").dt.date
    clicks.to_csv(folder / "clicks.csv", index=False)
    flags = ["--items", folder / "movies.csv", "--report", folder / "report.html"]
    done = run("command:replay", folder / "clicks.csv", *flags)
    assert re.search(r"^blend +0\.\d+", done.stdout, re.MULTILINE) and "views" in done.stdout
    page = (folder / "report.html").read_text()
    assert "of views were" in page and "one list a day" in page and "<li>The " in page
    assert not re.search("liked|rated|rating", page.partition("Settings")[0])


def test_a_report_says_what_was_left_out_and_describes_no_blender_that_never_ranked(folder):
    run("command:replay", folder, "--limit", 300, "--blend", "false", "--report", folder / "r.html")
    page = (folder / "r.html").read_text()
    assert "The first 300 events" in page and "left out the last 300 events" in page
    assert "whole stream" not in page and "blender" not in page and "<li>The " in page


def test_a_retrain_is_placed_where_it_happened_and_shown_for_what_it_was(tmp_path):
    stream = pd.DataFrame(generate(PLANTED)).head(1_300)
    result = replay(pd.concat([stream, stream]), every=10)  # the engine drops the copies
    assert result.retrains[0].events > 1_900
    rejected = replace(result.retrains[0], score=0.1, incumbent=0.2, promoted=True, ranking=False)
    write_report(replace(result, retrains=[rejected]), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "only to predict ratings" in page and "new blender" not in page


def test_items_expire_by_the_streams_clock():
    rows = {"user": range(6), "item": ["news"] * 6, "timestamp": range(10, 70, 10)}
    result = replay(rows, items={"item": ["news"], "expires": [45]}, blend=False)
    assert result.recall_liked == 3 / 6
    assert result.model.recommend("anyone") == []


@pytest.mark.parametrize("name", ["ratings.csv", "movies.csv"])
def test_command_never_writes_over_a_file_of_the_folder_that_it_reads(folder, name):
    (folder / "link").hardlink_to(folder / name)
    for path in (name, "link"):
        with pytest.raises(ValueError, match="already uses that file"):
            run("command:replay", folder, "--report", folder / path)


@pytest.mark.parametrize("path", ["ratings.csv", "missing/report.html", "."])
def test_command_refuses_a_bad_output_before_it_starts(folder, path):
    with pytest.raises((ValueError, OSError), match="write to"):
        run("command:replay", folder / "ratings.csv", "--report", folder / path)


def test_the_demo_shows_a_like_a_dislike_and_a_filter_and_serves_an_experiment(monkeypatch):
    served = []
    monkeypatch.setattr("stream_rec.serve.command.serve_model", lambda *given: served.extend(given))
    shown = run("demo:demo", "--serve").stdout
    assert shown.startswith("Generated data")
    parts = re.split(r"\b(?:LIKE|DISLIKE|FILTER):", shown)
    lists = [re.findall(r"\d\. (The .*?) +(\S+) +\$(\d+)", part) for part in parts]
    assert [len(films) for films in lists] == [5] * 4
    first, liked, disliked, _ = (sum(film[1] == "Crime" for film in films) for films in lists)
    assert first < liked > disliked
    for hated in re.search(r"they like (.*) and (.*)\. ", parts[1]).groups():
        assert f"because of {hated}" not in parts[2]
    assert max(int(f[2]) for f in lists[3]) < 5 <= max(int(f[2]) for f in lists[2])
    [experiment] = served[0].results().placements
    assert "generated" in experiment.placement and experiment.warnings == []
    assert experiment.variants[1].clicks.verdict == "better"
    assert next(served[-1]).type == "shown"
