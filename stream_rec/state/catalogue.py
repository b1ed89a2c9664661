"""What is known of items apart from their ratings, and which of them a list may hold."""

import math
from collections import Counter

import numpy as np

from stream_rec.events import Event
from stream_rec.events.attributes import NEVER
from stream_rec.state.facts import CATEGORY, Clause, FactIndex, every_match, fact
from stream_rec.state.state import State
from stream_rec.state.tables import Fixed, Objects
from stream_rec.verbs import Item

# An item that only an unrate has named has a row, but is not listed. One that has been removed is
# hidden and has no entry.
STATUS = np.dtype([("listed", "?"), ("hidden", "?")])
BLANK = Item()


class Catalogue(Objects):
    """An `Item` for each row that has been described, with an index for filters."""

    def __init__(self, state: State) -> None:
        super().__init__("item", Item)
        self.index = FactIndex(self._facts)
        self.categories: Counter[str] = Counter()  # how many items each has
        #: Grows with every description that changes more than the attributes of a listed item.
        self.revision = 0
        self._expiries = np.zeros(0)  # empty until an item has one
        self._no_expiry = (math.inf, math.inf)  # a span of time in which nothing expires
        self._items = state.items
        state.add("catalogue.entries", self)
        self.status = state.add("catalogue.status", Fixed("item", STATUS))

    def __getitem__(self, row: int) -> Item:
        return self.values[row] or BLANK

    def titles(self, rows: list[int]) -> list[str | None]:
        return [item and item.title for item in map(self.values.__getitem__, rows)]

    def describe(self, row: int, event: Event) -> None:
        """Change the fields, and the attributes, that the event names."""
        old = self[row]
        attributes = old.attributes
        if event.attributes:
            named = {**attributes, **event.attributes}
            attributes = {name: value for name, value in named.items() if value is not None}
        new = Item(
            old.title if event.title is None else event.title,
            old.categories if event.categories is None else tuple(event.categories),
            old.hidden if event.hidden is None else event.hidden,
            old.description if event.description is None else event.description,
            attributes,
            {None: old.expires, NEVER: None}.get(event.expires, event.expires),
        )
        self.put(row, new)
        self.mark(row)
        status = True, new.hidden
        if new._replace(attributes=old.attributes) != old or self.status.rows[row].item() != status:
            self.revision += 1
            self.status.rows[row] = status
            self.status.mark(row)

    def members(self, category: str) -> np.ndarray:
        """The rows of a category's items, in ascending order."""
        matcher = self.index.matcher((Clause.any_of(CATEGORY, [category]),))
        return every_match(matcher, self._items.count)

    @property
    def expiries(self) -> np.ndarray:
        """Each row's expiry, which may be infinity; empty if no item has had one."""
        return self._expiries

    def next_expiry(self, now: float) -> float:
        """When the next item expires. Until then, no list changes by the clock."""
        since, until = self._no_expiry
        if not since <= now < until:
            until = float(self._expiries.min(initial=math.inf, where=self._expiries > now))
            self._no_expiry = now, until
        return until

    def withdrawn(self, rows: np.ndarray | int, now: float) -> np.ndarray:
        """For each row, whether the item is hidden or has expired."""
        hidden = self.status.rows["hidden"][rows]
        return hidden | (self._expiries[rows] <= now) if len(self._expiries) else hidden

    def removed(self, rows: np.ndarray) -> list[int]:
        """Those of the rows whose item has been removed, and not described since."""
        hidden = rows[self.status.rows["hidden"][rows]]
        return [row for row in hidden.tolist() if self.values[row] is None]

    def grow(self, capacity: int) -> None:
        super().grow(capacity)
        self.index.grow(capacity)
        if len(self._expiries):
            self._extend_expiries()

    def put(self, row: int, value: Item | None) -> None:
        old, new = self[row], value or BLANK
        super().put(row, value)
        if old.categories != new.categories:
            self._recount(old.categories, new.categories)
        if old.categories != new.categories or old.attributes is not new.attributes:
            self.index.changed(row)
        if old.expires != new.expires:
            self._expire(row, math.inf if new.expires is None else new.expires)

    def _recount(self, old: tuple[str, ...], new: tuple[str, ...]) -> None:
        for name in new:
            self.categories[name] += 1
        for name in old:
            self.categories[name] -= 1
            if not self.categories[name]:
                del self.categories[name]

    def _expire(self, row: int, when: float) -> None:
        if not len(self._expiries):
            self._extend_expiries()
        self._expiries[row] = when
        since, until = self._no_expiry
        if since < when < until:
            self._no_expiry = since, when

    def _extend_expiries(self) -> None:
        more = np.full(len(self.values) - len(self._expiries), math.inf)
        self._expiries = np.concatenate([self._expiries, more])

    def _facts(self, row: int) -> list[tuple[int, float]]:
        item = self[row]
        return [
            fact(name, value)
            for name, values in [(CATEGORY, item.categories), *item.attributes.items()]
            for value in (values if isinstance(values, list | tuple) else [values])
        ]
