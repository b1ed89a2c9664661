"""A factorisation machine (Rendle, 2010) over the user, the item and the item's categories.

    r̂ = μ + Σₐ wₐxₐ + Σ_{a<b} (vₐ·v_b) xₐx_b

x is 1 for the user and the item, and 1/n for each of n categories. With S = Σₐ vₐxₐ the pairs sum
to ½ (|S|² − Σₐ |vₐxₐ|²), and the gradient by vₐ is xₐ (S − vₐxₐ): both take O(k·n).
An item that nobody has rated is known by its categories alone.
"""

import zlib
from collections import Counter

import numpy as np

from stream_rec.events import limits
from stream_rec.kernels.jit import Record, f32, fill, inner, kernel
from stream_rec.kernels.simd import dot, mix
from stream_rec.models.base import Candidates, Context, Votes
from stream_rec.models.factored import LATENT, Factored
from stream_rec.models.factors import BiasSVD, Rules, Tables, item_step, learn_bias, user_step
from stream_rec.models.optimisers import descend
from stream_rec.state.history import Query
from stream_rec.state.tables import Fixed

SLOTS = 2_039  # categories are hashed into so many rows, so that their table has a fixed size
SPREAD = 0.15
CATEGORY_PACE = 0.3  # a category is met far more often than an item, so it takes smaller steps
LOOKED_AT = 20  # the latest items, whose categories are compared
FAVOURITES = 3  # categories that propose
NEWEST = 20  # members of each

LABELS = np.dtype([("count", "i2"), ("slots", "i2", limits.CATEGORIES)])


class FactorisationMachine(BiasSVD):
    name = "fm"
    features = (*Factored.features, "unrated")
    say = 0.3

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.labels = self.table("labels", Fixed("item", LABELS))
        every_slot = np.dtype([("slots", self.items.rows.dtype, SLOTS)])
        self._categories = self.table("categories", Fixed("stream", every_slot))
        vectors = self.categories["vector"]
        rng = np.random.default_rng(context.settings.seed)
        vectors[:] = rng.uniform(-SPREAD, SPREAD, vectors.shape)

    @property
    def categories(self) -> np.ndarray:
        return self._categories.rows["slots"][0]

    def item_described(self, item: int) -> None:
        slots = [_slot(name) for name in self.context.catalogue[item].categories]
        self.labels.rows[item] = len(slots), slots + [0] * (limits.CATEGORIES - len(slots))
        self.labels.mark(item)

    def learn(self, steps: np.ndarray, notes: np.ndarray) -> None:
        _learn(self.tables(), self.categories, self.labels.rows, self.rules, steps, notes)

    def propose(self, view: Query) -> Votes:
        """The newest items of the categories that the user meets most and rates best."""
        catalogue, taste = self.context.catalogue, self.user_row(view)["vector"][0]
        recent = view.recent[~view.against][:LOOKED_AT].tolist()
        met = Counter(name for item in recent for name in catalogue[item].categories)
        rows = self.categories[[_slot(name) for name in met]]
        liking = np.exp(rows["bias"] + rows["vector"] @ taste) * list(met.values())
        items, weights = [np.zeros(0, np.int32)], [np.zeros(0)]
        for weight, name in sorted(zip(liking.tolist(), met, strict=True))[-FAVOURITES:]:
            items.append(catalogue.members(name)[-NEWEST:])
            weights.append(np.full(len(items[-1]), weight))
        return Votes(np.concatenate(items), np.concatenate(weights, dtype=np.float32))

    def describe(self, view: Query, candidates: Candidates, out: np.ndarray) -> None:
        Factored.describe(self, view, candidates, out)
        out[-1] = self.items.rows["ratings"][candidates.items] == 0

    def item_terms(self, items: np.ndarray) -> np.ndarray:
        terms = np.ones((len(items), LATENT.start + self.context.settings.factors), np.float32)
        _item_terms(self.items.rows, self.categories, self.labels.rows, items, terms)
        return terms


def _slot(category: str) -> int:
    return zlib.crc32(category.encode()) % SLOTS


@inner
def _gather(
    item: Record, present: bool, categories: np.ndarray, label: Record, total: np.ndarray
) -> float:
    """The terms that do not involve the user. Leaves Σ vₐxₐ of the same features in `total`."""
    fill(total, 0)
    mix(1, total, f32(present), item.vector)
    linear, squares = item.bias, present * dot(item.vector, item.vector)
    for slot in label.slots[: label.count]:
        category, x = categories[slot], f32(1 / label.count)
        mix(1, total, x, category.vector)
        linear += x * category.bias
        squares += x * x * dot(category.vector, category.vector)
    for value in total:
        squares -= value * value
    return linear - squares / 2


@inner
def _others(total: np.ndarray, taste: np.ndarray, x: float, row: Record, out: np.ndarray) -> None:
    """S − vₐxₐ"""
    for k in range(len(row.vector)):
        out[k] = total[k] + taste[k] - x * row.vector[k]


@kernel
def _learn(
    tables: Tables,
    categories: np.ndarray,
    labels: np.ndarray,
    rules: Rules,
    steps: np.ndarray,
    notes: np.ndarray,
) -> None:
    users, items, _, mean = tables
    width = len(items[0].vector)
    total, others = np.empty(width, np.float32), np.empty(width, np.float32)
    for at in range(len(steps)):
        step, note = steps[at], notes[at]
        if np.isnan(step.stars):
            continue
        item, label = items[step.item], labels[step.item]
        own_terms = _gather(item, True, categories, label, total)
        if step.user_side:
            mix(0, note.taste, 1, users[step.user].vector)
            user_step(rules, users[step.user], mean[0], step.stars - own_terms, total, note)
        if step.item_side:
            for slot in label.slots[: label.count]:
                x = f32(1 / label.count)
                _others(total, note.taste, x, categories[slot], others)
                learn_bias(rules.item_bias, categories[slot], CATEGORY_PACE * x * note.residual)
                descend(rules.factors, categories[slot], CATEGORY_PACE * x * note.pull, others)
            _others(total, note.taste, f32(1), item, others)
            item_step(rules, item, mean[0], step.stars, note, others)


@kernel
def _item_terms(
    items: np.ndarray, categories: np.ndarray, labels: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> None:
    for at, row in enumerate(rows):
        item = items[row]
        out[at, 1] = _gather(item, item.ratings > 0, categories, labels[row], out[at, 2:])
