"""Which events a replay scores, and as what."""

from dataclasses import dataclass, field
from typing import NamedTuple

from stream_rec.events.checks import Id

from .streams import Row

NOT_CHOSEN = frozenset({"dislike", "return", "skip"})  # kinds that are learned, and never scored
SESSION_GAP = 1_800  # seconds without an event, after which a visit is over
COLD_BELOW = 5  # an item with fewer earlier events is cold
RECENT = 5  # liked items that are kept of each user, for the report's examples


class ScoringRules(NamedTuple):
    n: int
    every: int
    liked_from: float | None  # None where the stream has no ratings
    exclude_seen: str
    window: int  # events

    def is_unscored_repeat(self, user: "User", row: Row) -> bool:
        """Staying with an item is no new choice, unless the list is meant to ask for a rating."""
        if row.item in user.excluded:
            return True
        then, items = user.last_moment
        is_awaited = self.exclude_seen == "rated" and row.rating is not None
        return row.timestamp - then < SESSION_GAP and row.item in items and not is_awaited

    def labels(self, user: "User", row: Row, item_events: int) -> set[str]:
        """The measures of recall that an event counts in."""
        is_liked = self.is_liked(row)
        applies = {
            "all": row.kind not in NOT_CHOSEN,
            "purchase": row.kind == "purchase",
            "liked": is_liked,
            "repeat" if row.item in user.seen else "new": is_liked,
            "cold": is_liked and item_events < COLD_BELOW,
        }
        return {label for label, holds in applies.items() if holds}

    def is_liked(self, row: Row) -> bool:
        if row.kind in NOT_CHOSEN or self.liked_from is None:
            return row.kind not in NOT_CHOSEN
        if row.rating is None:
            return row.kind not in (None, "view")
        return row.rating >= self.liked_from


def is_excluded_by(exclude_seen: str, rating: float | None, kind: str | None = None) -> bool:
    """Whether an event takes its item off its user's list."""
    if exclude_seen == "rated":
        return rating is not None or kind in ("like", "dislike")
    return exclude_seen == "all" and kind != "skip"


@dataclass(slots=True)
class User:
    group: int
    events: int = 0
    seen: set[Id] = field(default_factory=set)
    excluded: set[Id] = field(default_factory=set)  # from their list
    recent: tuple[Id, ...] = ()  # latest first
    last_moment: tuple[float, frozenset[Id]] = (0, frozenset())  # its time and its items

    def remember(self, moment: list[Row], rules: ScoringRules) -> None:
        self.events += len(moment)
        if items := frozenset(row.item for row in moment if row.kind != "skip"):
            self.last_moment = moment[0].timestamp, items
            self.seen |= items
        if rules.exclude_seen == "all":
            self.excluded = self.seen  # one set, to save memory
        self.excluded.update(
            row.item for row in moment if is_excluded_by(rules.exclude_seen, row.rating, row.kind)
        )
        liked = [row.item for row in moment if rules.is_liked(row)]
        self.recent = tuple(dict.fromkeys([*liked, *self.recent]))[:RECENT]
