"""Checking whole columns at once: a pandas or Polars frame, or a dict of arrays."""

import time
from collections.abc import Callable, Iterator
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from stream_rec.events import attributes, checks, frame_columns, times
from stream_rec.events.checks import InvalidField, Scale
from stream_rec.events.frame_columns import is_empty
from stream_rec.events.schema import Event

CATEGORY_SEPARATOR = "|"


class Ids(NamedTuple):
    """A column of ids: the distinct ones, and each row's index among them."""

    distinct: list[Any]
    codes: np.ndarray


class Ratings(NamedTuple):
    """Checked columns in time order. A view's rating is NaN; times are Unix seconds."""

    users: Ids
    items: Ids
    ratings: np.ndarray
    times: np.ndarray
    kinds: Ids | None = None  # an empty cell is None

    def events(self) -> Iterator[Event]:
        users, items = self.users.distinct, self.items.distinct
        columns = (self.users.codes, self.items.codes, self.ratings, self.times)
        kinds, codes = self.kinds or ([None], np.zeros(len(self.times), int))
        for user, item, rating, when, kind in zip(
            *(c.tolist() for c in (*columns, codes)), strict=True
        ):
            rating = None if rating != rating else rating
            yield Event(users[user], items[item], rating, when, kind=kinds[kind])


def ratings(frame: Any, scale: Scale) -> Ratings:
    """Check every row. An empty rating cell is a view, and an empty timestamp is now."""
    columns = frame_columns.interactions(frame)
    blank = np.broadcast_to(np.nan, len(columns["user"]))
    users, items = _ids("user", columns["user"]), _ids("item", columns["item"])
    values = _ratings(columns.get("rating", blank), scale)
    when = _times(columns.get("timestamp", blank))
    in_order = (when[1:] >= when[:-1]).all()
    order = slice(None) if in_order else np.argsort(when, kind="stable")
    users, items = (Ids(ids.distinct, ids.codes[order]) for ids in (users, items))
    kinds = _kinds(columns["kind"][order]) if "kind" in columns else None
    return Ratings(users, items, values[order], when[order], kinds)


def item_events(frame: Any) -> Iterator[Event]:
    """One unchecked event a row. Categories are a list, or text such as `Crime|Drama`.

    Other columns become attributes, where their cells can be.
    """
    fields, others = frame_columns.catalogue(frame)
    if "expires" in fields and fields["expires"].dtype.kind == "M":
        fields["expires"] = _seconds(fields["expires"])
    cells = {field: column.tolist() for field, column in fields.items()}
    for at in range(len(fields["item"])):
        row = {field: column[at] for field, column in cells.items() if not is_empty(column[at])}
        if isinstance(names := row.get("categories"), str):
            row["categories"] = filter(None, map(str.strip, names.split(CATEGORY_SEPARATOR)))
        extra = {name: column[at] for name, column in others.items() if not is_empty(column[at])}
        extra |= {name: cell.isoformat() for name, cell in extra.items() if isinstance(cell, date)}
        attributes.drop_invalid(extra)
        if extra and isinstance(own := row.get("attributes", {}), dict):
            row["attributes"] = extra | own
        yield Event(type="item", **row)


def _ids(field: str, column: np.ndarray) -> Ids:
    if column.dtype.kind in "iu":
        distinct, codes = _unique(column)
        return Ids(distinct.tolist(), codes)
    values = column.tolist()
    if not set(map(type, values)) <= {str, int}:  # True and 1.0 would hide behind the key 1
        values = [checks.check_id(field, value) for value in values]
    return _coded(values, lambda id: checks.check_id(field, id))


def _kinds(column: np.ndarray) -> Ids:
    cells = [
        (cell or None) if type(cell) is str else None if is_empty(cell) else checks.check_kind(cell)
        for cell in column.tolist()
    ]
    return _coded(cells, lambda kind: kind and checks.check_kind(kind))


def _coded(cells: list[Any], check: Callable[[Any], Any]) -> Ids:
    """Each distinct value is checked once."""
    codes = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
    column = np.fromiter(map(codes.__getitem__, cells), np.int32, len(cells))
    return Ids(list(map(check, codes)), column)


def _unique(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique`, without its sort where the numbers are small enough to count."""
    if len(numbers) and numbers.min() >= 0 and numbers.max() < 4 * len(numbers):
        present = np.bincount(numbers.astype(np.intp, copy=False)) > 0
        return np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1)[numbers]
    return np.unique(numbers, return_inverse=True)


def _ratings(column: np.ndarray, scale: Scale) -> np.ndarray:
    if column.dtype.kind not in "iuf":
        cells = column.tolist()
        return np.array([np.nan if is_empty(c) else checks.check_rating(c, scale) for c in cells])
    for extreme in _extremes(column):
        checks.check_rating(extreme, scale)
    return column.astype(float, copy=False)


def _times(column: np.ndarray) -> np.ndarray:
    now = time.time()
    if column.dtype.kind == "M":
        column = _seconds(column)
    if column.dtype.kind not in "iuf":
        cells = column.tolist()
        try:
            order = times.date_order(cell for cell in cells if isinstance(cell, str))
        except ValueError as error:
            raise InvalidField("timestamp", cells, f"{error}: parse them first") from None
        return np.array([now if is_empty(c) else checks.check_time(c, now, order) for c in cells])
    seconds = column.astype(float)
    for finer in times.PER_SECOND[:0:-1]:
        seconds[seconds >= times.MILLISECONDS_FROM * finer / 1000] /= finer
    for extreme in (np.nanargmin, np.nanargmax) if not np.isnan(seconds).all() else ():
        checks.check_time(column[extreme(seconds)].item(), now)
    seconds[np.isnan(seconds)] = now
    return seconds


def _seconds(moments: np.ndarray) -> np.ndarray:
    return (moments - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def _extremes(numbers: np.ndarray) -> list[float]:
    """The least and the greatest, NaN aside: if both pass a range check, all do."""
    found = [np.fmin.reduce(numbers), np.fmax.reduce(numbers)] if len(numbers) else []
    return [number.item() for number in found if number == number]
