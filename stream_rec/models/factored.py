"""What all models with factors share: a predicted rating is a dot product of two rows of terms.

user   (offset, 1,    taste…)
item   (1,      bias, vector…)
"""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from stream_rec.models.base import Candidates, Model
from stream_rec.state.cells import STARS
from stream_rec.state.history import Query

USUAL_STARS = 0.7 * STARS  # the mean, until there are ratings
LATENT = slice(2, None)  # of a row of terms


class Factored(Model):
    features: ClassVar[tuple[str, ...]] = ("prediction", "interaction", "item_bias")
    formula = {"prediction": 0.3}  # noqa: RUF012
    prediction = "prediction"

    @abstractmethod
    def user_terms(self, query: Query) -> np.ndarray:
        """With `item_terms`, all that a reader needs: their dot product is r̂ in stars."""

    @abstractmethod
    def item_terms(self, items: np.ndarray) -> np.ndarray: ...

    def describe(self, view: Any, candidates: Candidates, out: np.ndarray) -> None:
        user, items = self.user_terms(view), self.item_terms(candidates.items)
        out[1], out[2] = np.einsum("ik,k->i", items[:, LATENT], user[LATENT]), items[:, 1]
        out[0] = user[0] + out[1] + out[2]


def join_user_terms(offset: float, taste: np.ndarray) -> np.ndarray:
    return np.concatenate([(offset, 1), taste], dtype=np.float32)


def join_item_terms(biases: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones_like(biases), biases, vectors])
