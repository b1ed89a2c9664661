"""Reading the record out of state in a released format. Each format's layouts are frozen here."""

from collections.abc import Iterator, Mapping

import msgspec
import numpy as np

from stream_rec.events import Event
from stream_rec.state.cells import UNRATE
from stream_rec.state.history import as_events
from stream_rec.state.tables import Packed


class Format1:
    """Release 0.1.0 kept one cell for a user and an item, and no record of erasures."""

    CELL = np.dtype(
        [("item", "<i4"), ("stars", "<f4"), ("time", "<f8"), ("index", "V8"), ("flags", "u1")]
    )
    VIEWED, RATED, UNRATED = 1, 2, 4
    STATUS = np.dtype([("listed", "?"), ("hidden", "?")])
    ENTRY = tuple[str | None, list[str], bool]  # title, categories, hidden
    DEFAULT_MODELS = ("item_neighbours", "user_neighbours", "svdpp", "embedding", "puresvd")
    #: The tables whose layout has not changed since.
    KEPT = ("ids.users", "ids.items")

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._arrays = arrays

    def events(self) -> np.ndarray:
        """In time order. A cell has one time, so its view and its rating or unrate share it."""
        lengths, data = Packed.stored(self._arrays, "history.cells")
        cells = data.view(self.CELL)
        users = np.repeat(np.arange(len(lengths)), lengths // self.CELL.itemsize)
        views = as_events(users, cells["item"], np.full(len(cells), np.nan), cells["time"])
        ratings = as_events(users, cells["item"], cells["stars"], cells["time"])
        ratings["action"][cells["flags"] & self.UNRATED > 0] = UNRATE
        held = cells["flags"][:, None] & [self.VIEWED, self.RATED | self.UNRATED] > 0
        events = np.column_stack([views, ratings])[held]
        return events[events["time"].argsort(stable=True)]

    def descriptions(self) -> Iterator[Event]:
        """For each item that has an entry, and each that only erased users had met a blank one."""
        listed = Packed.stored(self._arrays, "catalogue.status").data.view(self.STATUS)["listed"]
        cells = Packed.stored(self._arrays, "history.cells").data.view(self.CELL)
        met = cells["item"][cells["flags"] & (self.VIEWED | self.RATED) > 0]
        unmet = listed & ~np.isin(np.arange(len(listed)), met)
        ids = Packed.stored(self._arrays, "ids.items").split()
        entries = Packed.stored(self._arrays, "catalogue.entries").split()
        for id, text, is_unmet in zip(ids, entries, unmet.tolist(), strict=True):
            entry = msgspec.json.decode(text, type=self.ENTRY | None)
            if entry or is_unmet:
                fields = zip(("title", "categories", "hidden"), entry or (), strict=False)
                yield Event(item=msgspec.json.decode(id), type="item", **dict(fields))
