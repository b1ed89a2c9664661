"""A frame's columns under the names of an event's fields, found as a file's columns are."""

import functools
import re
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

from stream_rec.events import attributes, names, times
from stream_rec.events.checks import InvalidField
from stream_rec.events.columns import (
    KIND_ROLES,
    SAMPLE_ROWS,
    TIME_ROLES,
    Ambiguity,
    Columns,
    kind_of,
)
from stream_rec.events.schema import TYPES

Arrays = dict[str, np.ndarray]
_FIELDS = ("user", "item", "rating", "timestamp", "kind")


def interactions(frame: Any) -> Arrays:
    """The columns user and item, and those of rating, timestamp and kind that the frame tells."""
    titles = _titles(frame)
    if set(titles) <= {*_FIELDS, "row"}:  # nothing to work out; the reader's batches have `row`
        return _arrays(frame, {title: title for title in titles}, ("user", "item"))
    columns = _columns(frame, _FIELDS)
    try:
        columns.take_interactions()
        found = _arrays(frame, {r: titles[at] for r, at in columns.roles.items()}, ("user", "item"))
        columns.check_nothing_is_dropped()
    except Ambiguity as error:
        advice = error.advice or f"name the right one {error.role!r}"
        raise InvalidField("frame", titles, f"{error}: {advice}, or leave it out") from None
    if "kind" not in titles or len(found.keys() & KIND_ROLES) > 1:
        found |= _kinds(found, respell="kind" not in titles)
    return found | _times(found, columns)


def catalogue(frame: Any) -> tuple[Arrays, dict[str, list[Any]]]:
    """The columns that are an item event's fields, and the others by their own names."""
    titles = _titles(frame)
    columns = _columns(frame, ("item", *TYPES["item"].optional))
    try:
        columns.take_named(names.CATALOGUE)
    except Ambiguity as error:
        raise InvalidField("frame", titles, str(error)) from None
    fields = _arrays(frame, {role: titles[at] for role, at in columns.roles.items()}, ("item",))
    others = {str(titles[at]): list(_cells(frame[titles[at]])) for at in columns.free}
    return fields, {t: cells for t, cells in others.items() if len(cells) == len(fields["item"])}


def is_empty(cell: Any) -> bool:
    missing_in_pandas = type(cell).__name__ in ("NAType", "NaTType")
    return cell is None or missing_in_pandas or (isinstance(cell, float) and cell != cell)


def _titles(frame: Any) -> list[Any]:
    return list(frame if isinstance(frame, dict) else getattr(frame, "columns", ()))


def _cells(column: Any) -> Iterable[Any]:
    """A dict may hold other things beside its columns."""
    return column if attributes.is_several(column) else ()


def _columns(frame: Any, fields: tuple[str, ...]) -> Columns:
    """A column that has a field's exact name is that field."""
    titles = _titles(frame)
    firsts = (islice(_cells(frame[title]), SAMPLE_ROWS) for title in titles)
    sample = [list(filter(None, _texts(cells))) for cells in firsts]
    given = {field: titles.index(field) for field in fields if field in titles}
    return Columns(list(map(str, titles)), sample, given)


def _arrays(frame: Any, titles: dict[str, Any], required: tuple[str, ...]) -> Arrays:
    if not titles.keys() >= set(required):
        rule = f"must have the columns {', '.join(required)}"
        raise InvalidField("frame", _titles(frame) or frame, rule)
    arrays = {field: _array(field, frame[title]) for field, title in titles.items()}
    lengths = {field: len(array) for field, array in arrays.items()}
    if len(set(lengths.values())) > 1:
        raise InvalidField("frame", lengths, "must have columns of one length")
    return arrays


def _array(field: str, column: Any) -> np.ndarray:
    if isinstance(column, list | tuple | range):  # NumPy would turn True into 1 and 7 into "7"
        return np.fromiter(column, object, len(column))
    array = np.asarray(column)
    if array.ndim != 1:
        raise InvalidField(field, column, "must be a column of values")
    return array


def _texts(cells: Iterable[Any]) -> list[str]:
    """Cells as a file would hold them."""
    return ["" if is_empty(cell) else str(cell).removesuffix(".0") for cell in cells]


def _kinds(found: Arrays, respell: bool) -> Arrays:
    roles = [role for role in KIND_ROLES if role in found]

    @functools.cache
    def kind(*row: str) -> str | None:
        cells = dict(zip(roles, row, strict=True))
        if respell and (named := cells.get("kind")):
            if named.isdecimal():
                raise InvalidField("kind", named, "must be a name such as view, not a code")
            cells["kind"] = names.kind(named)
        return kind_of(cells)

    texts = [_texts(found[role].tolist()) for role in roles]
    return {"kind": np.fromiter(map(kind, *texts), object)} if roles else {}


def _times(found: Arrays, columns: Columns) -> Arrays:
    """Times that are spread over several columns, or are numbers but not Unix time."""
    parts = {role: before for role, before in TIME_ROLES.items() if role in found}
    if len(parts) > 1:
        rows = zip(*(_texts(found[role]) for role in parts), strict=True)
        whole_hour = ":00" if list(parts)[-1] == "hour" else ""
        joined = ("".join(map(str.__add__, parts.values(), row)) + whole_hour for row in rows)
        return {"timestamp": np.fromiter(joined, object)}
    if parts and columns.title(at := columns.roles["timestamp"]) != "'timestamp'":
        if columns.holds(at, re.compile(times.COMPACT).fullmatch):
            return {"timestamp": np.array([t or None for t in _texts(found["timestamp"])], object)}
        if columns.holds(at, times.is_spreadsheet_day):
            days = (times.from_spreadsheet(t) or t or None for t in _texts(found["timestamp"]))
            return {"timestamp": np.fromiter(days, object)}
    return {}
