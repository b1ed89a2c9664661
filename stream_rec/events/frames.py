"""Checking whole columns at once: a pandas or Polars frame, or a dict of arrays."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from stream_rec.events import checks
from stream_rec.events.checks import InvalidField, Scale
from stream_rec.events.schema import TYPES, Event

CATEGORY_SEPARATOR = "|"


class Ids(NamedTuple):
    """A column of ids: the distinct ones, and each row's place among them."""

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
    columns = _columns(frame, required=("user", "item"), optional=("rating", "timestamp", "kind"))
    blank = np.broadcast_to(np.nan, len(columns["user"]))
    users, items = _ids("user", columns["user"]), _ids("item", columns["item"])
    values = _ratings(columns.get("rating", blank), scale)
    times = _times(columns.get("timestamp", blank))
    in_order = (times[1:] >= times[:-1]).all()
    order = slice(None) if in_order else np.argsort(times, kind="stable")
    users, items = (Ids(ids.distinct, ids.codes[order]) for ids in (users, items))
    kinds = _kinds(columns["kind"][order]) if "kind" in columns else None
    return Ratings(users, items, values[order], times[order], kinds)


def item_events(frame: Any) -> Iterator[Event]:
    """One unchecked event a row. Categories are a list, or text such as `Crime|Drama`."""
    columns = _columns(frame, required=("item",), optional=TYPES["item"].optional)
    for cells in zip(*(column.tolist() for column in columns.values()), strict=True):
        row = {name: cell for name, cell in zip(columns, cells, strict=True) if not _empty(cell)}
        if isinstance(names := row.get("categories"), str):
            row["categories"] = filter(None, map(str.strip, names.split(CATEGORY_SEPARATOR)))
        yield Event(type="item", **row)


def _columns(
    frame: Any, required: tuple[str, ...], optional: tuple[str, ...]
) -> dict[str, np.ndarray]:
    names = list(frame if isinstance(frame, dict) else getattr(frame, "columns", ()))
    if not set(required) <= set(names):
        raise InvalidField("frame", names or frame, f"must have the columns {', '.join(required)}")
    columns = {name: _array(name, frame[name]) for name in required + optional if name in names}
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise InvalidField("frame", lengths, "must have columns of one length")
    return columns


def _array(field: str, column: Any) -> np.ndarray:
    if isinstance(column, list | tuple | range):  # NumPy would turn True into 1 and 7 into "7"
        return np.fromiter(column, object, len(column))
    array = np.asarray(column)
    if array.ndim != 1:
        raise InvalidField(field, column, "must be a column of values")
    return array


def _ids(field: str, column: np.ndarray) -> Ids:
    if column.dtype.kind in "iu":
        distinct, codes = _unique(column)
        return Ids(distinct.tolist(), codes)
    values = column.tolist()
    if not set(map(type, values)) <= {str, int}:  # True and 1.0 would hide behind the key 1
        values = [checks.check_id(field, value) for value in values]
    places = {checks.check_id(field, id): at for at, id in enumerate(dict.fromkeys(values))}
    return Ids(list(places), np.fromiter(map(places.__getitem__, values), np.int32, len(values)))


def _kinds(column: np.ndarray) -> Ids:
    cells = [
        (cell or None) if type(cell) is str else None if _empty(cell) else checks.check_kind(cell)
        for cell in column.tolist()
    ]
    places = {kind and checks.check_kind(kind): at for at, kind in enumerate(dict.fromkeys(cells))}
    return Ids(list(places), np.fromiter(map(places.__getitem__, cells), np.int32, len(cells)))


def _unique(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique`, without its sort where the numbers are small enough to count."""
    if len(numbers) and numbers.min() >= 0 and numbers.max() < 4 * len(numbers):
        present = np.bincount(numbers.astype(np.intp, copy=False)) > 0
        return np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1)[numbers]
    return np.unique(numbers, return_inverse=True)


def _ratings(column: np.ndarray, scale: Scale) -> np.ndarray:
    if column.dtype.kind not in "iuf":
        cells = column.tolist()
        return np.array([np.nan if _empty(c) else checks.check_rating(c, scale) for c in cells])
    for extreme in _extremes(column):
        checks.check_rating(extreme, scale)
    return column.astype(float, copy=False)


def _times(column: np.ndarray) -> np.ndarray:
    now = time.time()
    if column.dtype.kind == "M":
        column = (column - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    if column.dtype.kind not in "iuf":
        return np.array([now if _empty(c) else checks.check_time(c, now) for c in column.tolist()])
    in_milliseconds = column >= checks.MILLISECONDS_FROM
    for extreme in _extremes(column[in_milliseconds]) + _extremes(column[~in_milliseconds]):
        checks.check_time(extreme, now)
    seconds = column.astype(float)
    seconds[in_milliseconds] /= 1000
    seconds[np.isnan(seconds)] = now
    return seconds


def _extremes(numbers: np.ndarray) -> list[float]:
    """The least and the greatest, NaN aside: if both pass a range check, all do."""
    found = [np.fmin.reduce(numbers), np.fmax.reduce(numbers)] if len(numbers) else []
    return [number.item() for number in found if number == number]


def _empty(cell: Any) -> bool:
    missing_in_pandas = type(cell).__name__ in ("NAType", "NaTType")
    return cell is None or missing_in_pandas or (isinstance(cell, float) and cell != cell)
