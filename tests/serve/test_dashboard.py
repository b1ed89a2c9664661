"""The dashboard and the reference, in headless Chromium."""

import asyncio
import json
import os
import re
import shutil
import subprocess
from contextlib import closing, contextmanager

import pytest
from http_verbs import HttpVerbs, serving, serving_folder
from playwright.sync_api import expect, sync_playwright

from stream_rec import Recommender
from stream_rec.events import Event
from stream_rec.events.schema import FIELDS, TYPES
from stream_rec.runtime.status import BlenderVersion
from stream_rec.serve.local import Local
from stream_rec.storage.folder import Folder

expect.set_options(timeout=60_000)
# The page holds an event for four seconds, which a slow machine may need for the next click.
HOLD_LONGER = """const later = setTimeout;
window.setTimeout = (call, ms) => later(call, ms === 4000 && !window.letGo ? 1e6 : ms)"""
MARKUP = "<img src=x onerror=alert(1)> 🎬"
LONG = "An Unusually Long Title " * 8 + "with an End"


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
        page.add_init_script(HOLD_LONGER)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Content Security" in said.text and faults.append(said))
        page.on("request", lambda asked: "//127.0.0.1:" in asked.url or faults.append(asked))
        yield page
        assert faults == []


class Faulty(Local):
    """A data folder that hangs when told to, and has a blender whose ranking lost."""

    hangs = False

    async def status(self):
        while self.hangs:
            await asyncio.sleep(0.05)
        status = await super().status()
        status.blenders = [BlenderVersion(1, 0, 500, 0.111, 0.222)]
        return status


@contextmanager
def shop(path, **settings):
    """Three teas and a mug. Yields the API, the backend and the folder."""
    with closing(Folder(path, lambda: Recommender(blend=False, **settings))) as folder:
        backend = Faulty(folder)
        with serving(backend) as url, closing(HttpVerbs(url)) as api:
            for item, title in enumerate(["Green Tea", "Black Tea", LONG, "Blue Mug"]):
                category = "Mugs" if "Mug" in title else "Teas"
                api.set_item(item, title, [category], attributes={"price": 5 * (item + 1)})
                api.learn_one("bo", item, kind="purchase")
            api.recommend("bo")
            yield api, backend, folder


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def look_up(page, user):
    page.get_by_label("User", exact=True).fill(user)
    press(page, "Look up")
    expect(page.locator("#list-title")).to_contain_text(user)


def test_a_double_click_rates_one_film_and_the_rating_can_be_taken_back(page, api, user):
    page.goto(str(api.http.base_url))
    expect(page.locator("#list .title")).to_have_count(10)
    look_up(page, user)
    expect(page.locator("#list-title")).to_have_text(f"Trending, as {user} has no history")
    title, other = page.locator("#list .title").all_inner_texts()[:2]
    press(page, f"Send like of {other}")
    press(page, "Undo")
    page.evaluate("window.letGo = true")
    page.get_by_role("button", name=f"Rate {title} 5").dblclick()
    expect(page.locator("#history .title")).to_have_text([title])  # once it has been held
    expect(page.locator("#history .given")).to_have_text("5 ★")
    expect(page.locator("#list-title")).to_have_text(f"Top 10 for {user}")
    expect(page.locator("#list")).to_contain_text(f"because of {title}")
    assert title not in page.locator("#list .title").all_inner_texts()
    expect(page.locator("#health")).to_have_text("Live")
    page.evaluate("window.letGo = false")
    press(page, f"Take back the rating of {title}")
    press(page, "Send now")
    expect(page.locator("#history")).to_contain_text(f"{user} has no events")


def test_searching_filtering_and_any_kind_of_event_on_a_phone(page, tmp_path):
    page.set_viewport_size({"width": 360, "height": 740})
    titles = page.locator("#list .title")
    with shop(tmp_path, scale=(1, 10)) as (api, *_):
        page.goto(str(api.http.base_url))
        expect(page.locator("#list")).to_have_text("bo has seen every item.")
        expect(page.locator("#recall")).to_have_text("Not yet")
        expect(page.locator("#no-results")).to_be_visible()
        expect(page.locator("#blenders")).to_contain_text("ratings only")
        assert "0.111" not in page.locator("#blenders").inner_text()
        look_up(page, "ann")
        expect(titles).to_have_count(4)
        long = titles.filter(has_text=LONG)
        assert long.evaluate("e => e.scrollWidth <= e.clientWidth && e.clientHeight > 40")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        stars = page.locator("#list li").first.locator(".stars button")
        assert stars.evaluate_all("all => all.map(e => +e.title)") == list(range(1, 11))

        page.get_by_label("Category").select_option("Teas")
        expect(titles).to_have_count(3)
        for value, shown in [("7.5", "Green Tea"), ("1", "No item passes these filters.")]:
            page.get_by_label("Filter", exact=True).fill("price")
            page.get_by_label("Comparison").select_option("lt")
            page.get_by_label("Value").fill(value)
            press(page, "Add")
            expect(page.locator("#list li")).to_have_count(1)
            expect(page.locator("#list")).to_contain_text(shown)
        press(page, "Remove the filter price < 1")
        press(page, "Remove the filter Teas")
        expect(titles).to_have_count(4)

        page.get_by_label("Find an item").fill("mug BLUE")
        page.keyboard.press("Enter")
        expect(page.locator("#found .title")).to_have_text(["Blue Mug"])
        page.locator("#found .title").click()
        expect(page.locator("#found-title")).to_have_text("Similar to Blue Mug")
        expect(page.locator("#found")).to_contain_text("Black Tea")

        page.get_by_label("Kind of event").select_option("cart")
        page.locator("#list").get_by_role("button", name="Send cart of Green Tea").focus()
        page.keyboard.press("Enter")
        expect(page.locator("#outbox")).to_contain_text("About to send: cart of Green Tea")
        page.keyboard.press("Escape")
        for key in ("Shift+Tab", "ArrowRight", "ArrowRight", "Enter", "Tab", "Enter"):
            page.keyboard.press(key)
        press(page, "Send now")
        expect(page.locator("#history .given")).to_have_text(["cart", "3 ★"])


