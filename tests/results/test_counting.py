"""What counts for which variant, whatever the order of arrival and however often it is sent."""

import json
import random
import subprocess

import pytest
from services import COMMAND

from stream_rec import Recommender
from stream_rec.events import Event, limits
from stream_rec.events.times import DAY
from stream_rec.ranking.request import ListRequest
from stream_rec.runtime.rebuild import rebuild
from stream_rec.settings import Settings

START = 20_000 * DAY


@pytest.fixture
def rec():
    return Recommender(blend=False, models=())


def counts(rec):
    return {
        (place.placement, v.variant): (v.users, v.shown, v.clicks.total, v.purchases.total)
        for place in rec.results().placements
        for v in place.variants
    }


def test_a_click_counts_for_the_variant_last_shown_in_its_placement(rec):
    rec.shown("ann", "home", "old", START)
    rec.shown("ann", "cart", timestamp=START + 1)
    rec.shown("bo", "home", timestamp=START + DAY)
    rec.learn_one("ann", "tea", None, START + 2, placement="home")
    rec.learn_one("ann", "mug", None, START + 3)
    rec.learn_one("cy", "tea", None, START + 4, placement="home")
    assert counts(rec) == {
        ("cart", "stream-rec"): (1, 1, 0, 0),
        ("home", "old"): (1, 1, 1, 0),
        ("home", "stream-rec"): (1, 1, 0, 0),
    }
    results = rec.results()
    assert "no shown list" in results.warnings[0]
    home = results.placements[1]
    assert home.baseline == "old"
    assert [(day.date, day.users, day.clicks) for day in home.variants[0].days] == [
        ("2024-10-04", 1, 1)
    ]
    assert home.variants[1].clicks.verdict == "too early to tell"
    assert [rated.item for rated in rec.history("ann")] == ["tea", "mug"]


def test_a_purchase_counts_once_for_the_list_last_shown_within_a_week(rec):
    rec.learn_one("ann", "tea", None, START - 1, "purchase")
    rec.shown("ann", "home", "old", START)
    rec.shown("ann", "cart", "new", START + 10)
    rec.learn_one("ann", "tea", None, START + 5, "purchase")  # late, from before the cart's list
    rec.learn_one("ann", "mug", None, START + 11, "purchase", placement="home")
    rec.learn_one("ann", "jam", None, START + 12, "dislike", placement="cart")
    times = [START + 11, START + 7 * DAY, START + 8 * DAY]  # a resend, in time, and too late
    orders = {"user": ["ann"] * 3, "item": ["mug"] * 3, "kind": ["purchase"] * 3}
    rec.learn_many(orders | {"timestamp": times})
    rec.learn_one("bo", "tea", None, START + 5, "purchase")
    assert counts(rec) == {("home", "old"): (1, 1, 0, 2), ("cart", "new"): (1, 1, 0, 1)}
    cart, home = (placement.variants[0].worth.total for placement in rec.results().placements)
    worth = rec.settings.kinds
    assert (cart, home) == (worth["purchase"] + worth["dislike"], 2 * worth["purchase"])


def test_results_outlast_a_rebuild_and_an_erased_user_stays_erased(rec):
    events = [
        Event("ann", timestamp=START, type="shown", placement="home"),
        Event("ann", "tea", None, START + 1, kind="purchase", placement="home"),
        Event("bo", timestamp=START, type="shown", placement="home"),
    ]
    rec.apply(events)
    before = rec.results()
    rebuilt = Recommender.of(rebuild(rec.core, Settings.of(blend=False, factors=8)))
    rebuilt.apply(events)
    assert rebuilt.results() == before
    rebuilt.forget("bo")
    rebuilt.apply(events)
    assert (rebuilt.results(), rebuilt.users()) == (before, ["ann"])


@pytest.mark.parametrize("seed", range(5))
def test_order_of_arrival_resends_and_restarts_change_nothing(seed, rec, tmp_path):
    chance, events = random.Random(seed), []
    for at in range(300):
        user, placement = chance.randrange(12), chance.choice(["home", "cart"])
        event = Event(user, timestamp=START + at * 7_000.0, placement=placement)
        if chance.random() < 0.4:
            event.type, event.variant = "shown", "ab"[user % 2]
        else:
            event.item = chance.randrange(9)
        events.append(event)
    rec.apply(events)
    other = Recommender(blend=False, models=())
    other.apply(chance.sample(events, 200))
    other.save(tmp_path / "model")
    other = Recommender.load(tmp_path / "model")
    other.apply(chance.sample(events, len(events)))
    assert other.results() == rec.results()
    assert sum(shown for _, shown, *_ in counts(rec).values()) == sum(
        e.type == "shown" for e in events
    )


def test_state_is_bounded_and_old_resends_still_count_once(rec):
    clicks = [Event("ann", 1, None, START + at, placement="home") for at in range(1, 700)]
    rec.shown("ann", "home", timestamp=START)
    rec.apply(clicks + clicks)
    for at in range(150):
        rec.shown("bo", f"page {at}", timestamp=START)
    assert counts(rec)["home", "stream-rec"] == (1, 1, 699, 0)
    assert len(counts(rec)) == limits.VARIANTS
    assert "are not counted: 51" in rec.results().warnings[0]
    assert max(map(len, filter(None, rec.core.state.tables["results.users"].values))) < 20_000
    rec.shown("bo", "page 0", timestamp=START + 100 * DAY)
    rec.shown("bo", "new", timestamp=START + 100 * DAY)
    assert list(counts(rec)) == [("new", "stream-rec"), ("page 0", "stream-rec")]


def test_control_users_get_trending_and_say_so():
    rec = Recommender(blend=False, control=0.3)
    for user in range(400):
        rec.learn_one(user, user % 7, None, START + user)
        rec.learn_one(user, user % 7 + 1, None, START + user)
    pages = {user: rec.page(ListRequest.of(user=user, n=3)) for user in range(400)}
    held = [user for user, page in pages.items() if page.variant == "control"]
    assert 90 < len(held) < 150
    trending = [entry.item for entry in rec.recommend("nobody", 9)]
    for user in held:
        unseen = [item for item in trending if item not in (user % 7, user % 7 + 1)]
        assert [entry.item for entry in pages[user].entries] == unseen[:3]
        assert rec.rank(user, range(8)) == rec.rank("nobody", range(8))
    assert all(page.personal != (user in held) for user, page in pages.items())
    for user in pages:
        rec.shown(str(user), "home")
        if user not in held[10:]:
            rec.shown(user, "broken")
    broken, home = rec.results().placements
    assert (home.variants[0].users, home.warnings) == (len(held), [])
    assert "do not fit the split: 10 of" in broken.warnings[0]


def test_the_command_prints_a_table_or_json(rec, tmp_path):
    rec.shown("ann", "[b]home\x1b", timestamp=START)
    rec.save(tmp_path / "model")
    line = [*COMMAND, "results", "--model", tmp_path / "model"]
    table = subprocess.check_output([*line, "--by-day"], text=True)
    assert "Placement [b]home\\x1b" in table and "2024-10-04" in table
    [placement] = json.loads(subprocess.check_output([*line, "--json"]))["placements"]
    assert placement["variants"][0]["shown"] == 1
