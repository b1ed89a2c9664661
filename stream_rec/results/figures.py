"""What the totals show: each variant's figures, its lift over a baseline, and how sure that is."""

import math
from collections.abc import Iterator
from itertools import groupby
from typing import Literal, NamedTuple

from msgspec import Struct

from stream_rec import text
from stream_rec.events import limits
from stream_rec.events.times import DAY
from stream_rec.results.attribution import WINDOW_DAYS
from stream_rec.results.totals import Total, Totals
from stream_rec.results.variants import CONTROL, PERSONAL

MEASURES = ("clicks", "purchases", "worth")
Z_95 = 1.96
LEAST_USERS = 100  # in each of two variants, before they are compared
LEAST_EVENTS = 30  # in the two together
NEGLIGIBLE = 0.05  # an interval within ± this means no difference
SPLIT_Z = 3.29  # a sound split is this far off once in a thousand times
MOST_SWITCHED = 0.01  # share of a placement's users

Verdict = Literal["better", "worse", "no difference", "too early to tell"]


class Measure(Struct):
    """A `lift` of 0.2 is 20% more for each user than in the baseline, which has none itself."""

    total: float
    per_user: float
    lift: float | None = None
    interval: tuple[float, float] | None = None
    verdict: Verdict | None = None


class Day(Struct):
    date: str
    users: int
    shown: int
    clicks: int
    purchases: int
    worth: float


class Variant(Struct):
    variant: str
    users: int
    shown: int
    clicks: Measure
    purchases: Measure
    worth: Measure
    days: list[Day]


class Placement(Struct):
    placement: str
    baseline: str | None
    variants: list[Variant]
    warnings: list[str]


class Results(Struct):
    placements: list[Placement]
    warnings: list[str]
    control: float
    window_days: int = WINDOW_DAYS


class Sample(NamedTuple):
    """One measure, with a user as one observation."""

    users: int
    mean: float
    variance: float

    @classmethod
    def of(cls, total: Total, measure: str) -> "Sample":
        users, sum_ = max(total.users, 1), getattr(total.sums, measure)
        spread = getattr(total.squares, measure) - sum_**2 / users
        return cls(users, sum_ / users, max(spread, 0) / max(users - 1, 1))


def summarise(totals: Totals, control: float) -> Results:
    ordered = sorted(totals.variants, key=_baseline_first)
    by_placement = groupby(ordered, key=lambda total: total.placement)
    placements = [_placement(list(variants), control) for _, variants in by_placement]
    return Results(placements, list(_uncounted(totals)), control)


def lift_interval(ours: Sample, base: Sample) -> tuple[float, float] | None:
    """The 95% interval of r − 1, by Fieller's method. None while it has no upper end.

    It holds each ratio r at which ours / r and the baseline could be one population:

        (m − r·m₀)² ≤ z² (s² / n₀ + r² s₀² / n)

    The variance is pooled, so a small group that happens to have no heavy user is not taken
    for a quiet one.
    """
    a = base.mean**2 - Z_95**2 * base.variance / ours.users
    b = base.mean * ours.mean
    c = ours.mean**2 - Z_95**2 * ours.variance / base.users
    if a <= 0:
        return None
    root = math.sqrt(max(b * b - a * c, 0))
    return max((b - root) / a, min(ours.mean, 0) / base.mean) - 1, (b + root) / a - 1


def _uncounted(totals: Totals) -> Iterator[str]:
    if totals.unmatched:
        yield (
            f"Events with a placement but no shown list in the {WINDOW_DAYS} days before them are "
            f"not counted: {totals.unmatched:,}."
        )
    if totals.overflow:
        yield (
            f"There are more than {limits.VARIANTS} pairs of a placement and a variant. Events of "
            f"the others are not counted: {totals.overflow:,}."
        )


def _baseline_first(total: Total) -> tuple[str, bool, bool, str]:
    return total.placement, total.variant != CONTROL, total.variant == PERSONAL, total.variant


def _placement(totals: list[Total], control: float) -> Placement:
    base = totals[0]
    variants = [
        Variant(
            total.variant,
            total.users,
            total.sums.shown,
            **{measure: _measure(total, base, measure) for measure in MEASURES},
            days=[Day(_date(day), n, *counts) for day, (n, counts) in sorted(total.days.items())],
        )
        for total in totals
    ]
    warnings = [_bad_split(totals, control), _switched(totals), _staggered(totals)]
    baseline = base.variant if totals[1:] else None
    return Placement(base.placement, baseline, variants, list(filter(None, warnings)))


def _measure(total: Total, baseline: Total, measure: str) -> Measure:
    ours, base = Sample.of(total, measure), Sample.of(baseline, measure)
    found = Measure(getattr(total.sums, measure), ours.mean)
    if total is baseline:
        return found
    if base.mean > 0:
        found.lift = ours.mean / base.mean - 1
        both = total.sums.plus(baseline.sums)
        events = both.clicks + both.purchases if measure == "worth" else getattr(both, measure)
        if min(ours.users, base.users) >= LEAST_USERS and events >= LEAST_EVENTS:
            found.interval = lift_interval(ours, base)
    found.verdict = _verdict(*found.interval or (-math.inf, math.inf))
    return found


def _verdict(low: float, high: float) -> Verdict:
    if low > 0 or high < 0:
        return "better" if low > 0 else "worse"
    return "no difference" if max(-low, high) < NEGLIGIBLE else "too early to tell"


def _bad_split(totals: list[Total], control: float) -> str | None:
    """Only the setting `control` states a split; that of a caller's own labels is unknown."""
    users = {total.variant: total.users for total in totals}
    held, everyone = users.get(CONTROL, 0), sum(users.values())
    if not control or users.keys() - {CONTROL, PERSONAL}:
        return None
    deviation = math.sqrt(everyone * control * (1 - control))
    if abs(held - control * everyone) <= SPLIT_Z * deviation + 1:
        return None
    return (
        f"The groups' sizes do not fit the split: {held:,} of {everyone:,} users are in control, "
        f"where {control:.0%} should be. Check that shown events are sent alike for both."
    )


def _switched(totals: list[Total]) -> str | None:
    switched = sum(total.switched for total in totals)
    if switched <= MOST_SWITCHED * sum(total.users for total in totals):
        return None
    return f"Users who were shown more than one variant count in each of them: {switched:,}."


def _staggered(totals: list[Total]) -> str | None:
    starts = sorted(total.first_day for total in totals)
    if starts[-1] - starts[0] <= 1:
        return None
    return (
        f"One variant began on {_date(starts[0])} and another on {_date(starts[-1])}, so their "
        "users have not had the same time. Give a new experiment a new placement name."
    )


def _date(day: int) -> str:
    return text.day(day * DAY)
