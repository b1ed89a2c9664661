"""Asking every model about a query: they consider it, vote for candidates, and describe those.

The compiled models run in one kernel, so threads make lists side by side. Any other model is
called from Python, before and after that kernel.
"""

import threading
from typing import Any, NamedTuple

import numpy as np

from stream_rec.kernels.each import call_each
from stream_rec.kernels.jit import Specialised, kernel
from stream_rec.models.base import Candidates, Model, Votes
from stream_rec.models.compiled import is_compiled
from stream_rec.models.engine import Engine
from stream_rec.models.places import Places, set_places
from stream_rec.ranking.candidates import NO_ITEMS, Filter, VoteTotals, choose, ranking, tally
from stream_rec.state.history import Query

Found = tuple[np.ndarray, np.ndarray, np.ndarray]  # proposals, candidates and their features


class Shortlist(NamedTuple):
    query: Query
    views: list[Any]  # what each model that is not compiled made of the query
    proposals: np.ndarray  # every item that a model votes for, roughly best first
    items: np.ndarray  # the usual candidates: the first of those that a list may hold
    features: np.ndarray  # of those


class Wanted(NamedTuple):
    """The candidates to describe: the given items, or those that the models vote for."""

    allowed: Filter
    by_votes: bool
    items: np.ndarray = NO_ITEMS  # distinct int32 rows
    for_rating: bool = False


class Rows(NamedTuple):
    """Where a model's features lie among all."""

    start: int
    stop: int

    @kernel
    def of(self, features: np.ndarray) -> np.ndarray:
        return features[self.start : self.stop]


class Scratch(threading.local):
    totals = VoteTotals.for_items(0)


class Pipeline:
    def __init__(self, engine: Engine, features: int) -> None:
        """A matrix gets rows for so many features. The models fill in the first of them."""
        ends = np.cumsum([len(model.features) for model in engine.models]).tolist()
        rows = dict(zip(engine.models, map(Rows, [0, *ends], ends), strict=True))
        self._compiled: list[Any] = [model for model in rows if is_compiled(model)]
        self._others = {model: own for model, own in rows.items() if not is_compiled(model)}
        says = np.array([model.say for model in self._compiled])
        self._layout = tuple(rows[model] for model in self._compiled), says, features
        self._items, self._kernel = engine.state.items, Specialised(_run)
        self._scratch, self._places = Scratch(), Places(self._items)

    def shortlist(self, query: Query, allowed: Filter) -> Shortlist:
        views = [model.consider(query) for model in self._others]
        votes = [(m.propose(v), m.say) for m, v in zip(self._others, views, strict=True) if m.say]
        found = self._run(query, views, Wanted(allowed, by_votes=True), self._tally(votes))
        return Shortlist(query, views, *found)

    def describe(self, query: Query, wanted: Wanted, earlier: Shortlist | None) -> np.ndarray:
        views = earlier.views if earlier else [model.consider(query) for model in self._others]
        return self._run(query, views, wanted, 0)[-1]

    def proposals(self, model: Model, view: Any) -> np.ndarray:
        """One model's own, roughly best first."""
        count = self._tally([(model.propose(view), model.say)])
        return ranking(self._scratch.totals, count).items

    def opinion(self, model: Model, view: Any, items: np.ndarray) -> np.ndarray:
        """One model's own score for each item."""
        features = np.zeros((len(model.features), len(items)), np.float32)
        with self._places.of(items) as place:
            model.describe(view, Candidates(items, place), features)
        return features[0]

    def _tally(self, votes: list[tuple[Votes, float]]) -> int:
        if len(self._scratch.totals.totals) != (capacity := len(self._items.values)):
            self._scratch.totals = VoteTotals.for_items(capacity)
        count = 0
        for (items, weights), say in votes:
            count = tally(self._scratch.totals, count, items, weights, say)
        return count

    def _run(self, query: Query, views: list[Any], wanted: Wanted, voted: int) -> Found:
        kernels = tuple([model.kernels() for model in self._compiled])
        scratch = self._scratch.totals, voted, self._places.empty()
        found = _, items, features = self._kernel(kernels, *self._layout, query, wanted, *scratch)
        if views:
            with self._places.of(items) as place:
                candidates = Candidates(items, place, wanted.for_rating)
                for (model, rows), view in zip(self._others.items(), views, strict=True):
                    model.describe(view, candidates, features[slice(*rows)])
        return found


@kernel
def _run(
    models: tuple[Any, ...],
    rows: tuple[Rows, ...],
    says: np.ndarray,
    width: int,
    query: Query,
    wanted: Wanted,
    totals: VoteTotals,
    voted: int,
    place: np.ndarray,
) -> Found:
    """`voted` items have votes in the totals already."""
    views = call_each("consider", models, (query,), query)
    proposals = items = wanted.items
    if wanted.by_votes:
        nothing = Votes(items[:0], np.empty(0, np.float32))
        for at, votes in enumerate(call_each("propose", models, (views,), nothing)):
            voted = tally(totals, voted, votes.items, votes.weights, says[at])
        ranked = ranking(totals, voted)
        proposals, items = ranked.items, choose(wanted.allowed, ranked)
    features = np.zeros((width, len(items)), np.float32)
    outs = call_each("of", rows, (features,), None)
    set_places(place, items, True)
    candidates = Candidates(items, place, wanted.for_rating)
    call_each("describe", models, (views, candidates, outs), None)
    set_places(place, items, False)
    return proposals, items, features
