"""The learning half: events as row numbers in, every model's tables up to date."""

from collections.abc import Callable

import numpy as np

from stream_rec.kernels.cache import announce_compiling
from stream_rec.models import Context, Model, registry
from stream_rec.models.popularity import Popularity
from stream_rec.models.user_features import UserFeatures
from stream_rec.settings import Settings
from stream_rec.state.catalogue import Catalogue
from stream_rec.state.cells import to_stars
from stream_rec.state.history import CHUNK, History
from stream_rec.state.state import State

Notes = list[np.ndarray]  # an array for each model, a row for each step


class Engine:
    def __init__(self, settings: Settings) -> None:
        announce_compiling()
        self.settings = settings
        self.state = State()
        self.history = History(self.state)
        self.catalogue = Catalogue(self.state)
        self.liked_from = float(np.float32(to_stars(settings.liked_from, settings.scale)))
        context = Context(settings, self.state, self.history, self.catalogue, self.liked_from)
        self.popularity = Popularity(context)
        self.models: list[Model] = [
            UserFeatures(context),
            self.popularity,
            *registry.build(context),
        ]
        self._notes = [np.zeros(CHUNK, model.note) for model in self.models]
        self.changes = 0  # counts whatever may alter a list
        #: Called with each batch of own events and their steps, to teach them. Replace it to
        #: pass steps on to other learners, or to switch off a side.
        self.on_steps: Callable[[np.ndarray, np.ndarray, Notes], None] = self._teach_own

    def learn(self, events: np.ndarray) -> None:
        """Learn `history.EVENT` records in order."""
        while len(events):
            taken, steps = self.history.record(events)
            self.on_steps(events[:taken], steps, self._notes)
            events = events[taken:]

    def teach(self, steps: np.ndarray, notes: Notes) -> None:
        """Each model takes the whole batch in turn, which keeps its tables in the CPU's cache."""
        if not len(steps):
            return
        self.changes += 1
        self.state.mark(steps)
        for model, own_notes in zip(self.models, notes, strict=True):
            model.learn(steps, own_notes)

    def describe_item(
        self, item: int, title: str | None, categories: list[str] | None, hidden: bool | None
    ) -> None:
        self.changes += 1
        self.catalogue.describe(item, title, categories, hidden)
        for model in self.models:
            model.item_described(item)

    def forget(self, user: int) -> None:
        self.changes += 1
        for model in self.models:
            model.forget(user)
        self.state.users.erase(np.array([user]))

    def users_moved(self) -> None:
        """Call after erasing or restoring many users' rows under new numbers."""
        for model in self.models:
            model.users_moved()

    def _teach_own(self, events: np.ndarray, steps: np.ndarray, notes: Notes) -> None:
        self.teach(steps, notes)
