"""What a caller asks of a list. Every interface makes one of these, and checks it here."""

from collections.abc import Callable
from typing import Any

import msgspec

from stream_rec.events import checks
from stream_rec.events.checks import Id, InvalidField


class ListRequest(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A user's list, the items that go with `item`, or with neither a visitor's list.

    It is hashable, so an answer can be cached by it.
    """

    user: Id | None = None
    item: Id | None = None
    recent: tuple[Id, ...] = ()
    n: int = 10
    exclude: tuple[Id, ...] = ()
    category: str | None = None

    @classmethod
    def of(cls, **given: Any) -> "ListRequest":
        if unknown := given.keys() - _CHECKS.keys():
            raise InvalidField("option", min(unknown), f"must be one of {', '.join(_CHECKS)}")
        return cls(**{name: _CHECKS[name](value) for name, value in given.items()})


_CHECKS: dict[str, Callable[[Any], Any]] = {
    "user": lambda value: checks.check_id("user", value),
    "item": lambda value: checks.check_id("item", value),
    "recent": lambda values: tuple(checks.check_ids("recent", values)),
    "n": checks.check_length,
    "exclude": lambda values: tuple(checks.check_ids("exclude", values)),
    "category": lambda value: None if value is None else checks.check_category(value),
}
