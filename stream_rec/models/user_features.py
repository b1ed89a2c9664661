"""What the history itself says: how the user rates, and how lately they were active."""

import numpy as np

from stream_rec.kernels.jit import fill, inner, kernel
from stream_rec.models.base import Candidates, Context, Model, Votes
from stream_rec.state.history import NOWHERE, Query, find


class UserFeatures(Model):
    """Learns nothing of its own. Where lists may repeat a user's items, it proposes them."""

    name = "history"
    features = (
        "met_lately",
        "length",
        "mean",
        "variance",
        "last_rating",
        "recent_ratings",
        "idle",
        "last_gap",
        "burst",
    )

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.say = 0.0 if context.settings.exclude_seen == "all" else 0.5  # type: ignore[misc]

    def learn(self, steps: np.ndarray, notes: np.ndarray) -> None:
        pass

    def propose(self, view: Query) -> Votes:
        return Votes(view.recent, 1 / np.arange(1, len(view.recent) + 1, dtype=np.float32))

    def describe(self, view: Query, candidates: Candidates, out: np.ndarray) -> None:
        _describe(view, self.context.history.stream.rows, candidates.items, out)


@kernel
def _describe(query: Query, stream: np.ndarray, items: np.ndarray, out: np.ndarray) -> None:
    met_lately, length, mean, variance, last_rating, recent_ratings, idle, last_gap, burst = out
    cells, count = query.cells, len(query.cells)
    if not count:
        return
    for at, item in enumerate(items):
        position = find(cells, item)
        met_lately[at] = 0 if position == NOWHERE else 1 / (count - position)
    fill(length, np.log(count))
    fill(mean, query.mean)
    fill(variance, query.spread / count)
    fill(last_rating, _recent_deviation(query, 0.0))
    fill(recent_ratings, _recent_deviation(query, 0.75))
    latest = cells[count - 1].time
    together = 1  # events that share the latest one's timestamp
    while together < min(count, 16) and cells[count - 1 - together].time == latest:
        together += 1
    fill(idle, np.log1p(abs(stream[0].time - latest)))
    fill(last_gap, np.log1p(abs(latest - cells[max(count - 1 - together, 0)].time)))
    fill(burst, together)


@inner
def _recent_deviation(query: Query, decay: float) -> float:
    """How far the latest ratings lie above the user's mean."""
    total, weights, weight = 0.0, 1e-9, 1.0
    for stars in query.recent_stars:
        if not np.isnan(stars):
            total += weight * (stars - query.mean)
            weights += weight
            weight *= decay
    return total / weights
