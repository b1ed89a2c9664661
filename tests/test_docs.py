"""The manual's examples run, and what it refers to exists."""

import doctest
import re
from pathlib import Path

import pytest

from stream_rec import recommender
from stream_rec.events import limits
from stream_rec.settings import FIELDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_first_python_example_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)[1], names)
    assert names["rec"].recommend("ann")[0].item == "alien"


@pytest.mark.parametrize("page", ["erasure", "lists", "catalogue"])
def test_example_with_assertions_holds(page):
    exec(re.search(r"```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.S)[1], {})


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


def test_every_setting_and_limit_is_stated():
    settings, stated = ((ROOT / f"docs/{page}.md").read_text() for page in ("python", "limits"))
    assert all(f"`{name}`" in settings for name in FIELDS)
    counts = [limits.ID_LENGTH, limits.TITLE_LENGTH, limits.CATEGORIES, limits.LIST_LENGTH]
    assert all(f"{count:,}" in stated for count in [*counts, limits.ITEMS_IN_REQUEST])
    assert f"{limits.RECORD_BYTES // 2**10} KiB" in stated
    assert f"{limits.BODY_BYTES // 2**20} MiB, {limits.BATCH_EVENTS:,} events" in stated
