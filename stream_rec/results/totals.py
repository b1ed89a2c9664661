"""The sums over all users. They name nobody, and their size is bounded."""

from typing import NamedTuple

from msgspec import Struct

from stream_rec.events import limits

DAYS_KEPT = 90  # of daily figures. Sums that have been idle for longer may be dropped


class Counts(NamedTuple):
    shown: int = 0
    clicks: int = 0
    purchases: int = 0
    worth: float = 0.0

    def plus(self, other: "Counts") -> "Counts":
        return Counts._make(a + b for a, b in zip(self, other, strict=True))

    def times(self, other: "Counts") -> "Counts":
        return Counts._make(a * b for a, b in zip(self, other, strict=True))

    def negated(self) -> "Counts":
        return Counts._make(-a for a in self)


class Increment(Struct, array_like=True):
    """What one user adds to one variant of one placement, on one day."""

    placement: str
    variant: str
    day: int
    counts: Counts
    squares: Counts  # the growth of the squares of the user's sums
    is_new: bool  # the user is new to the variant,
    is_new_today: bool  # or to this day of it,
    has_switched: bool  # or comes from another variant of the placement


class Counted(Struct, tag=True):
    """The item side of a shown list, a click or a purchase."""

    increments: list[Increment]
    unmatched: int = 0  # the change in the number of clicks that follow no shown list


class Total(Struct, array_like=True):
    placement: str
    variant: str
    first_day: int
    users: int = 0
    switched: int = 0
    sums: Counts = Counts()
    squares: Counts = Counts()  # of each user's sums, for the variance between users
    days: dict[int, tuple[int, Counts]] = {}  # users and counts

    def add(self, increment: Increment) -> None:
        self.first_day = min(self.first_day, increment.day)
        self.users += increment.is_new
        self.switched += increment.has_switched
        self.sums = self.sums.plus(increment.counts)
        self.squares = self.squares.plus(increment.squares)
        users, counts = self.days.get(increment.day, (0, Counts()))
        self.days[increment.day] = users + increment.is_new_today, counts.plus(increment.counts)
        if len(self.days) > DAYS_KEPT:
            del self.days[min(self.days)]


class Totals(Struct):
    variants: list[Total] = []
    unmatched: int = 0
    overflow: int = 0  # increments that found no room

    def add(self, change: Counted) -> None:
        self.unmatched += change.unmatched
        for increment in change.increments:
            if total := self._find(increment) or self._open(increment):
                total.add(increment)
            else:
                self.overflow += 1

    def _find(self, increment: Increment) -> Total | None:
        names = increment.placement, increment.variant
        return next((t for t in self.variants if (t.placement, t.variant) == names), None)

    def _open(self, increment: Increment) -> Total | None:
        if len(self.variants) >= limits.VARIANTS:
            self.variants = [t for t in self.variants if max(t.days) >= increment.day - DAYS_KEPT]
        if len(self.variants) >= limits.VARIANTS:
            return None
        self.variants.append(Total(increment.placement, increment.variant, increment.day))
        return self.variants[-1]
