"""The event: one JSON object, the same in Kafka, over HTTP and in a journal."""

from collections.abc import Callable
from typing import Any

import msgspec

from stream_rec.events import checks, limits
from stream_rec.events.checks import InvalidField, Scale


class Event(msgspec.Struct, omit_defaults=True, gc=False):
    """A rating (a view, if it has no rating), an unrate, an erasure or a catalogue entry.

    Fields hold whatever was sent until `checked` has passed them.
    """

    user: Any = None
    item: Any = None
    rating: Any = None
    timestamp: Any = None
    type: Any = "rating"
    title: Any = None
    categories: Any = None
    hidden: Any = None


class InvalidEvent(ValueError):
    """An event that cannot be used, with everything that is wrong with it."""

    def __init__(self, problems: list[InvalidField]) -> None:
        super().__init__("; ".join(map(str, problems)))
        self.problems = problems


_REQUIRED = {
    "rating": ("user", "item"),
    "unrate": ("user", "item"),
    "forget": ("user",),
    "item": ("item",),
}
_OPTIONAL = {
    "rating": ("rating", "timestamp"),
    "unrate": ("timestamp",),
    "forget": (),
    "item": ("title", "categories", "hidden"),
}
_CHECKS: dict[str, Callable[[Any, Scale, float | None], Any]] = {
    "user": lambda value, scale, now: checks.check_id("user", value),
    "item": lambda value, scale, now: checks.check_id("item", value),
    "rating": lambda value, scale, now: checks.check_rating(value, scale),
    "timestamp": lambda value, scale, now: checks.check_time(value, now),
    "title": lambda value, scale, now: checks.check_text("title", value, limits.TITLE_LENGTH),
    "categories": lambda value, scale, now: checks.check_categories(value),
    "hidden": lambda value, scale, now: checks.check_flag("hidden", value),
}

encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Event).decode


def decode(record: bytes | None) -> Event:
    """Read one JSON object, ignoring unknown fields. The result still has to be `checked`."""
    if not record or len(record) > limits.RECORD_BYTES:
        rule = f"must be 1 to {limits.RECORD_BYTES:,} bytes long"
        raise InvalidEvent([InvalidField("event", len(record or b""), rule)])
    try:
        return _decode(record)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        rule = f"must be a JSON object in UTF-8 ({error})"
        raise InvalidEvent([InvalidField("event", record, rule)]) from None


def checked(event: Event, scale: Scale, now: float | None = None) -> Event:
    """Return the fields that the event's type uses, in their plain forms."""
    kind = "rating" if event.type is None else event.type
    if not isinstance(kind, str) or kind not in _REQUIRED:
        raise InvalidEvent([InvalidField("type", kind, f"must be one of {', '.join(_REQUIRED)}")])
    clean, problems = Event(type=kind), []
    for field in _REQUIRED[kind] + _OPTIONAL[kind]:
        value = getattr(event, field)
        if value is not None or field in _REQUIRED[kind]:
            try:
                setattr(clean, field, _CHECKS[field](value, scale, now))
            except InvalidField as problem:
                problems.append(problem)
    if problems:
        raise InvalidEvent(problems)
    return clean
