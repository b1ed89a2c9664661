"""Crediting one user's clicks and purchases to the lists that they were shown.

Credit depends on timestamps, not on the order of arrival: an event that comes late takes its
place among the user's latest touches, and those after it are credited again.
"""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from stream_rec.events import limits
from stream_rec.events.times import DAY
from stream_rec.results.totals import DAYS_KEPT, Counted, Counts, Increment

WINDOW_DAYS = 7  # for which a shown list gets the credit


class Touch(NamedTuple):
    """An event that bears on results. Touches sort by time, a shown list first."""

    timestamp: float
    is_action: bool
    digest: int  # tells it from another event of the same time
    placement: str | None
    variant: str | None
    counts: Counts


class Credit(NamedTuple):
    placement: str
    variant: str
    day: int
    counts: Counts


class UserSums(Struct, array_like=True):
    """Of one variant of one placement."""

    placement: str
    variant: str
    sums: Counts = Counts()
    days: list[int] = []  # the latest on which the user was counted, ascending


class Participant(Struct, array_like=True):
    touches: list[Touch] = []  # the latest, in order
    earlier: dict[str, Touch] = {}  # of each placement, the last shown list that left `touches`
    sums: list[UserSums] = []  # the one that changed last comes last

    def count(self, touch: Touch) -> Counted | None:
        """None for a touch that was counted before, or that is too old to tell."""
        touches = self.touches
        at = bisect_left(touches, touch[:3], key=lambda other: other[:3])
        is_resent = at < len(touches) and touches[at][:3] == touch[:3]
        if is_resent or (at == 0 and len(touches) == limits.TOUCHES):
            return None
        before = [None, *self._credits(at)]
        touches.insert(at, touch)
        change = Counted([], unmatched=_names_a_list(touch))
        for later, old, new in zip(touches[at:], before, self._credits(at), strict=True):
            if old != new:
                change.unmatched += _names_a_list(later) * (bool(old) - bool(new))
                moves = [old and old._replace(counts=old.counts.negated()), new]
                change.increments += [self._add(credit) for credit in moves if credit]
        self._trim()
        return change

    def _credits(self, start: int) -> Iterator[Credit | None]:
        """For each touch from `start` on."""
        shown: dict[str | None, Touch] = {}  # the last of each placement, and under None of any
        for at, touch in enumerate([*self.earlier.values(), *self.touches], -len(self.earlier)):
            if not touch.is_action:
                shown[touch.placement] = shown[None] = touch
            if at >= start:
                yield _credit(touch, touch if touch.variant else shown.get(touch.placement))

    def _add(self, credit: Credit) -> Increment:
        # The totals may have dropped what was idle for so long, and then the user is new there.
        self.sums = [own for own in self.sums if own.days[-1] >= credit.day - DAYS_KEPT]
        in_placement = [own for own in self.sums if own.placement == credit.placement]
        found = next((own for own in in_placement if own.variant == credit.variant), None)
        own = found or UserSums(credit.placement, credit.variant)
        self.sums = [*(other for other in self.sums if other is not own), own][-limits.VARIANTS :]
        old, own.sums = own.sums, own.sums.plus(credit.counts)
        is_new_today = credit.day not in own.days
        own.days = sorted({*own.days, credit.day})[-DAYS_KEPT:]
        squares = credit.counts.times(old.plus(own.sums))  # b² − a² = (b − a)(a + b)
        has_switched = not found and len(in_placement) == 1
        return Increment(*credit, squares, not found, is_new_today, has_switched)

    def _trim(self) -> None:
        if len(self.touches) > limits.TOUCHES:
            oldest = self.touches.pop(0)
            if oldest.placement and not oldest.is_action:
                self.earlier.pop(oldest.placement, None)
                kept = [*self.earlier.items(), (oldest.placement, oldest)]
                self.earlier = dict(kept[-limits.VARIANTS :])


def _credit(touch: Touch, source: Touch | None) -> Credit | None:
    if not (source and source.placement and source.variant):
        return None
    if touch.timestamp - source.timestamp > WINDOW_DAYS * DAY:
        return None
    return Credit(source.placement, source.variant, int(touch.timestamp // DAY), touch.counts)


def _names_a_list(touch: Touch) -> int:
    return int(touch.is_action and touch.placement is not None)
