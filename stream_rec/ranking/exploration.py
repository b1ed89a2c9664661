"""Exploration: some places of a list go to items with few events, by lot.

An item's chance grows with how well its content fits the user. The lot is a hash of the user and
the item, so a list stays the same from page to page, and users get different items.
"""

from collections.abc import Iterator

import numpy as np

from stream_rec.kernels.jit import chance, distinct, kernel
from stream_rec.models.content import Content
from stream_rec.models.engine import Engine
from stream_rec.ranking.retrieval import Retrieval
from stream_rec.state.history import Query

FEW_USERS = 10  # an item that fewer have met is explored
POOL = 256  # items that are drawn from: so many of the newest, and so many from anywhere
LEAST_FIT = 0.03  # so that an item that is like nothing has a chance
CHOOSINESS = 4  # a chance is the fit to this power


def explored(
    engine: Engine, content: Content | None, query: Query, retrieval: Retrieval, lot: int
) -> Iterator[int]:
    """Item rows in the order in which they are drawn."""
    count = engine.state.items.count
    # A user who acts gets a new draw. Visitors with no items cannot be told apart, but by the time.
    lot = lot + len(query.cells) if lot else engine.history.steps
    ends = {count, lot % max(count, 1) + 1, content.newest + 1 if content else count}
    pools = [retrieval.newest(POOL, below=min(end, count)) for end in sorted(ends)]
    if content:
        view = content.consider(query)
        proposals = content.propose(view).items
        pools.append(retrieval.sift(proposals, len(proposals)))
    items = distinct(np.concatenate(pools))
    items = items[engine.popularity.items.rows["met"][items] < FEW_USERS]
    fits = content.likeness(view, items) if content else np.zeros(len(items), np.float32)
    yield from items[_waits(items, fits, lot).argsort(kind="stable")].tolist()


@kernel
def _waits(items: np.ndarray, fits: np.ndarray, lot: int) -> np.ndarray:
    """Exponential waiting times: their order is a weighted draw without replacement."""
    waits = np.empty(len(items))
    for at, item in enumerate(items):
        waits[at] = -np.log(1 - chance(lot, item)) / (fits[at] + LEAST_FIT) ** CHOOSINESS
    return waits
