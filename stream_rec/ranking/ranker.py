"""The answering half: a user as a query in, item rows and their scores out."""

from typing import NamedTuple

import numpy as np

from stream_rec.events.checks import Id
from stream_rec.kernels.jit import distinct
from stream_rec.models.engine import Engine
from stream_rec.ranking.blender import Blender
from stream_rec.ranking.candidates import NO_ITEMS, Filter, sift
from stream_rec.ranking.features import CANDIDATES, FeatureBuilder, Views
from stream_rec.ranking.versions import Versions
from stream_rec.state.history import NOWHERE, Query
from stream_rec.state.vocabulary import UNKNOWN

CATEGORY_SCAN = 5_000  # members whose trends are compared when the models propose too few


class Ranked(NamedTuple):
    """Item rows, best first."""

    items: np.ndarray
    scores: np.ndarray


class Selection(NamedTuple):
    """A `ListRequest` in item rows."""

    n: int
    excluded: np.ndarray = NO_ITEMS  # sorted rows
    category: str | None = None


class Ranker:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.builder = builder = FeatureBuilder(engine)
        fixed = Blender.fixed(len(builder.names), builder.formula, builder.prediction)
        self.versions = Versions(fixed)
        self._newest_first = NO_ITEMS

    def top(self, query: Query, selection: Selection) -> Ranked:
        if not len(query.recent):
            return self.trending(query, selection)
        views, proposals, usual = self.builder.shortlist(query)
        if len(usual) >= selection.n and not len(selection.excluded) and selection.category is None:
            features = self.builder.describe_list(query, views, usual)
            return _best(usual, self.versions.current.ranking.score(features), selection.n)
        wanted = self._enough(query, selection, proposals, CANDIDATES)
        return _best(wanted, self._scores(views, usual, wanted), selection.n)

    def trending(self, query: Query, selection: Selection) -> Ranked:
        popularity = self.engine.popularity
        chart = distinct(popularity.propose(query).items)
        items = self._enough(query, selection, chart, len(chart))
        return _best(items, popularity.trends(items), selection.n)

    def similar(self, item: int, selection: Selection) -> Ranked:
        for model in self.engine.models if item != UNKNOWN else ():
            if (votes := model.similar(item)) is not None:
                allowed = self._sift(self.engine.history.query(UNKNOWN), selection, votes.items)
                return _best(allowed, votes.weights[_places(votes.items, allowed)], selection.n)
        return Ranked(NO_ITEMS, np.zeros(0, np.float32))

    def rank(self, query: Query, given: np.ndarray) -> Ranked:
        if not len(query.recent):
            return _best(given, self.engine.popularity.trends(given), len(given))
        views, _, usual = self.builder.shortlist(query)
        return _best(given, self._scores(views, usual, given), len(given))

    def predict(self, query: Query, item: int) -> float:
        """In stars. An unknown item is the tables' spare row, of which nothing was learned."""
        row = self.engine.state.items.count if item == UNKNOWN else item
        _, features = self.builder.describe(self.builder.consider(query), np.array([row], np.int32))
        return float(self.versions.current.rating.score(features)[0])

    def reasons(self, query: Query, items: np.ndarray) -> list[tuple[Id, ...]]:
        """For each item, the ids of the user's items that led to it."""
        id_of = self.engine.state.items.values.__getitem__
        for model in self.engine.models:
            if (reasons := model.explain(query, items)) is not None:
                rows = zip(*(map(id_of, column) for column in reasons.T.tolist()), strict=True)
                counts = (reasons != NOWHERE).sum(axis=1).tolist()
                return [ids[:count] for count, ids in zip(counts, rows, strict=True)]
        return [()] * len(items)

    def single_lists(self, query: Query, n: int) -> dict[str, Ranked]:
        """Each model's list without the others. One that proposes nothing scans the catalogue."""
        builder, selection, everything = self.builder, Selection(n), self._everything()
        allowed = self._sift(query, selection, everything)
        counts = self.engine.popularity.items.rows["met"][allowed]
        lists = {
            "popularity": _best(allowed, counts, n),
            "trending": self.trending(query, selection),
        }
        views = builder.consider(query)
        for model, view in list(zip(self.engine.models, views, strict=True))[2:]:
            items = allowed
            if model.say:
                items = self._enough(query, selection, builder.proposals(views, model), CANDIDATES)
            alone = _best(items, builder.opinion(model, view, items), n)
            lists[model.name] = alone if len(query.recent) else lists["trending"]
        return lists

    def _scores(self, views: Views, usual: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        items, features = self.builder.describe(views, usual, wanted)
        return self.versions.current.ranking.score(features)[_places(items, wanted)]

    def _enough(
        self, query: Query, selection: Selection, proposals: np.ndarray, most: int
    ) -> np.ndarray:
        """The first proposals that fit the selection, and other items if those are too few."""
        items = self._sift(query, selection, proposals, max(most, selection.n))
        if len(items) >= selection.n:
            return items
        if selection.category is None:
            others = self._sift(
                query, selection, self._everything(), len(items) + selection.n + CANDIDATES
            )
        else:
            members = self.engine.catalogue.members(selection.category)
            others = self._sift(query, selection, members, CATEGORY_SCAN)
        others = _best(
            others, self.engine.popularity.trends(others), len(items) + selection.n
        ).items
        return distinct(np.concatenate([items, others]))

    def _sift(
        self, query: Query, selection: Selection, items: np.ndarray, most: int | None = None
    ) -> np.ndarray:
        allowed: Filter = self.builder.filter(query)._replace(excluded=selection.excluded)
        if selection.category is not None:
            allowed = allowed._replace(within=self.engine.catalogue.members(selection.category))
            if not len(allowed.within):
                return NO_ITEMS
        return sift(allowed, items, len(items) if most is None else most)

    def _everything(self) -> np.ndarray:
        items = self.engine.state.items
        if len(self._newest_first) != len(items.values):
            self._newest_first = np.arange(len(items.values) - 1, -1, -1, dtype=np.int32)
        return self._newest_first[len(items.values) - items.count :]


def _best(items: np.ndarray, scores: np.ndarray, n: int) -> Ranked:
    if len(items) > 4 * max(n, CANDIDATES):
        leaders = np.sort(np.argpartition(-scores, n)[:n])
        items, scores = items[leaders], scores[leaders]
    order = (-scores).argsort(kind="stable")[:n]
    return Ranked(items[order], scores[order])


def _places(items: np.ndarray, some: np.ndarray) -> np.ndarray:
    """Where each of `some` lies among the items."""
    order = items.argsort()
    return order[np.searchsorted(items, some, sorter=order)]
