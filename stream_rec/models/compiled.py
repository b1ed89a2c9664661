"""Models that answer in kernels. A list runs all such models in one call, without the GIL."""

from abc import abstractmethod
from typing import Any

import numpy as np

from stream_rec.models.base import Candidates, Model, Votes
from stream_rec.state.history import Query


class Compiled(Model):
    @abstractmethod
    def kernels(self) -> Any:
        """A named tuple of the tables that answers read. It is valid until the model learns again.

        Its methods are kernels, and are called as `Model`'s are: `describe`, and where the model
        needs them, `consider` and `propose`.
        """

    def consider(self, query: Query) -> Any:
        kernels = self.kernels()
        return kernels.consider(query) if hasattr(kernels, "consider") else query

    def propose(self, view: Any) -> Votes:
        return self.kernels().propose(view)

    def describe(self, view: Any, candidates: Candidates, out: np.ndarray) -> None:
        self.kernels().describe(view, candidates, out)


def is_compiled(model: Model) -> bool:
    """False too for a subclass that answers in its own way."""
    methods = "consider", "propose", "describe"
    return all(getattr(type(model), name) is getattr(Compiled, name) for name in methods)
