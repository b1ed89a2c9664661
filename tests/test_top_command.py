"""`stream-rec top` writes many users' lists to a file."""

import csv
import json
import sys

import polars
import pytest
from streams import crowd, ids

from stream_rec import Recommender, cli
from stream_rec.commands import export_lists

OPTIONS = {"where": {"price": {"ge": 20}}, "category": ["even", "=odd"], "offset": 1}
FLAGS = ["--where", '{"price": {"ge": 20}}', "--category", "even", "--category", "=odd"]
FLAGS += ["--offset", 1, "-n", 3]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    rec, path = Recommender(), tmp_path_factory.mktemp("top") / "shop.rec"
    rec.learn_many(crowd())
    for user in ("=1+1", "007", -5):
        rec.learn_one(user, "i1")
    for number in range(60):
        category = ["even", "=odd"][number % 2]
        rec.set_item(f"i{number}", f'@茶, "{number}"\n', [category], attributes={"price": number})
    rec.save(path)
    return rec, path


@pytest.fixture
def top(saved, monkeypatch):
    monkeypatch.setattr(export_lists, "CHUNK", 4)  # so that the workers have several each

    def top(*arguments):
        line = ["stream-rec", "top", "--model", saved[1], *arguments]
        monkeypatch.setattr(sys, "argv", list(map(str, line)))
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code

    return top


def test_every_format_holds_everyones_list_in_order(saved, top, tmp_path):
    rec, folder = saved[0], tmp_path / "[odd]*name"
    folder.mkdir()
    rows = [
        (str(user), rank, item)
        for user in rec.users()
        for rank, item in enumerate(ids(rec.recommend(user, 3, **OPTIONS)), 1)
    ]
    assert len(rows) == 99
    for name in ("all.csv", "all.jsonl", "all.parquet"):
        assert top("--all", "--out", folder / name, *FLAGS) == 0
    assert len(list(folder.iterdir())) == 3

    table = polars.read_parquet((folder / "all.parquet").read_bytes())
    assert table.select("user", "rank", "item").rows() == rows
    lists = map(json.loads, (folder / "all.jsonl").read_bytes().splitlines())
    entries = [(one["user"], e["item"], e["title"]) for one in lists for e in one["items"]]
    assert entries == table.select("user", "item", "title").rows()
    with (folder / "all.csv").open(newline="", encoding="utf-8") as file:
        cells = list(csv.DictReader(file))
    assert [(row["user"].lstrip("'"), int(row["rank"]), row["item"]) for row in cells] == rows
    assert {"'=1+1", "007", "-5"} <= {row["user"] for row in cells}
    assert all(row["title"] == f'\'@茶, "{row["item"][1:]}"\n' for row in cells)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("users.txt", "u2\r\n\r\n007\r\nstranger\r\n"),
        ("users.csv", "u2\n007\nstranger"),
        ("users.csv", "\ufeffemail,Customer ID\na,u2\nb,007\nc,stranger\n"),
    ],
)
def test_users_come_from_a_file(top, tmp_path, capsys, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert top("--users", tmp_path / name, "--json") == 0
    lists = json.loads(capsys.readouterr().out)["users"]
    assert {user: len(entries) for user, entries in lists.items()} == dict.fromkeys(
        ["u2", "007", "stranger"], 10
    )


def test_a_refused_job_leaves_the_files_as_they_were(top, tmp_path):
    users, out = tmp_path / "users.csv", tmp_path / "out.csv"
    users.write_text("user\nu1\n" + "x" * 300)
    out.write_text("earlier")
    assert "line 3" in top("--users", users, "--out", out)
    assert "already uses" in top("--users", users, "--out", users)
    assert ".parquet" in top("--all", "--out", tmp_path / "out.xlsx")
    assert "--where must be JSON" in top("--all", "--out", out, "--where", "price<3")
    assert (out.read_text(), len(list(tmp_path.iterdir()))) == ("earlier", 2)