def test_ids_titles_and_labels_stay_text_and_results_are_shown(page, folder_api):
    folder_api.set_item(MARKUP, title=MARKUP, categories=[MARKUP])
    for variant, clicks in [(MARKUP, 1), ("stream-rec", 2)]:
        users = [f"{variant}{number}" for number in range(100)]
        shown = {"type": "shown", "placement": MARKUP, "variant": variant}
        folder_api.apply([Event(user, **shown) for user in users])
        folder_api.apply([Event(u, i, placement=MARKUP) for u in users for i in range(clicks)])
    folder_api.results()
    page.goto(str(folder_api.http.base_url))
    expect(page.locator("#variants")).to_contain_text(f"Lift over {MARKUP}")
    expect(page.locator("#variants")).to_contain_text("+100% (+100% to +100%) better")
    expect(page.locator("#variants")).to_contain_text("too early to tell")
    expect(page.locator("#results-chart svg")).to_contain_text("<img src=x")
    look_up(page, "..")
    page.get_by_label("Category").select_option(MARKUP)
    expect(page.locator("#list .title")).to_have_text([MARKUP])
    press(page, f"Rate {MARKUP} 1")
    press(page, "Send now")
    expect(page.locator("#history .title")).to_have_text([MARKUP])
    assert page.locator("img").count() == 0
    assert [rated.item for rated in folder_api.history("..")] == [MARKUP]
    folder_api.forget("..")


def test_the_page_says_whether_the_server_cannot_store_hangs_or_is_down(
    page, tmp_path, monkeypatch
):
    def full(*_):
        raise OSError(28, "No space left on device")

    page.add_init_script(  # so that the test need not wait eight seconds for a hang
        "const wait = AbortSignal.timeout; "
        "AbortSignal.timeout = (ms) => wait.call(AbortSignal, window.hurry ? 300 : ms)"
    )
    health = page.locator("#health")
    with shop(tmp_path) as (api, backend, folder):
        page.goto(str(api.http.base_url))
        expect(health).to_have_text("Live")
        look_up(page, "ann")
        with monkeypatch.context() as disk:
            disk.setattr(folder.journal, "append", full)
            disk.setattr(folder.journal, "check", full)
            press(page, "Rate Blue Mug 4")
            press(page, "Send now")
            expect(page.locator("#outbox")).to_contain_text("Not confirmed")
            expect(health).to_have_text(re.compile("Cannot store events: .*No space"))
        press(page, "Try again")
        expect(page.locator("#history .given")).to_have_text("4 ★")
        expect(page.locator("#outbox")).to_be_hidden()

        page.evaluate("window.hurry = true")
        backend.hangs = True
        try:
            expect(health).to_have_text("The server does not answer")
        finally:
            backend.hangs = False
        page.evaluate("window.hurry = false")

        page.context.set_offline(True)
        press(page, "Look up")
        expect(page.locator("#problem")).to_have_text("The server cannot be reached")
        page.context.set_offline(False)
        expect(page.locator("#problem")).to_be_hidden()
        expect(health).to_have_text("Live")
    expect(health).to_have_text("The server cannot be reached")


def test_an_empty_server_with_a_key_asks_for_it(page, tmp_path):
    with serving_folder(tmp_path, "sesame") as url:
        page.goto(url)
        expect(page.locator("#health")).to_have_text("Locked")
        for key, health in [("‘сезам’", "That key is wrong"), ("sesame", "Live")]:
            page.get_by_label("API key").fill(key)
            press(page, "Unlock")
            expect(page.locator("#health")).to_have_text(health)
        expect(page.locator("#list")).to_contain_text("There is no item to list yet")


def test_every_call_can_be_made_by_copying_from_the_reference(page, tmp_path):
    with serving_folder(tmp_path, "sesame", blend=False) as url:
        page.goto(f"{url}/docs")
        calls = page.locator("section:has(.call)")
        assert calls.count() == calls.filter(has=page.locator(".example")).count() > 15
        events = page.locator("#events").inner_text()
        assert all(name in events for name in [*FIELDS, "ISO 8601", "scale", "optional"])
        assert page.locator("#events .example").count() == len(TYPES)
        expect(page.get_by_role("button", name="Copy").first).to_be_visible()
        *examples, refused = page.locator(".example").all_inner_texts()
        variables = os.environ | {"KEY": "sesame", "NO_PROXY": "127.0.0.1"}

        def run(example):
            return subprocess.run(
                f"{example} --silent --fail-with-body",
                shell=True,
                env=variables,
                capture_output=True,
            )

        answers = list(map(run, examples))
        assert [answer.args for answer in answers if answer.returncode] == []
        assert json.loads(run(refused).stdout)["problems"][0]["field"] == "rating"
