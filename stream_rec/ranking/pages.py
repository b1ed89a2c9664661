"""From ordered blocks of candidates to the page that was asked for."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from stream_rec.ranking.retrieval import NOTHING, Ranked
from stream_rec.ranking.selection import Selection
from stream_rec.state.catalogue import Catalogue

Place = tuple[int, float]  # an item row and its score


def page_of(
    blocks: Iterable[Ranked],
    explored: Iterator[int],
    selection: Selection,
    catalogue: Catalogue,
    full: set[str],
) -> Ranked:
    """Categories that reach `max_per_category` are added to `full`, so later blocks lack them."""
    wanted = selection.offset + selection.n
    if selection.max_per_category or selection.explore:
        places = _Arranger(selection, catalogue, full).arrange(_places(blocks), explored)
        items, scores = _columns(islice(places, wanted))
    else:
        items, scores = _first(blocks, wanted)
    # A later block's best may outscore an earlier block's worst, but scores never rise in a list.
    return Ranked(items[selection.offset :], np.minimum.accumulate(scores)[selection.offset :])


def _first(blocks: Iterable[Ranked], count: int) -> Ranked:
    """So many places. A block that they do not reach is never made."""
    taken, blocks = [NOTHING], iter(blocks)
    while count > 0 and (block := next(blocks, None)):
        taken.append(Ranked(block.items[:count], block.scores[:count]))
        count -= len(block.items)
    return Ranked(*map(np.concatenate, zip(*taken, strict=True)))


def _columns(places: Iterable[Place]) -> Ranked:
    taken = np.array(list(places), [("item", "i4"), ("score", "f4")])
    return Ranked(taken["item"].copy(), taken["score"])


def _places(blocks: Iterable[Ranked]) -> Iterator[Place]:
    for items, scores in blocks:
        yield from zip(items.tolist(), scores.tolist(), strict=True)


class _Arranger:
    def __init__(self, selection: Selection, catalogue: Catalogue, full: set[str]) -> None:
        self._selection, self._catalogue, self._full = selection, catalogue, full
        self._placed: set[int] = set()
        self._counts: Counter[str] = Counter()

    def arrange(self, usual: Iterator[Place], explored: Iterator[int]) -> Iterator[Place]:
        """An explored item has the score of the item that it goes before."""
        due = self._selection.lot % 1000 / 1000  # so that a share holds for lists of any length
        explored = filter(self._fits, explored)
        for item, score in usual:
            while self._fits(item):
                explores, due = divmod(due + self._selection.explore, 1)
                yield self._place(next(explored, item) if explores else item), score

    def _fits(self, item: int) -> bool:
        return item not in self._placed and self._full.isdisjoint(self._catalogue[item].categories)

    def _place(self, item: int) -> int:
        self._placed.add(item)
        for name in self._catalogue[item].categories:
            self._counts[name] += 1
            if self._counts[name] == self._selection.max_per_category:
                self._full.add(name)
        return item
