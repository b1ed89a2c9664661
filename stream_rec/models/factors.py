"""Rating factors, learned by one SGD step an event (Funk, 2006; Koren, 2008).

    FunkSVD   r̂ = pᵤ·qᵢ
    BiasSVD   r̂ = μ + bᵤ + bᵢ + pᵤ·qᵢ
    SVD++     r̂ = μ + bᵤ + bᵢ + qᵢ·(pᵤ + |N(u)|^-½ Σ_{j∈N(u)} yⱼ)

N(u) is the user's latest items, viewed or rated. A bias starts with large steps, like a running
mean, and settles to a steady rate.
"""

from typing import NamedTuple

import numpy as np

from stream_rec.jit import Record, add_scaled, dot, fill, inner, kernel, rescale
from stream_rec.models.base import Candidates, Context, Model
from stream_rec.state.cells import STARS
from stream_rec.state.history import RECENT, Query
from stream_rec.state.tables import Fixed

RATE = 0.03
IMPLICIT_RATE = 0.02
L2 = 0.05
BIAS_PRIOR = 5.0  # a bias starts as if from so many ratings with no residual
LEAST_BIAS_RATE = 0.01
MOOD_RATE = 0.25
SPREAD = 0.15
USUAL_STARS = 0.7 * STARS
HEAD_START = USUAL_STARS**0.5  # of FunkSVD's first dimension, to spare it the climb from zero

MEAN = np.dtype([("ratings", "i8"), ("stars", "f8")])


class Tables(NamedTuple):
    users: np.ndarray
    items: np.ndarray
    mean: np.ndarray
    biased: bool
    implicit: bool


class BiasSVD(Model):
    name = "biassvd"
    features = ("prediction", "interaction", "item_bias", "user_bias", "mood")
    relative = ("prediction",)
    formula = {"prediction": 0.3}  # noqa: RUF012
    prediction = "prediction"
    biased, implicit = True, False

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        width, seed = context.settings.factors, context.settings.seed
        common = [("ratings", "f4"), ("bias", "f4"), ("vector", "f4", (width,))]
        user = np.dtype([*common, ("mood", "f4")])  # mood: a fast average of the residuals
        item = np.dtype([*common, ("implicit", "f4", (width,))])
        centre = np.eye(width)[0] * HEAD_START * (not self.biased)
        self.users = self.table("users", Fixed("user", user, {"vector": (centre, 0.0)}))
        self.items = self.table("items", Fixed("item", item, {"vector": (centre, SPREAD)}, seed))
        self.mean = self.table("mean", Fixed("stream", MEAN))
        self.note = np.dtype([("residual", "f4"), ("taste", "f4", (width,))])

    def learn(self, steps: np.ndarray, notes: np.ndarray) -> None:
        if self.implicit:
            self.items.mark(steps["recent"])
        _learn(self._tables(), steps, notes)

    def describe(self, view: Query, candidates: Candidates, out: np.ndarray) -> None:
        _describe(self._tables(), self._user_row(view), view.recent, candidates.items, out)

    def user_terms(self, query: Query) -> np.ndarray:
        """With `item_terms`, all that a reader needs: their dot product is r̂ in stars."""
        user, taste = self._user_row(query), np.empty(self.context.settings.factors, np.float32)
        _taste(self._tables(), user[0], query.recent, taste)
        offset = _offset(self._tables(), user[0])
        return np.array([offset, self.biased, *taste], np.float32)

    def item_terms(self, items: np.ndarray) -> np.ndarray:
        rows = self.items.rows[items]
        return np.column_stack([np.ones_like(rows["bias"]), rows["bias"], rows["vector"]])

    def _user_row(self, query: Query) -> np.ndarray:
        """UNKNOWN is the table's spare last row, which stays as it began."""
        return self.users.rows[query.user :][:1]

    def _tables(self) -> Tables:
        return Tables(self.users.rows, self.items.rows, self.mean.rows, self.biased, self.implicit)


class SVDPlusPlus(BiasSVD):
    name = "svdpp"
    implicit = True


class FunkSVD(BiasSVD):
    name = "funksvd"
    biased = False


@kernel
def _learn(tables: Tables, steps: np.ndarray, notes: np.ndarray) -> None:
    for at, step in enumerate(steps):
        if np.isnan(step.stars):
            continue
        if step.user_side:
            _user_step(tables, step, notes[at])
        if step.item_side:
            _item_step(tables, step, notes[at])


@inner
def _user_step(tables: Tables, step: Record, note: Record) -> None:
    user, item = tables.users[step.user], tables.items[step.item]
    _taste(tables, user, step.recent[: step.depth], note.taste)
    predicted = _offset(tables, user) + item.bias + dot(note.taste, item.vector)
    note.residual = min(max(step.stars - predicted, -STARS), STARS)
    user.mood += MOOD_RATE * (note.residual - user.mood)
    _descend(tables, user, note.residual, item.vector)


@inner
def _item_step(tables: Tables, step: Record, note: Record) -> None:
    item = tables.items[step.item]
    if tables.implicit:
        for other in step.recent[: step.depth]:
            implicit = tables.items[other].implicit
            rescale(implicit, 1 - IMPLICIT_RATE * L2)
            add_scaled(implicit, IMPLICIT_RATE * note.residual / np.sqrt(step.depth), item.vector)
    _descend(tables, item, note.residual, note.taste)
    tables.mean[0].ratings += 1
    tables.mean[0].stars += step.stars


@inner
def _descend(tables: Tables, row: Record, residual: float, other_vector: np.ndarray) -> None:
    row.ratings += 1
    if tables.biased:
        row.bias += residual * max(1 / (row.ratings + BIAS_PRIOR), LEAST_BIAS_RATE)
    rescale(row.vector, 1 - RATE * L2)
    add_scaled(row.vector, RATE * residual, other_vector)


@kernel
def _taste(tables: Tables, user: Record, recent: np.ndarray, taste: np.ndarray) -> None:
    """The vector that multiplies qᵢ."""
    fill(taste, 0)
    if tables.implicit and len(recent):
        for other in recent[:RECENT]:
            add_scaled(taste, 1, tables.items[other].implicit)
        rescale(taste, 1 / np.sqrt(min(len(recent), RECENT)))
    add_scaled(taste, 1, user.vector)


@kernel
def _offset(tables: Tables, user: Record) -> float:
    mean = tables.mean[0]
    return (mean.stars + USUAL_STARS) / (mean.ratings + 1) + user.bias if tables.biased else 0.0


@kernel
def _describe(
    tables: Tables, users: np.ndarray, recent: np.ndarray, items: np.ndarray, out: np.ndarray
) -> None:
    prediction, interaction, item_bias, user_bias, mood = out
    user = users[0]
    taste = np.empty(len(user.vector), np.float32)
    _taste(tables, user, recent, taste)
    offset = _offset(tables, user)
    for at, row in enumerate(items):
        item = tables.items[row]
        interaction[at], item_bias[at] = dot(taste, item.vector), item.bias
        prediction[at] = offset + item.bias + interaction[at]
    fill(user_bias, user.bias)
    fill(mood, user.mood)
