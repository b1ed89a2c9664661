"""The manual's examples run, and what it refers to exists."""

import doctest
import json
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import ExitStack, closing
from pathlib import Path
from pkgutil import resolve_name

import pandas as pd
import pytest
import services
import typer
from http_verbs import serving_folder
from river import datasets

from stream_rec import Client, cli, recommender
from stream_rec.events import limits, schema
from stream_rec.events.kinds import WORTH
from stream_rec.ranking.request import OPTIONS
from stream_rec.replay.generate import Shape, catalogue, generate
from stream_rec.serve.metrics import METRICS
from stream_rec.settings import FIELDS, Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
SERVER = "http://localhost:8000"
SMALL = Shape(events=300, users=30, items=60)
# A command may go on over several lines. The comments after it show its output.
START = "^(?:curl|stream-rec|cat) "
COMMAND = re.compile(
    rf"({START}.*?)((?:^# [^\n]*\n)*)\n*(?={START}|\Z)",
    re.S | re.M,
)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def for_pages_with(text):
    found = [page for page in PAGES if text in page.read_text()]
    assert found
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def generated_movielens(folder, monkeypatch):
    """Generated ratings stand in for the downloads."""
    ratings = pd.DataFrame(generate(SMALL))[["user", "item", "rating", "timestamp"]]
    (folder / "ml-100k").mkdir()
    ratings.to_csv("ml-100k/ratings.csv", index=False)
    pd.DataFrame(catalogue(SMALL))[["item", "title"]].to_csv("ml-100k/movies.csv", index=False)
    pairs = [(row, row.pop("rating")) for row in ratings.to_dict("records")]
    monkeypatch.setattr(datasets, "MovieLens100K", lambda: pairs)


@for_pages_with("```python")
@pytest.mark.usefixtures("generated_movielens")
def test_python_examples_run(page, folder):
    names = {"__name__": "example"}
    with ExitStack() as stack:
        for code in blocks(page, "python"):
            if SERVER in code:
                code = code.replace(SERVER, stack.enter_context(serving_folder(folder / "data")))
            exec(compile(code, page, "exec"), names)


class Terminal:
    """Runs a page's commands as a reader would, with the server on a free port."""

    def __init__(self, monkeypatch, capfd):
        self._monkeypatch, self._capfd = monkeypatch, capfd
        self._server, self._url = None, None

    def run(self, command):
        """What the command printed."""
        self._capfd.readouterr()
        if self._url:
            command = re.sub("(http://)?localhost:8000", self._url, command)
        if command.startswith("stream-rec serve"):
            self._serve(shlex.split(command)[1:])
        elif command.startswith("stream-rec"):
            self._call(shlex.split(command))
        else:
            strict = re.sub("^curl", "curl -sS --fail-with-body --noproxy '*'", command)
            subprocess.run(strict, shell=True, check=True)
            self._wait_until_learned()
        return self._capfd.readouterr().out.strip()

    def close(self):
        if self._server:
            self._server.terminate()
            self._server.communicate()
        self._server, self._url = None, None

    def _serve(self, words):
        self.close()
        line = [*services.COMMAND, *words, "--port", "0"]
        self._server = subprocess.Popen(line, stdout=subprocess.PIPE, text=True)
        self._url = re.search(r"http\S+", self._server.stdout.readline())[0]

    def _call(self, words):
        """In this process, which has loaded the engine already."""
        if "--model" in words:  # the page says to stop the server first
            self.close()
        self._monkeypatch.setattr(sys, "argv", words)
        with pytest.raises(SystemExit, match=r"^0$"):
            cli.main()

    def _wait_until_learned(self):
        if self._url:
            with Client(url=self._url) as client:
                services.eventually(lambda: client.status().lag == 0)


@for_pages_with("\ncurl ")
@pytest.mark.usefixtures("folder")
def test_a_page_with_curl_can_be_followed_word_for_word(page, monkeypatch, capfd):
    with closing(Terminal(monkeypatch, capfd)) as terminal:
        for block in blocks(page, "sh"):
            assert not COMMAND.sub("", block), "a command that this test cannot run"
            for command, shown in COMMAND.findall(block):
                printed = terminal.run(command)
                parts = map(re.escape, shown.removeprefix("# ").strip().split("…"))
                assert not shown or re.fullmatch(".*".join(parts), printed, re.S), command


@for_pages_with("stream-rec ")
def test_commands_and_their_flags_exist(page):
    code = "\n".join([*blocks(page, "sh"), *re.findall("`([^`\n]+)`", page.read_text())])
    for name, rest in re.findall(r"\bstream-rec ([a-z]+)\b([^#\n]*)", code):
        app = typer.Typer()
        app.command()(resolve_name(cli.COMMANDS[name][0]))
        flags = {flag for param in typer.main.get_command(app).params for flag in param.opts}
        assert set(re.findall(r" (--[a-z-]+)", rest)) <= flags | {"--help"}


def test_example_events_are_valid_and_cover_every_type():
    lines = blocks(ROOT / "docs/events.md", "json")[0].splitlines()
    events = [schema.checked(schema.decode(line.encode()), Settings().scale) for line in lines]
    assert [json.loads(schema.encode(event)) for event in events] == list(map(json.loads, lines))
    assert {event.type for event in events} == set(schema.TYPES)


def test_docstring_example_holds():
    assert doctest.testmod(recommender) == (0, 5)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_readme_links_to_every_page():
    linked = re.findall(r"\]\(docs/([^)#]+\.md)", (ROOT / "README.md").read_text())
    assert set(linked) == {page.name for page in ROOT.glob("docs/*.md")}


def test_changelog_begins_with_this_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert re.search("^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.M)[1] == version


@pytest.mark.parametrize(
    ("page", "facts"),
    {
        "settings": [f"`{name}`" for name in FIELDS],
        "lists": [f"| `{name}` |" for name in OPTIONS],
        "events": [f"| `{kind}` | {worth:g} |".replace("-", "−") for kind, worth in WORTH.items()],
        "operations": [f"`{name}" for _, name, _ in METRICS.values()],
    }.items(),
    ids=lambda value: value if isinstance(value, str) else "complete",
)
def test_reference_is_complete(page, facts):
    text = (ROOT / f"docs/{page}.md").read_text()
    assert [fact for fact in facts if fact not in text] == []


def test_limits_are_stated():
    stated = (ROOT / "docs/limits.md").read_text()
    counts = [limits.ID_LENGTH, limits.TITLE_LENGTH, limits.CATEGORIES, limits.LIST_LENGTH]
    assert all(f"{count:,}" in stated for count in [*counts, limits.ITEMS_IN_REQUEST])
    assert f"{limits.RECORD_BYTES // 2**10} KiB" in stated
    assert f"{limits.BODY_BYTES // 2**20} MiB, {limits.BATCH_EVENTS:,} events" in stated
