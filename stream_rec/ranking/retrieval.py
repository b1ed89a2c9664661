"""The candidates of one list, a block at a time.

A block is scored and ordered by itself, and the list is the blocks end to end. No block depends on
the length that was asked for, so a longer list begins with the shorter.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from stream_rec.kernels.jit import distinct
from stream_rec.models.engine import Engine
from stream_rec.ranking.candidates import (
    CANDIDATES,
    NO_ITEMS,
    Filter,
    disliked,
    scan,
    sift,
    sift_matching,
)
from stream_rec.ranking.selection import Selection
from stream_rec.state.cells import MET, SEEN_FLAGS
from stream_rec.state.facts import CATEGORY, Clause
from stream_rec.state.history import Query

EXTRA = CANDIDATES // 2  # candidates that join the first block for each option that favours some
LARGEST_BLOCK = 12 * CANDIDATES
POOL = 512  # of the newest items that fit, compared by trend where the models propose too few
LEAST_ODDS = 1e-12


class Ranked(NamedTuple):
    """Item rows, best first."""

    items: np.ndarray
    scores: np.ndarray


NOTHING = Ranked(NO_ITEMS, np.zeros(0, np.float32))


def best(items: np.ndarray, scores: np.ndarray, n: int | None = None) -> Ranked:
    order = (-scores).argsort(kind="stable")[:n]
    return Ranked(items[order], scores[order])


class Retrieval:
    """It gives out each item that fits the selection at most once."""

    def __init__(self, engine: Engine, query: Query, selection: Selection, now: float) -> None:
        self._engine, self._catalogue, self._selection = engine, engine.catalogue, selection
        usually_seen = SEEN_FLAGS[engine.settings.exclude_seen]
        self._filter = Filter(
            self._catalogue.status.rows,
            query.cells,
            usually_seen if selection.seen is None else selection.seen,
            MET if selection.only_seen else 0,
            selection.excluded,
            self._catalogue.expiries,
            now,
        )
        if selection.only_seen:
            self._exclude(disliked(query.cells, engine.history.tariff))
        self._allows_more_seen = bool(usually_seen & ~self._filter.seen)
        #: Categories that have had their share of the list.
        self.full: set[str] = set()

    def blocks(
        self,
        proposals: np.ndarray,
        score: Callable[[np.ndarray, np.ndarray | None], np.ndarray],
        size: int,
        fill: bool = True,
    ) -> Iterator[Ranked]:
        """The proposals, and with `fill` all other items after them.

        `score` is given a block's items and, if any is boosted, the factors for their odds.
        """
        block = self.take(proposals, size, CANDIDATES * fill)
        block = self._with_favoured(block, proposals, fill)
        while len(block):
            yield best(block, score(block, self._factors(block)))
            self._exclude(block)
            block = self.take(proposals, size, size * fill)
            size = min(2 * size, LARGEST_BLOCK)

    def take(self, proposals: np.ndarray, most: int, least: int, *more: Clause) -> np.ndarray:
        """The first proposals that fit, and other items if those are fewer than `least`."""
        items = self.sift(proposals, most, *more)
        if len(items) >= least:
            return items
        if self._selection.only_seen:
            others = self.sift(self._own_items(), POOL, *more)
        else:
            others = self.newest(POOL, *more)
            others = best(others, self._engine.popularity.trends(others), least).items
        return distinct(np.concatenate([items, others]))[:least]

    def sift(self, items: np.ndarray, most: int, *more: Clause) -> np.ndarray:
        if clauses := self._clauses(more):
            return sift_matching(self._filter, self._catalogue.index.matcher(clauses), items, most)
        return sift(self._filter, items, most)

    def newest(self, most: int, *more: Clause, below: int | None = None) -> np.ndarray:
        """The last rows of the catalogue that fit, or the last of those below a row."""
        matcher = self._catalogue.index.matcher(self._clauses(more))
        return scan(self._filter, matcher, below or self._engine.state.items.count, most)

    def _clauses(self, more: tuple[Clause, ...]) -> tuple[Clause, ...]:
        if self.full:
            more = (*more, Clause.any_of(CATEGORY, sorted(self.full), wanted=False))
        return self._selection.clauses + more

    def _with_favoured(self, block: np.ndarray, proposals: np.ndarray, fill: bool) -> np.ndarray:
        """What the request favours must be among the candidates, even if no model proposes it."""
        extras, boost = [], self._selection.boost or {}
        if raised := [name for name, factor in boost.items() if factor > 1]:
            extras.append(
                self.take(proposals, EXTRA, EXTRA * fill, Clause.any_of(CATEGORY, raised))
            )
        if lowered := [name for name, factor in boost.items() if factor < 1]:
            others = Clause.any_of(CATEGORY, lowered, wanted=False)
            extras.append(self.take(proposals, EXTRA, EXTRA * fill, others))
        if self._allows_more_seen:
            extras.append(self.sift(self._own_items(), EXTRA))
        return distinct(np.concatenate([block, *extras])) if extras else block

    def _factors(self, items: np.ndarray) -> np.ndarray | None:
        if not (boost := self._selection.boost):
            return None
        factors = np.ones(len(items))
        for at, item in enumerate(items.tolist()):
            for name in boost.keys() & self._catalogue[item].categories:
                factors[at] *= boost[name]
        return factors.clip(LEAST_ODDS, 1 / LEAST_ODDS).astype(np.float32)

    def _own_items(self) -> np.ndarray:
        cells = self._filter.cells
        return distinct(cells["item"][::-1].copy()) if len(cells) else NO_ITEMS

    def _exclude(self, items: np.ndarray) -> None:
        excluded = np.sort(np.concatenate([self._filter.excluded, items]))
        self._filter = self._filter._replace(excluded=excluded)
