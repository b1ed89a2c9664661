"""Every table of one recommender, by name."""

from typing import TypeVar

import numpy as np

from stream_rec.state.tables import Owner, Packed, Table
from stream_rec.state.vocabulary import Vocabulary

T = TypeVar("T", bound=Table)


class State:
    def __init__(self) -> None:
        self.users, self.items = Vocabulary("user"), Vocabulary("item")
        self.sequences = Vocabulary("sequence")  # of the window, by pseudonym
        self.erased = Vocabulary("erasure")  # users, by pseudonym
        self.tombstones = Vocabulary("tombstone")  # items that are gone, by id
        every = self.users, self.items, self.sequences, self.erased, self.tombstones
        self._vocabularies = {vocabulary.owner: vocabulary for vocabulary in every}
        self.tables: dict[str, Table] = {}
        for owner, vocabulary in self._vocabularies.items():
            self.tables[f"ids.{owner}s"] = vocabulary
            vocabulary.reserve(0)

    def add(self, name: str, table: T) -> T:
        self.tables[name] = table
        if vocabulary := self._vocabularies.get(table.owner):
            vocabulary.tables.append(table)
        table.grow(len(vocabulary.values) if vocabulary else 1)
        return table

    def count(self, owner: Owner) -> int:
        return 1 if owner == "stream" else self._vocabularies[owner].count

    def dump(self, name: str) -> Packed:
        table = self.tables[name]
        return table.dump(np.arange(self.count(table.owner)))

    def restore(self, name: str, rows: np.ndarray, packed: Packed) -> None:
        """Put dumped rows back at these row numbers; tables and rows may come in any order."""
        table = self.tables[name]
        if vocabulary := self._vocabularies.get(table.owner):
            vocabulary.reserve(int(rows.max(initial=-1)) + 1)
        table.restore(rows, packed)

    def track_changes(self) -> None:
        for table in self.tables.values():
            table.tracking = True

    def mark(self, steps: np.ndarray) -> None:
        """Any table may have changed in the rows of these steps' users, items and sequences."""
        if self.users.tracking:
            for vocabulary in (self.users, self.items, self.sequences):
                for table in vocabulary.tables[1:]:
                    table.mark(steps[vocabulary.owner])

    def take_changes(self, name: str) -> np.ndarray:
        """The rows of a table that have changed since the last call. A stream's always has."""
        table = self.tables[name]
        changed = table.dirty[: self.count(table.owner)] | (table.owner == "stream")
        table.dirty[:] = False
        table.epoch += 1
        return np.flatnonzero(changed)
