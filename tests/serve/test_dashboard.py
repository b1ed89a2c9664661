"""The dashboard, in headless Chromium."""

import shutil
from contextlib import closing

import pytest
from http_verbs import serving_folder
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)
MARKUP = "<img src=x onerror=alert(1)> 🎬"


@pytest.fixture(scope="module")
def browser():
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=shutil.which("chromium"))) as browser,
    ):
        yield browser


@pytest.fixture
def page(browser):
    """Fails the test if a script throws, or the page asks for anything from elsewhere."""
    with closing(browser.new_page()) as page:
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Content Security" in said.text and faults.append(said))
        page.on("request", lambda asked: "//127.0.0.1:" in asked.url or faults.append(asked))
        yield page
        assert faults == []


def look_up(page, user, category=""):
    page.get_by_label("User").fill(user)
    page.get_by_label("Category").fill(category)
    page.get_by_role("button", name="Look up").click()


def test_rating_a_film_changes_the_list_and_the_history(page, api, user):
    page.goto(str(api.http.base_url))
    expect(page.locator("#list li")).to_have_count(10)
    look_up(page, user)
    expect(page.locator("#list-title")).to_have_text(f"Trending, as {user} has no history")
    title = page.locator("#list .title").first.inner_text()
    page.get_by_role("button", name=f"Rate {title} 5").click()
    expect(page.locator("#history li")).to_contain_text([title])
    expect(page.locator("#history .given")).to_have_text("5 ★")
    expect(page.locator("#list-title")).to_have_text(f"Top 10 for {user}")
    expect(page.locator("#list")).to_contain_text(f"because of {title}")
    assert title not in page.locator("#list .title").all_inner_texts()
    expect(page.locator("#recall")).to_contain_text("%")
    expect(page.locator("#recall-chart polyline")).to_have_count(2)
    expect(page.locator("#health")).to_have_text("Live")


def test_ids_and_titles_stay_text(page, folder_api):
    folder_api.set_item(MARKUP, title=MARKUP, categories=[MARKUP])
    page.goto(str(folder_api.http.base_url))
    expect(page.locator("#list li")).to_have_count(10)
    look_up(page, "..", MARKUP)
    expect(page.locator("#list .title")).to_have_text([MARKUP])
    page.get_by_role("button", name=f"Rate {MARKUP} 1").click()
    expect(page.locator("#history .title")).to_have_text([MARKUP])
    assert page.locator("img").count() == 0
    assert [rated.item for rated in folder_api.history("..")] == [MARKUP]
    folder_api.forget("..")


def test_an_empty_server_with_a_key_asks_for_it(page, tmp_path):
    with serving_folder(tmp_path, "sesame") as url:
        page.goto(url)
        for key, health in [("wrong", "That key is wrong"), ("sesame", "Live")]:
            page.get_by_label("API key").fill(key)
            page.get_by_role("button", name="Unlock").click()
            expect(page.locator("#health")).to_have_text(health)
        expect(page.locator("#list")).to_contain_text("Nothing to recommend yet")
    expect(page.locator("#health")).to_have_text("The server cannot be reached")


def test_the_reference_lists_the_calls(page, folder_api):
    page.goto(str(folder_api.http.base_url.join("/docs")))
    expect(page.get_by_role("heading", name="GET /users/{user}/top")).to_be_visible()
    expect(page.locator("pre").first).to_contain_text('"type": "forget"')
