"""The learning half: events as row numbers in, every model's tables up to date."""

import math
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np

from stream_rec.events import limits
from stream_rec.kernels.cache import announce_compiling
from stream_rec.models import Context, Model, fits, registry
from stream_rec.models.fits import Fits
from stream_rec.models.popularity import Popularity
from stream_rec.models.updates import Change, Erasure, Idle, NewItems, Removal, Update
from stream_rec.models.user_features import UserFeatures
from stream_rec.results.ledger import Ledger
from stream_rec.results.totals import Counted
from stream_rec.settings import Settings
from stream_rec.state.catalogue import Catalogue
from stream_rec.state.cells import to_stars
from stream_rec.state.erasures import Erasures
from stream_rec.state.history import CHUNK, STEP, History
from stream_rec.state.state import State
from stream_rec.state.tables import Fixed
from stream_rec.state.turnover import Turnover
from stream_rec.state.vocabulary import UNKNOWN
from stream_rec.state.window import Window

Notes = list[np.ndarray]  # an array for each model, a row for each step


class Engine:
    def __init__(self, settings: Settings, fits_inline: bool = True) -> None:
        """Without `fits_inline`, a trainer runs `fit_job`."""
        announce_compiling()
        self.settings, self.fits_inline = settings, fits_inline
        self.state = State()
        self.history = History(self.state, settings)
        self.window = Window(self.state, self._drop_sequences)
        self._due = self.state.add(fits.DUE, Fixed("stream", fits.SCHEDULE))
        self._due.fitted = True
        self.catalogue = Catalogue(self.state)
        self.erasures = Erasures(self.state)
        self.turnover = Turnover(self.state, self.catalogue, self.history)
        self.ledger = Ledger(self.state, settings)
        self.liked_from = float(np.float32(to_stars(settings.liked_from, settings.scale)))
        context = Context(
            settings, self.state, self.history, self.catalogue, self.liked_from, self.window
        )
        self.popularity = Popularity(context)
        self.models: list[Model] = [
            UserFeatures(context),
            self.popularity,
            *registry.build(context),
        ]
        self._notes = [np.zeros(CHUNK, model.note) for model in self.models]
        notes = [(f"note{at}", model.note) for at, model in enumerate(self.models)]
        self.wire = np.dtype([("step", STEP), ("kind", f"S{limits.KIND_BYTES}"), *notes])
        self.changes = 0  # counts whatever may alter a list
        #: A list, where other processes follow this engine: the item side of its own events.
        self.updates: list[Update] | None = None
        #: Likewise the user side: the events that the histories were given.
        self.recorded: list[np.ndarray] | None = None

    def learn(self, events: np.ndarray) -> None:
        """Learn `history.EVENT` records in order."""
        if self.recorded is not None and len(events):
            self.recorded.append(events)
        self.turnover.stamp(events["user"])
        while len(events):
            taken, steps = self.history.record(events)
            self._teach(steps, self._notes)
            if self.updates is not None and len(packed := self._packed(steps)):
                self.updates.append(Update(int(packed["step"]["offset"][-1]), packed))
            events = events[taken:]

    def change(self, change: Change, offset: int) -> None:
        """Make the change that one of this engine's own events asks for."""
        self.follow(change)
        if self.updates is not None:
            self.updates.append(Update(offset, change))

    def follow(self, content: np.ndarray | Change) -> None:
        """Learn an update's content, which may be another engine's."""
        if isinstance(content, np.ndarray):
            for name in dict.fromkeys(content["kind"].tolist()):
                self.history.kinds.add(name.decode() or None)
            notes = [content[f"note{at}"].copy() for at in range(len(self.models))]
            self._teach(content["step"].copy(), notes)
            return
        if isinstance(content, Counted):  # which alters no list
            self.ledger.add(content)
            return
        if isinstance(content, NewItems):
            for item in content.items:
                self.state.items.add(item)
            return
        self.changes += 1
        if isinstance(content, Erasure):
            self.window.erase(content.pseudonym, math.inf if content.time is None else content.time)
            if content.time is not None:
                self.erasures.add(content.pseudonym, content.time)
            return
        if isinstance(content, Idle):
            self.window.drop_idle(content.since)
        elif isinstance(content, Removal):
            self._remove(content)
        else:
            row = self.state.items.add(content.event.item)
            self.catalogue.describe(row, content.event)
            self.turnover.stream.rows["edits"] += 1
            self._described(row)

    def forget(self, *users: int) -> None:
        self.changes += 1
        for model, user in product(self.models, users):
            model.forget(user)
        self.state.users.erase(np.array(users))

    def unlisted_kinds(self) -> list[str]:
        """Kinds that the stream has shown and the setting `kinds` lacks. They count as views."""
        return sorted(set(self.history.kinds.names.values()) - self.settings.kinds.keys())

    @property
    def fits_due(self) -> bool:
        return self.history.steps >= max(int(self._due.rows["steps"][0]), CHUNK)

    def fit_job(self) -> Callable[[], Fits]:
        """The batch fits, which may run in another process. They read only the item side."""
        jobs = {model.name: job for model in self.models if (job := model.fit_job())}
        return partial(fits.run, jobs | {"fits": self.turnover.fit_job()}, self.history.steps)

    def fits(self) -> Fits:
        return Fits.of(self.state)

    def install(self, fits: Fits) -> None:
        self.changes += 1
        fits.install(self.state)
        self.turnover.sweep_fits()

    def _teach(self, steps: np.ndarray, notes: Notes) -> None:
        """Each model takes the whole batch in turn, which keeps its tables in the CPU's cache.

        A batch ends at each multiple of CHUNK, so that upkeep does not depend on how it was cut.
        """
        while len(steps):
            count = self.history.steps
            some = steps[: CHUNK - count % CHUNK]
            self.changes += 1
            self.history.advance(some)
            self.window.learn(some, count)
            self.state.mark(some)
            for model, own_notes in zip(self.models, notes, strict=True):
                model.learn(some, own_notes)
            if self.history.steps // CHUNK > count // CHUNK:
                self._keep_up()
            if len(steps := steps[len(some) :]):
                notes = [own_notes[len(some) :] for own_notes in notes]

    def _keep_up(self) -> None:
        self.window.trim()
        if self.fits_inline and self.fits_due:
            self.install(self.fit_job()())

    def _described(self, row: int) -> None:
        for model in self.models:
            model.item_described(row)

    def _remove(self, removal: Removal) -> None:
        turnover = self.turnover
        for id in removal.items:
            if (row := turnover.retire(id, removal.expired)) != UNKNOWN:
                self._described(row)
        if turnover.dead >= turnover.worth_sweeping:
            freed = turnover.items.rows["dead"].copy()
            self.window.drop_items(freed)
            for model in self.models:
                model.items_freed(freed)
            turnover.free(np.flatnonzero(freed))

    def _drop_sequences(self, rows: np.ndarray) -> None:
        for model in self.models:
            model.sequences_dropped(rows)

    def _packed(self, steps: np.ndarray) -> np.ndarray:
        packed = np.zeros(len(steps), self.wire)
        packed["step"] = steps
        packed["step"]["user"], packed["step"]["user_side"] = UNKNOWN, False
        packed["step"]["sequence"] = UNKNOWN  # each follower has its own rows
        for code in set(steps["kind"].tolist()) & self.history.kinds.names.keys():
            packed["kind"][steps["kind"] == code] = self.history.kinds.name(code).encode()
        for at, notes in enumerate(self._notes):
            packed[f"note{at}"] = notes[: len(steps)]
        return packed if steps["item_side"].all() else packed[steps["item_side"]]
