"""From ordered blocks of candidates to the page that was asked for."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from stream_rec.ranking.retrieval import Ranked
from stream_rec.ranking.selection import Selection
from stream_rec.state.catalogue import Catalogue

Place = tuple[int, float]  # an item row and its score


def page_of(
    blocks: Iterable[Ranked], selection: Selection, catalogue: Catalogue, full: set[str]
) -> Ranked:
    """Categories that reach `max_per_category` are added to `full`, so later blocks lack them."""
    places = _places(blocks)
    if selection.max_per_category:
        places = _capped(places, selection.max_per_category, catalogue, full)
    taken = list(islice(places, selection.offset + selection.n))
    items = np.array([item for item, _ in taken], np.int32)
    # A later block's best may outscore an earlier block's worst, but scores never rise in a list.
    scores = np.minimum.accumulate(np.array([score for _, score in taken], np.float32))
    return Ranked(items[selection.offset :], scores[selection.offset :])


def _places(blocks: Iterable[Ranked]) -> Iterator[Place]:
    for items, scores in blocks:
        yield from zip(items.tolist(), scores.tolist(), strict=True)


def _capped(
    places: Iterator[Place], most: int, catalogue: Catalogue, full: set[str]
) -> Iterator[Place]:
    counts: Counter[str] = Counter()
    for item, score in places:
        categories = catalogue[item].categories
        if full.isdisjoint(categories):
            counts.update(categories)
            full.update(name for name in categories if counts[name] == most)
            yield item, score
