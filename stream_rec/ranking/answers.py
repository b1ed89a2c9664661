"""The verbs that read, by id. A `Recommender` and a replica both answer through this."""

import heapq
from abc import abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np

from stream_rec.events import checks, limits
from stream_rec.events.checks import Id
from stream_rec.ranking.ranker import Ranker
from stream_rec.ranking.request import ListRequest
from stream_rec.ranking.retrieval import Ranked
from stream_rec.ranking.search import search
from stream_rec.ranking.selection import Selection
from stream_rec.results import figures
from stream_rec.results.variants import CONTROL, variant_of
from stream_rec.state.cells import read_history, to_rating
from stream_rec.state.history import Query
from stream_rec.state.vocabulary import UNKNOWN
from stream_rec.verbs import Entry, Item, Page, Rated, Reads

_entry: Any = partial(tuple.__new__, Entry)  # three times as fast as calling the class


class Answers(Reads):
    def __init__(self, ranker: Ranker) -> None:
        self.ranker, self.engine, self.settings = ranker, ranker.engine, ranker.engine.settings
        self._items = ranker.engine.state.items

    @abstractmethod
    def _reading(self, user: Id | None) -> AbstractContextManager[Query]:
        """The user as a query. The tables do not change inside this context."""

    def page(self, request: ListRequest) -> Page:
        with self._reading(request.user) as query:
            return self._page(request, query)

    def rank(self, user: Id, items: Iterable[Id]) -> list[Id]:
        given = {str(item): item for item in checks.check_ids("items", items)}
        with self._reading(checks.check_id("user", user)) as query:
            rows = np.array(self._known(given.values()), np.int32)
            ranked = self.ranker.rank(
                query, rows, variant_of(user, self.settings.control) == CONTROL
            )
            ids = self._ids(ranked.items)
        return [given.pop(str(id)) for id in ids] + list(given.values())

    def predict_one(self, user: Id, item: Id) -> float:
        with self._reading(checks.check_id("user", user)) as query:
            stars = self.ranker.predict(query, self._items.find(checks.check_id("item", item)))
        return to_rating(stars, self.settings.scale)

    def history(self, user: Id) -> list[Rated]:
        with self._reading(checks.check_id("user", user)) as query:
            events = read_history(query.cells, query.log, self.settings.scale)
            ids, name = self._items.values, self.engine.history.kinds.name
            gone = set(self.engine.catalogue.removed(query.cells["item"]))
            return [
                Rated(ids[item], rating, when, name(kind))
                for item, rating, when, kind in events
                if item not in gone and ids[item] is not None
            ]

    def items(self, items: Iterable[Id]) -> list[Item]:
        ids = checks.check_ids("items", items)
        with self._reading(None):
            found = [self.engine.catalogue[self._items.find(id)] for id in ids]
        return [item._replace(attributes=deepcopy(item.attributes)) for item in found]

    def search(self, text: str, n: int = 10) -> list[Id]:
        text, n = checks.check_text("text", text, limits.ID_LENGTH), checks.check_length(n)
        with self._reading(None):
            return [self._items.values[row] for row in search(self.engine, text, n)]

    def categories(self) -> dict[str, int]:
        with self._reading(None):
            sizes = self.engine.catalogue.categories.items()
            return dict(heapq.nsmallest(limits.LIST_LENGTH, sizes, lambda c: (-c[1], c[0])))

    def results(self) -> figures.Results:
        with self._reading(None):
            return figures.summarise(self.engine.ledger.totals, self.settings.control)

    def single_lists(self, user: Id, n: int = 10) -> dict[str, list[Id]]:
        """What each model would recommend alone, and popularity and trending."""
        with self._reading(checks.check_id("user", user)) as query:
            lists = self.ranker.single_lists(query, checks.check_length(n))
            return {name: self._ids(top.items) for name, top in lists.items()}

    def _page(self, request: ListRequest, query: Query) -> Page:
        excluded = self._known(request.exclude) if request.exclude else []
        if request.item is not None:
            item = self._items.find(request.item)
            return self._described(self.ranker.similar(item, Selection.of(request, excluded)))
        if request.recent:
            query = self.engine.history.query(query.user, self._known(request.recent))
        selection = Selection.of(request, excluded)
        if variant_of(request.user, self.settings.control) == CONTROL:
            return self._described(self.ranker.trending(query, selection))._replace(variant=CONTROL)
        return self._described(self.ranker.top(query, selection), query)

    def _described(self, top: Ranked, query: Query | None = None) -> Page:
        reasons = self.ranker.reasons(query, top.items) if query else [()] * len(top.items)
        rows = top.items.tolist()
        fields = zip(
            map(self._items.values.__getitem__, rows), top.scores.tolist(), reasons, strict=True
        )
        entries, titles = list(map(_entry, fields)), self.engine.catalogue.titles(rows)
        return Page(entries, titles, personal=bool(query and len(query.recent)))

    def _known(self, items: Iterable[Id]) -> list[int]:
        return [row for row in map(self._items.find, items) if row != UNKNOWN]

    def _ids(self, rows: np.ndarray) -> list[Id]:
        return list(map(self._items.values.__getitem__, rows.tolist()))
