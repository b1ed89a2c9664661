"""A `ListRequest` in the ranker's terms: item rows, history flags and clauses."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_rec.ranking.candidates import NO_ITEMS
from stream_rec.ranking.request import COMPARISONS, ListRequest
from stream_rec.state.cells import SEEN_FLAGS
from stream_rec.state.facts import CATEGORY, Clause
from stream_rec.state.vocabulary import pseudonym


class Selection(NamedTuple):
    n: int
    excluded: np.ndarray = NO_ITEMS  # sorted rows
    offset: int = 0
    clauses: tuple[Clause, ...] = ()
    seen: int | None = None  # the flags that keep a user's item out, if not the setting's
    only_seen: bool = False
    boost: Mapping[str, float] | None = None
    max_per_category: int | None = None
    explore: float = 0.0
    lot: int = 0  # decides what is explored, and in which places; 0 for a visitor with no items
    unlearned: bool = False  # the query holds items that the user's history does not

    @classmethod
    def of(cls, request: ListRequest, excluded: list[int]) -> "Selection":
        return cls(
            request.n,
            np.array(sorted(excluded), np.int32) if excluded else NO_ITEMS,
            request.offset,
            () if request.category is request.where is None else tuple(_clauses(request)),
            0 if request.only_seen else SEEN_FLAGS.get(request.exclude_seen or ""),
            request.only_seen,
            request.boost,
            request.max_per_category,
            request.explore,
            _lot(request) if request.explore else 0,
            bool(request.recent) and request.user is not None,
        )

    @property
    def is_plain(self) -> bool:
        """Whether it asks for nothing but a length."""
        return self.excluded is NO_ITEMS and self[2:] == _PLAIN


_PLAIN = Selection(0)[2:]


def _lot(request: ListRequest) -> int:
    named = [str(id) for id in (request.user, request.item, *request.recent) if id is not None]
    return pseudonym(repr(named)) >> 1 if named else 0


def _clauses(request: ListRequest) -> Iterator[Clause]:
    if request.category is not None:
        yield Clause.any_of(CATEGORY, _listed(request.category))
    for name, condition in (request.where or {}).items():
        if not isinstance(condition, dict):
            yield Clause.any_of(name, _listed(condition))
            continue
        if "not" in condition:
            yield Clause.any_of(name, _listed(condition["not"]), wanted=False)
        if condition.keys() & COMPARISONS:
            yield Clause.between(
                name, *_bounds(**{k: v for k, v in condition.items() if k != "not"})
            )


def _bounds(
    lt: float = math.inf, le: float = math.inf, gt: float = -math.inf, ge: float = -math.inf
) -> tuple[float, float]:
    """The least and the greatest number that pass."""
    return max(ge, math.nextafter(gt, math.inf)), min(le, math.nextafter(lt, -math.inf))


def _listed(values: Any) -> Any:
    return values if isinstance(values, list | tuple) else [values]
