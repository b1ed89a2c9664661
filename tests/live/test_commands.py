"""The commands, as a user types them."""

import json
import sys
import time

import pytest
from live import streams
from services import catch_up

from stream_rec import Client, Recommender, cli
from stream_rec.consumers import commands
from stream_rec.replay.generate import Shape, generate
from stream_rec.runtime import warming


@pytest.fixture
def run(deployment, monkeypatch, capsys):
    """Runs a command in this process, and returns what it printed."""
    monkeypatch.setattr(commands, "_stop_on_signals", lambda _: None)
    monkeypatch.setattr(commands, "_start_log", lambda: None)
    monkeypatch.setattr(warming, "tune_interpreter", lambda: None)

    def run(*arguments, on=deployment):
        for name, value in on.environment().items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(sys, "argv", ["stream-rec", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code or capsys.readouterr().out

    return run


@pytest.fixture
def ratings(tmp_path):
    frame = generate(Shape(events=400, users=30, items=60))
    rows = zip(*(frame[name] for name in ("user", "item", "rating", "timestamp")), strict=True)
    path = tmp_path / "ratings.csv"
    path.write_text(
        "user,item,rating,timestamp\n" + "".join(f"u{u},i{i},{r},{t}\n" for u, i, r, t in rows)
    )
    return path


def test_from_a_file_to_lists_and_back_to_a_file(
    run, ratings, tmp_path, deployment, new_deployment
):
    count = len(ratings.read_text().splitlines()) - 1
    user = ratings.read_text().splitlines()[1].split(",")[0]
    assert f"Sent {count} events" in run("publish", ratings)
    assert json.loads(run("status", "--json"))["lag"] == count
    run("consume", "--until-idle")
    status = json.loads(run("status", "--json"))
    assert (status["events"], status["refused"], status["lag"]) == (count, 0, 0)
    assert f"{count} learned, 0 refused" in run("status")
    assert "examples" in run("train", "--once")

    top = json.loads(run("top", user, "-n", 5, "--json"))["items"]
    assert [line.split("\t")[1] for line in run("top", user, "-n", 5).splitlines()] == [
        entry["item"] for entry in top
    ]
    everyone = json.loads(run("top", "--all", "-n", 5, "--json"))["users"]
    assert everyone[user] == top and len(top) == 5

    model, copy = tmp_path / "model", new_deployment(topic=deployment.topic)
    run("export", model)
    assert Recommender.load(model).core.extras["offsets"] == {"0": count}
    assert set(json.loads(run("top", "--all", "--model", model, "--json"))["users"]) == set(
        everyone
    )
    assert "already holds a state" in run("import", model)
    run("import", model, on=copy)
    assert run("top", user, on=copy) == run("top", user, "--model", model)
    assert json.loads(run("status", "--json", on=copy))["lag"] == 0


def test_an_imported_model_learns_on_as_it_would_have_in_one_process(
    run, deployment, connect, tmp_path
):
    events = streams.mixed(600)
    streams.in_process(events[:400]).save(tmp_path / "model")
    run("import", tmp_path / "model")
    streams.assert_readers_agree(deployment, events[:400])
    connect().apply(events[400:])
    catch_up(deployment)
    streams.assert_identical(deployment, events)


def test_titles_are_printed_as_text(run, ratings, tmp_path):
    (tmp_path / "items.jsonl").write_text(
        json.dumps({"item": "new", "title": "a\tb\x1b[2J", "categories": ["x"]})
    )
    run("publish", ratings, "--limit", 0, "--items", tmp_path / "items.jsonl")
    run("consume", "--until-idle")
    assert run("top", "anyone", "--category", "x").split("\t")[1:4:2] == ["new", r"a\tb\x1b[2J"]


def test_file_with_no_times_changes_nothing_when_it_is_published_again(run, deployment, tmp_path):
    bare, later = tmp_path / "bare.csv", tmp_path / "later.csv"
    bare.write_text("user,item,rating,action\nann,tea,2,\nann,mug,,buy\nbo,tea,5,\n")
    later.write_text(f"user,item,rating,timestamp\nann,tea,5,{time.time()}\n")
    dated = ("--dated", time.time() - 60)
    assert "Sent 3 events" in run("publish", bare, *dated)
    run("publish", later)
    with Client(*deployment[:4]) as client:
        client.forget("bo")
    assert "Pass --dated" in run("publish", bare)
    assert "times of its own" in run("publish", later, *dated)
    assert "Sent 3 events" in run("publish", bare, *dated)
    run("consume", "--until-idle")
    run("export", tmp_path / "model")
    model = Recommender.load(tmp_path / "model")
    history = model.history("ann")
    assert model.users() == ["ann"]
    assert [(e.item, e.rating, e.kind) for e in history] == [
        ("mug", None, "purchase"),
        ("tea", 5, "rating"),
    ]


def test_file_with_no_times_is_dated_now_only_in_a_new_deployment(run, new_deployment, tmp_path):
    (bare := tmp_path / "bare.csv").write_text("user,item\nann,tea\n")
    assert "future" in run("publish", bare, "--dated", time.time() + 3600)
    assert "Sent 1 events" in run("publish", bare)
    model, imported = Recommender(), new_deployment()
    model.learn_one("ann", "tea", 5)
    model.save(tmp_path / "model")
    run("import", tmp_path / "model", on=imported)
    assert "Pass --dated" in run("publish", bare, on=imported)


def test_publish_keeps_to_a_rate(run, ratings):
    start = time.monotonic()
    assert "Sent 101 events" in run("publish", ratings, "--limit", 101, "--rate", 100)
    assert time.monotonic() - start > 0.99


def test_mistakes_get_one_line_that_names_the_cause(run, ratings, deployment, tmp_path):
    assert "0 learned" in run("status")
    assert "holds no state" in run("top", "ann")
    assert "holds no state" in run("export", tmp_path / "model")
    assert "holds no state" in run("train", "--once")
    assert "name one user" in run("top")
    assert "not both" in run("publish", ratings, "--rate", 1, "--speedup", 2)
    assert "prefix must be" in run("status", on=deployment._replace(prefix="{a}"))
    options = tmp_path / "kafka.toml"
    for text, cause in [("a=b", "must be TOML"), ("acks = 0", "acks: not a kafka-python option")]:
        options.write_text(text)
        assert cause in run("status", on=deployment._replace(kafka_config=str(options)))
