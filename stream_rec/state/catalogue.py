"""What is known of items apart from their ratings, and which of them a list may hold."""

from collections import defaultdict

import numpy as np

from stream_rec.state.state import State
from stream_rec.state.tables import Fixed, Objects
from stream_rec.verbs import Item

# An item that only an unrate has named has a row, but is not listed.
STATUS = np.dtype([("listed", "?"), ("hidden", "?")])
_NOTHING = np.zeros(0, np.int32)


class Catalogue(Objects):
    """An `Item` for each row that has been described, with an index by category."""

    def __init__(self, state: State) -> None:
        super().__init__("item", Item)
        self._members: defaultdict[str, set[int]] = defaultdict(set)
        self._sorted_members: dict[str, np.ndarray] = {}
        state.add("catalogue.entries", self)
        self.status = state.add("catalogue.status", Fixed("item", STATUS))

    def __getitem__(self, row: int) -> Item:
        return self.values[row] or Item()

    def titles(self, rows: list[int]) -> list[str | None]:
        return [item and item.title for item in map(self.values.__getitem__, rows)]

    def describe(
        self, row: int, title: str | None, categories: list[str] | None, hidden: bool | None
    ) -> None:
        """Change the fields that are not None."""
        old = self[row]
        new = Item(
            old.title if title is None else title,
            old.categories if categories is None else tuple(categories),
            old.hidden if hidden is None else hidden,
        )
        self.put(row, new)
        self.status.rows[row] = (True, new.hidden)
        self.mark(row)
        self.status.mark(row)

    def members(self, category: str) -> np.ndarray:
        """The rows of a category's items, in ascending order."""
        if category not in self._members:
            return _NOTHING
        if category not in self._sorted_members:
            self._sorted_members[category] = np.array(sorted(self._members[category]), np.int32)
        return self._sorted_members[category]

    def put(self, row: int, value: Item | None) -> None:
        for category in {*self[row].categories} ^ {*(value or Item()).categories}:
            self._members[category] ^= {row}
            self._sorted_members.pop(category, None)
            if not self._members[category]:
                del self._members[category]
        super().put(row, value)
