"""The answering half: a user as a query in, item rows and their scores out."""

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np

from stream_rec.events.checks import Id
from stream_rec.kernels.jit import distinct, numbered
from stream_rec.models.base import NO_VOTES, Votes
from stream_rec.models.content import Content
from stream_rec.models.engine import Engine
from stream_rec.ranking.candidates import CANDIDATES
from stream_rec.ranking.exploration import explored
from stream_rec.ranking.features import FeatureBuilder
from stream_rec.ranking.pages import page_of
from stream_rec.ranking.pipeline import Shortlist
from stream_rec.ranking.retrieval import NOTHING, Ranked, Retrieval, best
from stream_rec.ranking.selection import Selection
from stream_rec.ranking.versions import Versions
from stream_rec.state.history import Query
from stream_rec.state.vocabulary import DEAD, UNKNOWN

NAMELESS = {None, DEAD}  # the ids of NOWHERE, which is the spare row, and of a removed item


class Ranker:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.builder = FeatureBuilder(engine)
        self.versions = Versions(self.builder.fixed)
        self._content = next((model for model in engine.models if isinstance(model, Content)), None)
        #: The time by which items expire. A replay puts the stream's in its place.
        self.clock: Callable[[], float] = time.time

    def top(self, query: Query, selection: Selection) -> Ranked:
        if not len(query.recent):
            return self._charted(query, selection, self.engine.popularity.welcome)
        shortlist = *_, usual, features = self.builder.shortlist(query, selection.seen)
        first_block = max(selection.n, CANDIDATES) <= len(usual) and selection.is_plain
        if first_block and self._clocks_agree(query, usual):
            return best(usual, self.versions.current.ranking.score(features), selection.n)
        retrieval = self._retrieval(query, selection)
        return self._page(self._personal(retrieval, shortlist), query, selection, retrieval)

    def trending(self, query: Query, selection: Selection) -> Ranked:
        return self._charted(query, selection, self.engine.popularity.trends)

    def similar(self, item: int, selection: Selection) -> Ranked:
        """The item's neighbours. Under a filter, the list of a visitor who saw it fills up."""
        if item == UNKNOWN:
            return NOTHING
        items, weights = self._neighbours(item)
        excluded = np.sort(np.append(selection.excluded, np.int32(item)))
        nobody = self.engine.history.query(UNKNOWN)
        retrieval = self._retrieval(nobody, selection._replace(excluded=excluded))
        score = _multiplied(lambda some: weights[_places(items, some)])
        blocks = retrieval.blocks(items, score, len(items), fill=False)
        wants_visitor = selection.clauses or selection.explore
        visitor = self.engine.history.query(UNKNOWN, [item]) if wants_visitor else nobody
        if selection.clauses:
            blocks = chain(blocks, self._later(visitor, retrieval))
        return self._page(blocks, visitor, selection, retrieval)

    def rank(self, query: Query, given: np.ndarray, by_trend: bool = False) -> Ranked:
        """Items that are hidden or have expired come last."""
        if by_trend:
            scores = self.engine.popularity.trends(given)
        elif len(query.recent):
            scores = self.versions.current.ranking.score(self.builder.describe(query, given))
        else:
            scores = self.engine.popularity.welcome(given)
        order = np.lexsort((-scores, self.engine.catalogue.withdrawn(given, self.clock())))
        return Ranked(given[order], scores[order])

    def predict(self, query: Query, item: int) -> float:
        """In stars. An unknown item is the tables' spare row, of which nothing was learned."""
        row = self.engine.state.items.count if item == UNKNOWN else item
        features = self.builder.describe_rating(query, row)
        return float(self.versions.current.rating.score(features)[0])

    def reasons(self, query: Query, items: np.ndarray) -> list[tuple[Id, ...]]:
        """For each item, the ids of the user's items that led to it."""
        ids = self.engine.state.items.values
        for model in self.engine.models:
            if (reasons := model.explain(query, items)) is not None:
                columns = [map(ids.__getitem__, column) for column in reasons.T.tolist()]
                rows = zip(*columns, strict=True)
                return [row if NAMELESS.isdisjoint(row) else _named(row) for row in rows]
        return [()] * len(items)

    def single_lists(self, query: Query, n: int) -> dict[str, Ranked]:
        """Each model's list without the others. One that proposes nothing scans the catalogue."""
        pipeline, selection = self.builder.pipeline, Selection(n)
        retrieval = self._retrieval(query, selection)
        allowed = retrieval.newest(self.engine.state.items.count)
        counts = self.engine.popularity.items.rows["met"][allowed]
        lists = {
            "popularity": _leaders(allowed, counts, n),
            "trending": self.trending(query, selection),
        }
        for model in self.engine.models[2:]:
            items, view = allowed, model.consider(query)
            if model.say:
                items = retrieval.take(pipeline.proposals(model, view), max(n, CANDIDATES), n)
            alone = _leaders(items, pipeline.opinion(model, view, items), n)
            lists[model.name] = alone if len(query.recent) else lists["trending"]
        return lists

    def _clocks_agree(self, query: Query, usual: np.ndarray) -> bool:
        """Whether the candidates by the stream's clock are also those by the ranker's."""
        catalogue = self.engine.catalogue
        if not len(catalogue.expiries):
            return True
        return (now := self.clock()) >= query.now and not catalogue.withdrawn(usual, now).any()

    def _charted(
        self, query: Query, selection: Selection, score: Callable[[np.ndarray], np.ndarray]
    ) -> Ranked:
        retrieval = self._retrieval(query, selection)
        chart = self.engine.popularity.chart
        blocks = retrieval.blocks(chart, _multiplied(score), max(len(chart), CANDIDATES))
        return self._page(blocks, query, selection, retrieval)

    def _scores(self, shortlist: Shortlist, wanted: np.ndarray) -> np.ndarray:
        score, places = self.versions.current.ranking.score, _places(shortlist.items, wanted)
        described = [shortlist.features]
        if len(others := wanted[places >= len(shortlist.items)]):
            described.append(self.builder.describe(shortlist.query, others, shortlist))
        return np.concatenate([score(features) for features in described])[places]

    def _personal(self, retrieval: Retrieval, shortlist: Shortlist) -> Iterator[Ranked]:
        def log_odds(items: np.ndarray, factors: np.ndarray | None) -> np.ndarray:
            scores = self._scores(shortlist, items)
            return scores if factors is None else scores + np.log(factors)

        return retrieval.blocks(
            shortlist.proposals, log_odds, max(len(shortlist.items), CANDIDATES)
        )

    def _later(self, query: Query, retrieval: Retrieval) -> Iterator[Ranked]:
        """Personal blocks, for which no work is done unless they are reached."""
        yield from self._personal(retrieval, self.builder.shortlist(query))

    def _neighbours(self, item: int) -> Votes:
        """By behaviour and by content, each item once with the sum of its weights."""
        by_model = (model.similar(item) for model in self.engine.models)
        votes = next((some for some in by_model if some is not None), NO_VOTES)
        alike = self._content.lookalikes(item) if self._content else NO_VOTES
        if not len(alike.items):
            return votes
        items, weights = map(np.concatenate, zip(votes, alike, strict=True))
        return Votes(distinct(items), np.bincount(numbered(items)[0], weights).astype(np.float32))

    def _retrieval(self, query: Query, selection: Selection) -> Retrieval:
        return Retrieval(self.engine, query, selection, float(self.clock()))

    def _page(
        self, blocks: Iterable[Ranked], query: Query, selection: Selection, retrieval: Retrieval
    ) -> Ranked:
        new = explored(self.engine, self._content, query, retrieval, selection.lot)
        return page_of(blocks, new, selection, self.engine.catalogue, retrieval.full)


def _named(ids: tuple[Id, ...]) -> tuple[Id, ...]:
    return tuple([id for id in ids if id not in NAMELESS])


def _multiplied(
    score: Callable[[np.ndarray], np.ndarray],
) -> Callable[[np.ndarray, np.ndarray | None], np.ndarray]:
    """Shares and similarities are boosted as they are, where the blender's scores are logs."""
    return lambda items, factors: score(items) if factors is None else score(items) * factors


def _leaders(items: np.ndarray, scores: np.ndarray, n: int) -> Ranked:
    """`best`, without sorting a whole catalogue."""
    if len(items) > 4 * max(n, CANDIDATES):
        leaders = np.sort(np.argpartition(-scores, n)[:n])
        items, scores = items[leaders], scores[leaders]
    return best(items, scores, n)


def _places(items: np.ndarray, some: np.ndarray) -> np.ndarray:
    """Where each of `some` lies among the items, which are distinct. Others count on from there."""
    return numbered(np.concatenate([items, some]))[0][len(items) :]
