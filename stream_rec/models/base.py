"""What a model is: its tables, its update, and what it says about a candidate."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from stream_rec.kernels.jit import f32, inner
from stream_rec.models.fits import Job
from stream_rec.settings import Settings
from stream_rec.state.catalogue import Catalogue
from stream_rec.state.history import History, Query
from stream_rec.state.state import State
from stream_rec.state.tables import Table
from stream_rec.state.window import Window

T = TypeVar("T", bound=Table)


class Context(NamedTuple):
    """What every model may read."""

    settings: Settings
    state: State
    history: History
    catalogue: Catalogue
    liked_from: float  # in stars
    window: Window  # all that may be read of other users


class Votes(NamedTuple):
    """Item rows (int32) and their weights (float32, not negative). An item may come many times."""

    items: np.ndarray
    weights: np.ndarray


NO_VOTES = Votes(np.zeros(0, np.int32), np.zeros(0, np.float32))


class Candidates(NamedTuple):
    items: np.ndarray  # int32 rows
    place: np.ndarray  # by item row: its index in `items`, or NOWHERE
    for_rating: bool = False  # in a list, the features that only predict ratings stay zero


class Model(ABC):
    """Keep all state in tables, and let it depend on the steps and their order alone."""

    name: ClassVar[str]
    #: What `describe` says of each candidate. Alone, the model ranks by the first.
    features: ClassVar[tuple[str, ...]]
    #: Weights of features in the fixed formula, which ranks until there is a blender.
    formula: ClassVar[dict[str, float]] = {}
    #: Weights of features that always lower a score, whatever the blender has learned.
    penalties: ClassVar[dict[str, float]] = {}
    #: The feature that is a predicted rating in stars, if one is.
    prediction: ClassVar[str | None] = None
    #: How much `propose` counts in the choice of candidates; 0 if the model proposes nothing.
    say: ClassVar[float] = 0.0
    #: What a step's user side hands to its item side, which may run in another process.
    note = np.dtype([])

    def __init__(self, context: Context) -> None:
        self.context = context

    def table(self, name: str, table: T, fitted: bool = False) -> T:
        """A fitted table is written by `fit_job` alone."""
        table.fitted = fitted
        return self.context.state.add(f"{self.name}.{name}", table)

    def learn(self, steps: np.ndarray, notes: np.ndarray) -> None:  # noqa: B027
        """Learn each step in order, on the sides that it has switched on.

        The rows of a step's user and item count as changed; `Table.mark` any others.
        """

    def fit_job(self) -> Job | None:
        """A batch fit, with copies of all that it needs from the item side."""
        return None

    def consider(self, query: Query) -> Any:
        """Do the work that `propose` and `describe` share; they get the result as `view`.

        A view must stay valid until the model learns again.
        """
        return query

    def propose(self, view: Any) -> Votes:
        raise NotImplementedError(f"{self.name} has a say, so it must propose")

    @abstractmethod
    def describe(self, view: Any, candidates: Candidates, out: np.ndarray) -> None:
        """Fill in `out`, which is zeros with a row a feature and a column a candidate."""

    def similar(self, item: int) -> Votes | None:
        """The items that go with this one, each once; None if the model has no such notion."""
        return None

    def explain(self, query: Query, items: np.ndarray) -> np.ndarray | None:
        """For each item a row of the user's items that led to it, padded with NOWHERE."""
        return None

    def forget(self, user: int) -> None:  # noqa: B027
        """Take the user out of tables that belong to items. Their own rows are cleared after."""

    def sequences_dropped(self, rows: np.ndarray) -> None:  # noqa: B027
        """These rows of the window are about to be freed: take them out of the items' tables."""

    def item_described(self, item: int) -> None:  # noqa: B027
        """The catalogue's entry for this item has changed."""

    def items_freed(self, freed: np.ndarray) -> None:  # noqa: B027
        """The item rows that are true here will get new ids: take them out of every table that
        names them. Their own rows are cleared after."""


@inner
def novelty(gap: float, seconds: float) -> float:
    """How much a step counts, from 0 to 1. Repeats within so many seconds count as one in all."""
    return min(f32(gap / seconds), f32(1))
