"""Dual SVD++, in which an item is also known by who met it, and its fusion with SVD++.

    dual    r̂ = μ + bᵤ + bᵢ + pᵤ·(qᵢ + |N(i)|^-½ Σ_{v∈N(i)} xᵥ)
    fused   r̂ = μ + bᵤ + bᵢ + (pᵤ + |N(u)|^-½ Σ_{j∈N(u)} yⱼ)·(qᵢ + |N(i)|^-½ Σ_{v∈N(i)} xᵥ)

N(i) is the item's latest users in the window. It and x are on the item side, under pseudonyms.
"""

import numpy as np

from stream_rec.kernels.jit import Record, inner, kernel
from stream_rec.models.base import Candidates, Context
from stream_rec.models.factored import LATENT, Factored
from stream_rec.models.factors import (
    BiasSVD,
    Rules,
    Tables,
    descend_pooled,
    item_step,
    pool,
    user_step,
)
from stream_rec.state.history import RECENT, Query
from stream_rec.state.tables import Fixed

RATERS = np.dtype([("count", "i4"), ("sequences", "i4", RECENT)])  # latest first


class DualSVDPlusPlus(BiasSVD):
    name = "dual_svdpp"
    features = Factored.features

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.voices = self.table("voices", Fixed("sequence", self.vector))  # x
        self.raters = self.table("raters", Fixed("item", RATERS))
        self.note = np.dtype([*self.note.descr, ("profile", "f4", (context.settings.factors,))])

    def learn(self, steps: np.ndarray, notes: np.ndarray) -> None:
        self.implicit.mark(steps["recent"])
        self.voices.mark(self.raters.rows["sequences"][steps["item"]])
        _learn(self.tables(), self.voices.rows, self.raters.rows, self.rules, steps, notes)

    def describe(self, view: Query, candidates: Candidates, out: np.ndarray) -> None:
        Factored.describe(self, view, candidates, out)

    def item_terms(self, items: np.ndarray) -> np.ndarray:
        terms, raters = super().item_terms(items), self.raters.rows[items]
        counts = raters["count"][:, None]
        shares = (np.arange(RECENT) < counts) / np.sqrt(np.maximum(counts, 1), dtype=np.float32)
        terms[:, LATENT] += (shares[:, None] @ self.voices.rows["vector"][raters["sequences"]])[
            :, 0
        ]
        return terms

    def sequences_dropped(self, rows: np.ndarray) -> None:
        members = self.raters.rows["sequences"]
        used = np.arange(RECENT) < self.raters.rows["count"][:, None]
        gone = np.isin(members, rows) & used
        for item in np.flatnonzero(gone.any(axis=1)).tolist():
            kept = members[item, used[item] & ~gone[item]].tolist()
            self.raters.rows[item] = len(kept), kept + [0] * (RECENT - len(kept))
            self.raters.mark(item)


class FusedSVDPlusPlus(DualSVDPlusPlus):
    name = "fused_svdpp"
    reach = RECENT


@kernel
def _learn(
    tables: Tables,
    voices: np.ndarray,
    raters: np.ndarray,
    rules: Rules,
    steps: np.ndarray,
    notes: np.ndarray,
) -> None:
    users, items, implicit, mean = tables
    for at in range(len(steps)):
        step, note = steps[at], notes[at]
        item, row, rated = items[step.item], raters[step.item], not np.isnan(step.stars)
        recent = step.recent[: step.depth if len(implicit) else 0]
        others = row.sequences[: row.count]
        if rated and step.user_side:
            user = users[step.user]
            pool(user, implicit, recent, note.taste)
            pool(item, voices, others, note.profile)
            user_step(rules, user, mean[0], step.stars - item.bias, note.profile, note)
        if rated and step.item_side:
            descend_pooled(rules.implicit, voices, others, note.pull, note.taste)
            descend_pooled(rules.implicit, implicit, recent, note.pull, note.profile)
            item_step(rules, item, mean[0], step.stars, note, note.taste)
        if step.first and step.item_side:
            _enter(row, step.sequence)


@inner
def _enter(row: Record, sequence: int) -> None:
    row.count = min(row.count + 1, RECENT)
    for at in range(row.count - 1, 0, -1):
        row.sequences[at] = row.sequences[at - 1]
    row.sequences[0] = sequence
