"""What counts as an id, a rating or a time: one check each, for every way in."""

import reprlib
import time
from collections.abc import Iterable
from datetime import date
from decimal import Decimal
from itertools import islice
from numbers import Integral, Real
from typing import Any

from stream_rec.events import limits, times

Id = str | int
Scale = tuple[float, float]

_ID_BOUND = 10 ** (limits.ID_LENGTH - 1)


class InvalidField(ValueError):
    """A value that cannot be used, with the name of the field that held it."""

    def __init__(self, field: str, value: object, rule: str) -> None:
        huge = isinstance(value, int) and abs(value) >= _ID_BOUND  # too long for repr
        super().__init__(f"{field} {rule}; got {'a huge number' if huge else reprlib.repr(value)}")
        self.field = field


def check_text(field: str, value: Any, longest: int) -> str:
    if not isinstance(value, str):
        raise InvalidField(field, value, "must be text")
    if len(value) > longest:
        raise InvalidField(field, value, f"must be at most {longest} characters long")
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise InvalidField(field, value, "must be valid Unicode") from None
    return str(value)


def check_id(field: str, value: Any) -> Id:
    """Return the id as a plain `str` or `int`."""
    if type(value) is str and 0 < len(value) <= limits.ID_LENGTH and value.isascii():
        return value  # most ids, without a further call
    if isinstance(value, str) and value:
        return check_text(field, value, limits.ID_LENGTH)
    if _is_a(Integral, value) and abs(int(value)) < _ID_BOUND:
        return int(value)
    raise InvalidField(field, value, "must be an integer or text that is not empty")


def check_ids(field: str, values: Any) -> list[Id]:
    if type(values) is tuple and not values:  # the default, and the usual case
        return []
    return [check_id(field, value) for value in several(field, values, limits.ITEMS_IN_REQUEST)]


def check_category(value: Any, field: str = "category") -> str:
    return str(check_id(field, value))


def check_categories(values: Any) -> list[str]:
    names = several("categories", values, limits.CATEGORIES)
    return list(dict.fromkeys(check_category(name, "categories") for name in names))


def check_kind(value: Any, field: str = "kind") -> str:
    name = check_category(value, field)
    if not name.isprintable() or len(name.encode()) > limits.KIND_BYTES:
        raise InvalidField(field, value, f"must be a name of at most {limits.KIND_BYTES} bytes")
    return name


def check_flag(field: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise InvalidField(field, value, "must be true or false")
    return value


def check_length(n: Any) -> int:
    return check_count("n", n, 0, limits.LIST_LENGTH)


def check_count(field: str, value: Any, least: int, most: int) -> int:
    if not (_is_a(Integral, value) and least <= value <= most):
        raise InvalidField(field, value, f"must be a whole number from {least} to {most}")
    return int(value)


def check_rating(value: Any, scale: Scale) -> float:
    low, high = scale
    number = float(value) if isinstance(value, Decimal) else value
    if not (_is_a(Real, number) and low <= number <= high):
        raise InvalidField("rating", value, f"must be a number on the scale {low:g} to {high:g}")
    return float(number)


def check_time(value: Any, now: float | None = None, order: str | None = None) -> float:
    """Return Unix seconds for Unix time or a date. `order` is that of a date such as 01/02/20."""
    seconds = value if _is_a(Real, value) else _spelled_seconds(value, order)
    if not 0 <= seconds < times.MILLISECONDS_FROM * times.PER_SECOND[-1]:
        raise InvalidField("timestamp", value, "must be Unix time, from 1970 on")
    if seconds >= times.MILLISECONDS_FROM:
        seconds = times.from_unix(seconds)
    if seconds > (time.time() if now is None else now) + limits.CLOCK_SKEW:
        raise InvalidField("timestamp", value, "must not be more than a day in the future")
    return float(seconds)


def _spelled_seconds(value: Any, order: str | None) -> float:
    is_text = isinstance(value, (str, date, Decimal)) or type(value).__name__ == "datetime64"
    seconds = times.from_text(str(value), order) if is_text else None
    if seconds is None:
        raise InvalidField("timestamp", value, "must be Unix time, or a date such as ISO 8601")
    return seconds


def _is_a(kind: type, value: Any) -> bool:
    """Whether `value` is such a number. Exact types first: `isinstance` on an ABC is slow."""
    exact = type(value)
    if exact is int or (exact is float and kind is Real):
        return True
    return exact is not bool and isinstance(value, kind)


def several(field: str, values: Any, most: int) -> list[Any]:
    if isinstance(values, str | bytes | dict) or not isinstance(values, Iterable):
        raise InvalidField(field, values, "must be a list")
    taken = list(islice(values, most + 1))
    if len(taken) > most:
        raise InvalidField(field, taken, f"must hold at most {most:,} entries")
    return taken
