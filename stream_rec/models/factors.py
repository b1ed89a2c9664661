"""Rating factors, learned by one gradient step an event (Funk, 2006; Koren, 2008).

    FunkSVD   r̂ = pᵤ·qᵢ
    BiasSVD   r̂ = μ + bᵤ + bᵢ + pᵤ·qᵢ
    SVD++     r̂ = μ + bᵤ + bᵢ + qᵢ·(pᵤ + |N(u)|^-½ Σ_{j∈N(u)} yⱼ)

N(u) is the user's latest items, viewed or rated. A bias starts with large steps, like a running
mean, and settles to a steady rate. Vectors take smaller steps while the squared error is above 1.
"""

from typing import NamedTuple

import numpy as np

from stream_rec.kernels.jit import Record, f32, fill, inner, kernel
from stream_rec.kernels.simd import dot, mix
from stream_rec.models.base import Candidates, Context
from stream_rec.models.compiled import Compiled
from stream_rec.models.factored import USUAL_STARS, Factored, join_item_terms, join_user_terms
from stream_rec.models.optimisers import Optimiser, descend, weights
from stream_rec.state.cells import STARS
from stream_rec.state.history import RECENT, Query
from stream_rec.state.tables import Fixed

BIAS_PRIOR = 4.0  # a bias starts as if from so many ratings with no residual
USER_BIAS_PACE, ITEM_BIAS_PACE = 0.6, 0.08  # their steady rates, as shares of the learning rate
IMPLICIT_PACE = 0.6
FUNK_PACE = 0.4  # its vectors also carry the mean, so they are longer
ERROR_RATE = 0.005
MOOD_RATE = 0.25
SPREAD = 0.2
HEAD_START = USUAL_STARS**0.5  # of FunkSVD's first dimension, to spare it the climb from zero

MEAN = np.dtype([("ratings", "i8"), ("stars", "f8"), ("squared_error", "f8")])


class Tables(NamedTuple):
    users: np.ndarray
    items: np.ndarray
    implicit: np.ndarray  # y; no rows in a model that has none
    mean: np.ndarray


class Rules(NamedTuple):
    factors: Optimiser
    implicit: Optimiser
    user_bias: float  # the steady rate; 0 for no bias
    item_bias: float


class BiasSVD(Compiled, Factored):
    name = "biassvd"
    features = (*Factored.features, "user_bias", "mood")
    biased, reach = True, 0  # reach: the most items in N(u)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        width, seed = context.settings.factors, context.settings.seed
        self.vector = np.dtype(fields := weights(context.settings, width))
        item = np.dtype([*fields, ("ratings", "f4"), ("bias", "f4")])
        user = np.dtype([*fields, ("ratings", "f4"), ("bias", "f4"), ("mood", "f4")])
        centre = np.eye(width)[0] * HEAD_START * (not self.biased)
        self.users = self.table("users", Fixed("user", user, {"vector": (centre, 0.0)}))
        self.items = self.table("items", Fixed("item", item, {"vector": (centre, SPREAD)}, seed))
        self.implicit = Fixed("item", self.vector)
        if self.reach:
            self.table("implicit", self.implicit)
        self.mean = self.table("mean", Fixed("stream", MEAN))
        self.note = np.dtype([("residual", "f4"), ("pull", "f4"), ("taste", "f4", (width,))])
        self.set_rate(context.settings.learning_rate)

    def set_rate(self, rate: float) -> None:
        name, l2 = self.context.settings.optimiser, self.context.settings.regularisation
        self.rules = Rules(
            Optimiser.of(name, rate, l2),
            Optimiser.of(name, IMPLICIT_PACE * rate, l2),
            USER_BIAS_PACE * rate * self.biased,
            ITEM_BIAS_PACE * rate * self.biased,
        )

    def learn(self, steps: np.ndarray, notes: np.ndarray) -> None:
        self.implicit.mark(steps["recent"])
        _learn(self.tables(), self.rules, steps, notes)

    def kernels(self) -> "FactorKernels":
        return FactorKernels(self.tables(), self.biased)

    def user_terms(self, query: Query) -> np.ndarray:
        user = self.user_row(query), query.recent[: self.reach]
        return join_user_terms(*_user_terms(self.implicit.rows, self.mean.rows, self.biased, *user))

    def item_terms(self, items: np.ndarray) -> np.ndarray:
        rows = self.items.rows[items]
        learned = (rows["ratings"] > 0) | (not self.biased)
        return join_item_terms(rows["bias"], rows["vector"] * learned[:, None])

    def user_row(self, query: Query) -> np.ndarray:
        """UNKNOWN is the table's spare last row, which stays as it began."""
        return self.users.rows[query.user :][:1]

    def tables(self) -> Tables:
        return Tables(self.users.rows, self.items.rows, self.implicit.rows, self.mean.rows)


