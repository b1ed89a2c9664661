"""Checks of an item's attributes and expiry."""

import math
from collections.abc import Iterable, Mapping
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import msgspec

from stream_rec.events import checks, limits
from stream_rec.events.checks import InvalidField

Value = str | bool | int | float
NEVER = "never"  # as `expires`, it takes an expiry away
EXACT_INTEGERS = 2**53  # filters compare numbers as floats


def check_attributes(given: Any) -> dict[str, Value | list[str] | None]:
    """None, which drops an attribute, is kept."""
    attributes = {
        name: _check_attribute(f"attributes.{name}", value)
        for name, value in check_names("attributes", given, limits.ATTRIBUTES).items()
    }
    if (size := len(msgspec.json.encode(attributes))) > limits.ATTRIBUTE_BYTES:
        rule = f"must be at most {limits.ATTRIBUTE_BYTES:,} bytes as JSON"
        raise InvalidField("attributes", size, rule)
    return attributes


def drop_invalid(attributes: dict[str, Any]) -> list[str]:
    """Of a table's other columns, drop what cannot be an attribute. Return the names dropped."""
    dropped, room, places = [], limits.ATTRIBUTE_BYTES, limits.ATTRIBUTES
    for name, value in list(attributes.items()):
        try:
            size = len(msgspec.json.encode(check_attributes({name: value})))
        except InvalidField:
            size = room + 1
        if size > room or not places:
            dropped.append(name)
            del attributes[name]
        else:
            room, places = room - size, places - 1
    return dropped


def check_names(field: str, given: Any, most: int) -> dict[str, Any]:
    """A mapping whose keys are names. Its values are the caller's to check."""
    if not isinstance(given, dict | Mapping):
        raise InvalidField(field, given, "must map names to values")
    if len(given) > most:
        raise InvalidField(field, len(given), f"must have at most {most} names")
    return {checks.check_category(name, f"a name in {field}"): given[name] for name in given}


def check_value(field: str, value: Any) -> Value:
    """Text, a boolean or a number, as Python's own type."""
    if isinstance(value, str):
        return checks.check_text(field, value, limits.ATTRIBUTE_LENGTH)
    if type(value).__name__ == "bool":  # NumPy's too
        return bool(value)
    return check_number(field, value, "must be text, a boolean or a finite number")


def check_number(field: str, value: Any, rule: str = "must be a finite number") -> int | float:
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal | Real):
        raise InvalidField(field, value, rule)
    if isinstance(value, int | Integral):
        if abs(int(value)) > EXACT_INTEGERS:
            raise InvalidField(field, value, "is too large a number to compare; send it as text")
        return int(value)
    if not math.isfinite(value):
        raise InvalidField(field, value, rule)
    return float(value)


def check_expiry(value: Any, order: str | None = None) -> float | str:
    """Unix seconds for any form of a timestamp, however far ahead; or NEVER."""
    if isinstance(value, str) and value == NEVER:
        return NEVER
    try:
        return checks.check_time(value, math.inf, order)
    except InvalidField:
        rule = f'must be Unix time, a date such as ISO 8601, or "{NEVER}"'
        raise InvalidField("expires", value, rule) from None


def is_several(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _check_attribute(field: str, value: Any) -> Value | list[str] | None:
    if value is None:
        return None
    if isinstance(value, str | int | float) or not is_several(value):
        return check_value(field, value)
    texts = checks.several(field, value, limits.ATTRIBUTE_VALUES)
    return [checks.check_text(f"each of {field}", text, limits.ATTRIBUTE_LENGTH) for text in texts]
