"""The learning half: events as row numbers in, every model's tables up to date."""

import numpy as np

from stream_rec.kernels.cache import announce_compiling
from stream_rec.models import Context, Model, registry
from stream_rec.models.popularity import Popularity
from stream_rec.models.updates import Change, Update
from stream_rec.models.user_features import UserFeatures
from stream_rec.results.ledger import Ledger
from stream_rec.results.totals import Counted
from stream_rec.settings import Settings
from stream_rec.state.catalogue import Catalogue
from stream_rec.state.cells import to_stars
from stream_rec.state.history import CHUNK, STEP, History
from stream_rec.state.state import State
from stream_rec.state.vocabulary import UNKNOWN

Notes = list[np.ndarray]  # an array for each model, a row for each step


class Engine:
    def __init__(self, settings: Settings) -> None:
        announce_compiling()
        self.settings = settings
        self.state = State()
        self.history = History(self.state)
        self.catalogue = Catalogue(self.state)
        self.ledger = Ledger(self.state, settings)
        self.liked_from = float(np.float32(to_stars(settings.liked_from, settings.scale)))
        context = Context(settings, self.state, self.history, self.catalogue, self.liked_from)
        self.popularity = Popularity(context)
        self.models: list[Model] = [
            UserFeatures(context),
            self.popularity,
            *registry.build(context),
        ]
        self._notes = [np.zeros(CHUNK, model.note) for model in self.models]
        notes = [(f"note{at}", model.note) for at, model in enumerate(self.models)]
        self.wire = np.dtype([("step", STEP), *notes])
        self.changes = 0  # counts whatever may alter a list
        #: A list, where other processes follow this engine: the item side of its own events.
        self.updates: list[Update] | None = None

    def learn(self, events: np.ndarray) -> None:
        """Learn `history.EVENT` records in order."""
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
            notes = [content[f"note{at}"].copy() for at in range(len(self.models))]
            self._teach(content["step"].copy(), notes)
            return
        if isinstance(content, Counted):  # which alters no list
            self.ledger.add(content)
            return
        self.changes += 1
        event = content.event
        row = self.state.items.add(event.item)
        self.catalogue.describe(row, event)
        for model in self.models:
            model.item_described(row)

    def forget(self, user: int) -> None:
        self.changes += 1
        for model in self.models:
            model.forget(user)
        self.state.users.erase(np.array([user]))

    def users_moved(self) -> None:
        """Call after erasing or restoring many users' rows under new numbers."""
        for model in self.models:
            model.users_moved()

    def _teach(self, steps: np.ndarray, notes: Notes) -> None:
        """Each model takes the whole batch in turn, which keeps its tables in the CPU's cache."""
        if not len(steps):
            return
        self.changes += 1
        self.state.mark(steps)
        for model, own_notes in zip(self.models, notes, strict=True):
            model.learn(steps, own_notes)

    def _packed(self, steps: np.ndarray) -> np.ndarray:
        packed = np.zeros(len(steps), self.wire)
        packed["step"] = steps
        packed["step"]["user"], packed["step"]["user_side"] = UNKNOWN, False
        for at, notes in enumerate(self._notes):
            packed[f"note{at}"] = notes[: len(steps)]
        return packed if steps["item_side"].all() else packed[steps["item_side"]]