class SVDPlusPlus(BiasSVD):
    name = "svdpp"
    reach = RECENT


class FunkSVD(BiasSVD):
    name = "funksvd"
    biased = False

    def set_rate(self, rate: float) -> None:
        super().set_rate(FUNK_PACE * rate)


class FactorKernels(NamedTuple):
    tables: Tables
    biased: bool

    @kernel
    def describe(self, query: Query, candidates: Candidates, out: np.ndarray) -> None:
        """The dot products of the terms, without gathering them."""
        (users, items, implicit, mean), biased, user = self.tables, self.biased, query.user
        prediction, interaction, item_bias, user_bias, mood = out
        pooled = query.recent[: RECENT if len(implicit) else 0]
        offset, taste = _user_terms(implicit, mean, biased, users[user:], pooled)
        for at, row in enumerate(candidates.items):
            item = items[row]
            if item.ratings or not biased:  # until then its vector is noise
                interaction[at], item_bias[at] = dot(item.vector, taste), item.bias
            prediction[at] = offset + item_bias[at] + interaction[at]
        fill(user_bias, users[user].bias)
        fill(mood, users[user].mood)


@kernel
def _learn(tables: Tables, rules: Rules, steps: np.ndarray, notes: np.ndarray) -> None:
    users, items, implicit, mean = tables
    for at in range(len(steps)):
        step, note = steps[at], notes[at]
        if np.isnan(step.stars):
            continue
        item, recent = items[step.item], step.recent[: step.depth if len(implicit) else 0]
        if step.user_side:
            user = users[step.user]
            pool(user, implicit, recent, note.taste)
            user_step(rules, user, mean[0], step.stars - item.bias, item.vector, note)
        if step.item_side:
            descend_pooled(rules.implicit, implicit, recent, note.pull, item.vector)
            item_step(rules, item, mean[0], step.stars, note, note.taste)


@inner
def user_step(
    rules: Rules, user: Record, mean: Record, stars: float, item_vector: np.ndarray, note: Record
) -> None:
    """`stars` is the rating less the item's own terms. Completes the note."""
    residual = stars - _offset(mean, user, rules.user_bias > 0) - dot(note.taste, item_vector)
    note.residual = min(max(residual, -STARS), STARS)
    note.pull = note.residual / max(mean.squared_error, 1)  # or thumbs would shake the vectors
    user.mood += MOOD_RATE * (note.residual - user.mood)  # a fast average of the residuals
    learn_bias(rules.user_bias, user, note.residual)
    descend(rules.factors, user, note.pull, item_vector)


@inner
def item_step(
    rules: Rules, item: Record, mean: Record, stars: float, note: Record, direction: np.ndarray
) -> None:
    learn_bias(rules.item_bias, item, note.residual)
    descend(rules.factors, item, note.pull, direction)
    mean.ratings += 1
    mean.stars += stars
    mean.squared_error += ERROR_RATE * (note.residual**2 - mean.squared_error)


@inner
def learn_bias(steady_rate: float, row: Record, residual: float) -> None:
    row.ratings += 1
    if steady_rate:
        row.bias += residual * max(1 / (row.ratings + BIAS_PRIOR), steady_rate)


@inner
def pool(own: Record, rows: np.ndarray, members: np.ndarray, out: np.ndarray) -> None:
    """out = own + |members|^-½ Σ members"""
    fill(out, 0)
    for at in range(len(members)):
        mix(1, out, 1, rows[members[at]].vector)
    mix(_share(len(members)), out, 1, own.vector)


@inner
def _share(members: int) -> float:
    return f32(1) / np.sqrt(f32(max(members, 1)))


@inner
def descend_pooled(
    optimiser: Optimiser, rows: np.ndarray, members: np.ndarray, pull: float, direction: np.ndarray
) -> None:
    """A step for each member of a pool, where `direction` is the gradient of r̂ by the pool."""
    each = pull * _share(len(members))
    for at in range(len(members)):
        descend(optimiser, rows[members[at]], each, direction)


@inner
def _offset(mean: Record, user: Record, biased: bool) -> float:
    return (mean.stars + USUAL_STARS) / (mean.ratings + 1) + user.bias if biased else 0.0


@kernel
def _user_terms(
    implicit: np.ndarray, mean: np.ndarray, biased: bool, users: np.ndarray, recent: np.ndarray
) -> tuple[float, np.ndarray]:
    taste = np.empty(len(users[0].vector), np.float32)
    pool(users[0], implicit, recent, taste)
    return _offset(mean[0], users[0], biased), taste
