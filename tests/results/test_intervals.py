"""Simulated users with known click rates."""

import numpy as np
import pytest

from stream_rec import Recommender
from stream_rec.events import Event
from stream_rec.results.figures import summarise
from stream_rec.results.totals import Counts, Total, Totals


def clicks_of(rng, users, heavy, lift=0.0):
    """One click a user on average, but fifty for the share `heavy`."""
    return rng.poisson(np.where(rng.random(users) < heavy, 50, 1) * (1 + lift))


def totals_of(**clicks):
    def total(variant, each):
        sums, squares = (Counts(clicks=int(n.sum())) for n in (each, each**2))
        return Total("home", variant, 0, len(each), 0, sums, squares)

    return Totals([total(*pair) for pair in clicks.items()])


def measured(**clicks):
    return summarise(totals_of(**clicks), 0).placements[0].variants[1].clicks


@pytest.mark.parametrize("lift", [0, 0.2])
@pytest.mark.parametrize("heavy", [0, 0.01])
@pytest.mark.parametrize("sizes", [(1_000, 1_000), (500, 4_500)])
def test_the_interval_covers_the_true_lift_95_times_in_100(sizes, heavy, lift):
    rng, covered = np.random.default_rng(0), []
    for _ in range(1_000):
        control, new = clicks_of(rng, sizes[0], heavy), clicks_of(rng, sizes[1], heavy, lift)
        low, high = measured(control=control, new=new).interval
        covered.append(low <= lift <= high)
    assert 0.92 <= np.mean(covered[:200]) <= 0.98
    assert 0.93 <= np.mean(covered) <= 0.97


def test_verdicts_wait_for_the_evidence():
    rng = np.random.default_rng(0)

    def verdict(users, lift):
        return measured(
            control=clicks_of(rng, users, 0), new=clicks_of(rng, users, 0, lift)
        ).verdict

    assert verdict(50, 1) == verdict(300, 0) == "too early to tell"
    assert (verdict(50_000, 0), verdict(2_000, -0.2)) == ("no difference", "worse")


def test_a_planted_lift_is_found_from_events():
    rng, rec = np.random.default_rng(0), Recommender(blend=False, models=())
    clicks = {"control": clicks_of(rng, 2_000, 0), "new": clicks_of(rng, 2_000, 0, 0.2)}
    for variant, each in clicks.items():
        for at, count in enumerate(each):
            user = f"{variant} {at}"
            rec.shown(user, "home", variant, 1)
            rec.apply(
                [Event(user, item, None, 2 + item, placement="home") for item in range(count)]
            )
    found = rec.results().placements[0].variants[1].clicks
    assert found == measured(**clicks)
    assert found.verdict == "better" and found.interval[0] < 0.2 < found.interval[1]
