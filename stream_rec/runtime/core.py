"""One recommender's engine, ranker and examples. Events from every interface are learned here."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, groupby
from typing import Any

import numpy as np

from stream_rec.events import Event, frames
from stream_rec.events.kinds import RATED
from stream_rec.models.engine import Engine
from stream_rec.models.updates import TAUGHT, Change, Description, NewItems, Removal
from stream_rec.ranking.examples import Examples
from stream_rec.ranking.ranker import Ranker
from stream_rec.results.ledger import PURCHASE
from stream_rec.runtime import erasure
from stream_rec.runtime.retention import Retention
from stream_rec.settings import Settings
from stream_rec.state.cells import UNRATE, to_stars
from stream_rec.state.history import as_events

INTERACTIONS = ("rating", "unrate", "shown")  # the types of event that are learned in batches
SLICE = 1 << 18  # rows of a frame that are turned into events at a time


class Core:
    """What a model file holds. It is for one thread, and it trains nothing by itself."""

    def __init__(self, settings: Settings, fits_inline: bool = True) -> None:
        self.settings = settings
        self.engine = Engine(settings, fits_inline)
        self.state = self.engine.state
        self.ranker = Ranker(self.engine)
        self.examples = Examples(self.ranker.builder)
        self.retention = Retention(self.engine, self.examples)
        #: False for one of several learners, which free items and users outside `apply`.
        self.is_alone = True
        #: Plain JSON that is saved with the model, such as Kafka offsets.
        self.extras: dict[str, Any] = {}
        self.redated: dict[str, float] = {}  # saved for the `Clock` that dates its events

    def apply(
        self, events: Sequence[Event], backlog: int | None = 0, offsets: Sequence[int] = ()
    ) -> None:
        """Learn checked and dated events in order.

        `backlog` events are known to follow, so examples that those would push out are not logged;
        None logs no examples. `offsets` are the events' places in their log, or `TAUGHT`.
        """
        start, offsets = 0, offsets or range(len(events))
        for interactions, run in groupby(event.type in INTERACTIONS for event in events):
            part = slice(start, start := start + len(list(run)))
            if interactions:
                kept, places = erasure.unerased(self.engine.erasures, events[part], offsets[part])
                times = (event.timestamp * (event.type != "shown") for event in kept)
                for period in self._periods(times, places):
                    self._apply_interactions(kept[period], places[period], backlog)
            else:
                for event, offset in zip(events[part], offsets[part], strict=True):
                    self._apply_other(event, offset)

    def learn_columns(self, ratings: frames.Ratings) -> None:
        ratings = erasure.unerased_columns(self.engine.erasures, ratings)
        for period in self._periods(ratings.times, range(len(ratings.times))):
            self._learn_columns(erasure.only(ratings, period), len(ratings.times) - period.stop)

    def _periods(self, times: Iterable[float], offsets: Sequence[int]) -> Iterator[slice]:
        """Parts of the events. Between two, what has been idle or expired by then is freed."""
        if not (self.is_alone and self.retention.keeps_time):
            yield slice(0, len(offsets))
            return
        times = np.fromiter(times, float)
        for part, is_new in self.retention.periods(times):
            if is_new:
                self._change(self.retention.tend(float(times[part.start])), offsets[part.start])
            yield part

    def _change(self, changes: Iterable[Change], offset: int) -> None:
        for change in changes:
            self.engine.change(change, offset)

    def _learn_columns(self, ratings: frames.Ratings, backlog: int) -> None:
        users, items = self.state.users, self.state.items
        user_rows, item_rows = users.add_all(*ratings.users), items.add_all(*ratings.items)
        for start in range(0, len(ratings.times), SLICE):
            part = slice(start, start + SLICE)
            rows = user_rows[ratings.users.codes[part]], item_rows[ratings.items.codes[part]]
            stars = to_stars(ratings.ratings[part], self.settings.scale)
            events = as_events(*rows, stars, ratings.times[part])
            if ratings.kinds:
                codes = np.array(list(map(self.engine.history.kinds.add, ratings.kinds.distinct)))
                events["kind"] = codes[ratings.kinds.codes[part]]
            self.learn(events, backlog + len(ratings.times) - start - len(events))
        if ratings.kinds and self.engine.ledger.totals.variants:
            self._count_results((event, 0) for event in ratings.events())

    def _apply_interactions(
        self, events: Sequence[Event], offsets: Sequence[int], backlog: int | None
    ) -> None:
        """Results are counted after the models have learned, so that they cut no batch short."""
        taught = events, offsets
        if any(event.type == "shown" for event in events):
            for event in events:  # users get their rows in one order, wherever a batch ends
                self.state.users.add(event.user)
            kept = [event.type != "shown" for event in events]
            taught = list(compress(events, kept)), list(compress(offsets, kept))
        items, known = self.state.items, len(self.state.items.rows)
        rows = self._rows(*taught)
        if self.engine.updates is not None and len(items.rows) > known:
            self.engine.change(NewItems(items.latest(len(items.rows) - known)), offsets[0])
        self.learn(rows, backlog)
        self._count_results(zip(events, offsets, strict=True))

    def _count_results(self, events: Iterable[tuple[Event, int]]) -> None:
        for event, offset in events:
            if event.placement or event.kind == PURCHASE:
                change = self.engine.ledger.count(event)
                if change and offset != TAUGHT:
                    self.engine.change(change, offset)

    def _rows(self, events: Sequence[Event], offsets: Sequence[int]) -> np.ndarray:
        state, add_kind = self.state, self.engine.history.kinds.add
        users = state.users.add_each([event.user for event in events])
        items = state.items.add_each([event.item for event in events])
        stars = to_stars(np.array([event.rating for event in events], float), self.settings.scale)
        kinds = [add_kind(event.kind) if event.kind else RATED for event in events]
        rows = as_events(users, items, stars, [event.timestamp for event in events], kinds)
        rows["offset"] = offsets
        rows["action"][[at for at, event in enumerate(events) if event.type == "unrate"]] = UNRATE
        return rows

    def learn(self, events: np.ndarray, backlog: int | None) -> None:
        """Learn `history.EVENT` records, whose ids have their rows."""
        if self.settings.blend and backlog is not None:
            self.examples.learn(events, backlog)
        else:
            self.engine.learn(events)

    def _apply_other(self, event: Event, offset: int) -> None:
        if event.type == "forget":
            erasure.erase(self.engine, self.examples, event, offset)
        elif offset == TAUGHT:
            return
        elif event.type == "remove":
            if self.is_alone:
                self.engine.change(Removal([event.item]), offset)
        else:
            self.engine.change(Description(event), offset)
            if self.is_alone:
                self._change(self.retention.after_edits(self.engine.turnover.edits - 1), offset)
