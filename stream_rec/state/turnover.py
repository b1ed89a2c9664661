"""How an item's row ends, and is used again.

    live ── removed, or expired ──► dead ── swept ──► free ── a new id ──► live

A dead row has no id and is in no list, but histories and models still name it. Once enough rows
are dead, a sweep takes them out of every table and starts a new generation. Whatever was stored or
sent in an earlier generation may name a row that has been freed since, and is swept as it arrives.

The id leaves a tombstone, so that a late event does not bring the item back into lists.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from stream_rec.events.checks import Id
from stream_rec.state.catalogue import Catalogue
from stream_rec.state.history import NOWHERE, History
from stream_rec.state.state import State
from stream_rec.state.sweeping import sweep_histories
from stream_rec.state.tables import Fixed
from stream_rec.state.vocabulary import DEAD, UNKNOWN
from stream_rec.verbs import Item

LEAST_SWEPT = 256  # rows
SWEPT_SHARE = 8  # a sweep reads every history, so it waits until one row in so many is dead
TOMBSTONES = 16_000  # the latest are kept; or as many as there are item rows

ITEM = np.dtype([("dead", "?"), ("freed", "i4")])  # the generation that began when it last was
USER = np.dtype([("generation", "i4"), ("active", "f8")])  # see `runtime.retention` for `active`
TOMBSTONE = np.dtype([("number", "i8"), ("expires", "f8")])  # NaN if it was removed
STREAM = np.dtype([("generation", "i4"), ("dead", "i8"), ("buried", "i8"), ("edits", "i8")])
FIT = np.dtype([("generation", "i4")])


class Turnover:
    def __init__(self, state: State, catalogue: Catalogue, history: History) -> None:
        self._state, self._catalogue, self._history = state, catalogue, history
        self.items = state.add("turnover.items", Fixed("item", ITEM))
        self.users = state.add("turnover.users", Fixed("user", USER))
        self.stream = state.add("turnover.stream", Fixed("stream", STREAM))
        self._tombstones = state.add("turnover.tombstones", Fixed("tombstone", TOMBSTONE))
        self._fit = state.add("fits.generation", Fixed("stream", FIT))
        self._fit.fitted = True
        state.items.on_add = self._heed_tombstone

    @property
    def generation(self) -> int:
        return self.stream.value("generation")

    @property
    def dead(self) -> int:
        """How many rows are."""
        return self.stream.value("dead")

    @property
    def edits(self) -> int:
        """How many descriptions there have been."""
        return self.stream.value("edits")

    @property
    def worth_sweeping(self) -> int:
        return max(LEAST_SWEPT, self._state.items.count // SWEPT_SHARE)

    def retire(self, id: Id, expired: bool) -> int:
        """Take the id from its row, and return the row or UNKNOWN."""
        ids, catalogue = self._state.items, self._catalogue
        row = ids.find(id)
        self._bury(id, catalogue[row].expires if expired else None)
        if row != UNKNOWN:
            ids.put(row, DEAD)
            catalogue.put(row, None)
            catalogue.status.rows[row] = (False, True)  # hidden, as a step under way would list it
            catalogue.revision += 1
            self.items.rows["dead"][row] = True
            self.stream.rows["dead"] += 1
            for table in (ids, catalogue, catalogue.status, self.items):
                table.mark(row)
        return row

    def overdue(self, now: float) -> list[Id]:
        """The items that have expired, or came back from a tombstone, if they fill a sweep."""
        catalogue, count = self._catalogue, self._state.items.count
        rows = catalogue.removed(np.flatnonzero(~self.items.rows["dead"][:count]))
        rows += np.flatnonzero(catalogue.expiries[:count] <= now).tolist()
        enough = len(rows) + self.dead >= self.worth_sweeping
        return [self._state.items.values[row] for row in rows] if enough else []

    def free(self, rows: np.ndarray) -> None:
        """The end of a sweep, once the window and the models have let go of the dead rows."""
        self._state.items.erase(rows)
        self.stream.rows["dead"] = 0
        self.stream.rows["generation"] += 1
        self.items.rows["freed"][rows] = self.generation
        self.catch_up(np.arange(self._state.users.count))

    def catch_up(self, users: np.ndarray) -> None:
        """Sweep these users' histories. Call it after restoring their rows."""
        if not (generation := self.generation):
            return
        history, generations = self._history, self.users.rows["generation"]
        if len(behind := users[generations[users] < generation].astype(np.int64)):
            tables = history.cells.pool, history.log.pool, history.totals.rows
            changed = sweep_histories(*tables, self.items.rows, self.users.rows, behind)
            generations[behind] = generation
            for table in (*history.tables.values(), self.users):
                table.mark(changed)

    def stamp(self, users: np.ndarray) -> None:
        """Before they learn: a new user is of the present generation."""
        if generation := self.generation:
            generations = self.users.rows["generation"]
            generations[users] = np.maximum(generations[users], generation)

    def current(self, packed: np.ndarray, generation: int) -> np.ndarray:
        """Another learner's steps of that generation, without the rows that were freed since."""
        if generation >= self.generation:
            return packed
        gone = self.items.rows["freed"] > generation
        packed = packed[~gone[packed["step"]["item"]]]
        steps = packed["step"]
        stale = gone[steps["recent"]].any(axis=1)
        steps["depth"][stale], steps["recent"][stale] = 0, NOWHERE
        return packed

    def fit_job(self) -> Any:
        """Goes with the models' batch fits, to tell their generation."""
        return partial(dict, generation=np.array([(self.generation,)], FIT))

    def sweep_fits(self) -> None:
        rows = np.flatnonzero(self.items.rows["freed"] > self._fit.rows["generation"][0])
        for table in self._state.items.tables:
            if table.fitted:
                table.clear(rows)

    def _bury(self, id: Id, expires: float | None) -> None:
        buried, tombstones = self._state.tombstones, self._tombstones
        row = buried.add(id)
        self.stream.rows["buried"] += 1
        number = self.stream.rows["buried"][0]
        tombstones.rows[row] = number, math.nan if expires is None else expires
        tombstones.mark(row)
        most = max(TOMBSTONES, self._state.items.count)
        if len(buried.rows) > most + most // SWEPT_SHARE:
            latest_first = np.argsort(-tombstones.rows["number"])
            buried.erase(latest_first[most : len(buried.rows)])

    def _heed_tombstone(self, id: Id, row: int) -> None:
        """An expired item is still expired, and a removed one is hidden until it is described."""
        buried, catalogue = self._state.tombstones, self._catalogue
        if not buried.rows or (tombstone := buried.find(id)) == UNKNOWN:
            return
        expires = float(self._tombstones.rows["expires"][tombstone])
        buried.erase(np.array([tombstone]))
        if math.isnan(expires):
            catalogue.status.rows["hidden"][row] = True
            catalogue.status.mark(row)
        else:
            catalogue.put(row, Item(expires=expires))
            catalogue.mark(row)
