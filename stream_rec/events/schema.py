"""The event: one JSON object, the same in Kafka, over HTTP and in a journal."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta

from stream_rec.events import attributes, checks, limits, names
from stream_rec.events.checks import InvalidField, Scale
from stream_rec.events.kinds import WORTH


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
    placement: Any = None
    variant: Any = None
    description: Any = None
    attributes: Any = None
    expires: Any = None
    kind: Any = None


class InvalidEvent(ValueError):
    """An event that cannot be used, with everything that is wrong with it."""

    def __init__(self, problems: list[InvalidField]) -> None:
        super().__init__("; ".join(map(str, problems)))
        self.problems = problems


class Type(NamedTuple):
    meaning: str
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()


class Field(NamedTuple):
    check: Callable[[Any, Scale, float | None], Any]  # of a value, the scale and the time now
    form: Any  # the type that OpenAPI shows
    plain: Any = None  # a narrower type that needs no check, for the fields of a rating


def _text(longest: int, shortest: int = 0) -> Any:
    return Annotated[str, Meta(min_length=shortest, max_length=longest)]


def _about(form: Any, meaning: str) -> Any:
    return Annotated[form, Meta(description=meaning)]


_NAME = _text(limits.ID_LENGTH, 1)
ID = _NAME | int
_PLAIN_ID = _NAME | Annotated[int, Meta(ge=-(2**62), le=2**62)]

TYPES = {
    "rating": Type(
        "A rating, an event of some kind, or both; with neither, a view.",
        ("user", "item"),
        ("rating", "kind", "timestamp", "placement", "variant"),
    ),
    "unrate": Type("Takes a rating back.", ("user", "item"), ("timestamp",)),
    "forget": Type("Erases a user's events up to its time.", ("user",), ("timestamp",)),
    "item": Type(
        "Describes an item. Fields that are left out stay as they are.",
        ("item",),
        ("title", "categories", "hidden", "description", "attributes", "expires"),
    ),
    "remove": Type("Deletes an item.", ("item",)),
    "shown": Type("A list was put before a user.", ("user", "placement"), ("variant", "timestamp")),
}
FIELDS = {
    "user": Field(lambda value, *_: checks.check_id("user", value), _about(ID, "Who."), _PLAIN_ID),
    "item": Field(lambda value, *_: checks.check_id("item", value), _about(ID, "What."), _PLAIN_ID),
    "rating": Field(
        lambda value, scale, _: checks.check_rating(value, scale),
        _about(float, "Within the setting `scale`: 0 to 5, unless `GET /status` says otherwise."),
    ),
    "timestamp": Field(
        lambda value, _, now: checks.check_time(value, now),
        _about(float | str, "Unix time (seconds to nanoseconds), or ISO 8601. By default, now."),
        Annotated[float, Meta(ge=0)],
    ),
    "kind": Field(
        lambda value, *_: checks.check_kind(value),
        _about(str, f"{', '.join(WORTH)}, or a name of your own."),
        Annotated[str, Meta(pattern=rf"^[ -~]{{1,{limits.KIND_BYTES}}}\Z")],
    ),
    "title": Field(
        lambda value, *_: checks.check_text("title", value, limits.TITLE_LENGTH),
        _text(limits.TITLE_LENGTH),
    ),
    "categories": Field(
        lambda value, *_: checks.check_categories(value),
        Annotated[list[_NAME], Meta(max_length=limits.CATEGORIES)],  # type: ignore[valid-type]
    ),
    "hidden": Field(
        lambda value, *_: checks.check_flag("hidden", value),
        _about(bool, "True keeps it off every list."),
    ),
    "description": Field(
        lambda value, *_: checks.check_text("description", value, limits.DESCRIPTION_LENGTH),
        _text(limits.DESCRIPTION_LENGTH),
    ),
    "attributes": Field(
        lambda value, *_: attributes.check_attributes(value),
        _about(
            dict[str, str | bool | float | list[str] | None],
            "For `where`. Those that are not named stay as they are, and null drops one.",
        ),
    ),
    "expires": Field(
        lambda value, *_: attributes.check_expiry(value),
        _about(float | str, 'From then on it is in no list; or "never".'),
    ),
    "placement": Field(
        lambda value, *_: checks.check_category(value, "placement"),
        _about(_NAME, "Where the list was, such as `home`. An event that has one came from there."),
        _NAME,
    ),
    "variant": Field(
        lambda value, *_: checks.check_category(value, "variant"),
        _about(_NAME, "Which recommender made the list. By default, the one that the user has."),
        _NAME,
    ),
}

encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode_event = msgspec.json.Decoder(Event).decode
_NAMES = frozenset(Event.__struct_fields__)


def decode(record: bytes | None) -> Event:
    """Read one JSON object, ignoring unknown fields. The result still has to be `checked`.

    A field may have another of its names, such as `Rating` or `created_at`.
    """
    if not record or len(record) > limits.RECORD_BYTES:
        rule = f"must be 1 to {limits.RECORD_BYTES:,} bytes long"
        raise InvalidEvent([InvalidField("event", len(record or b""), rule)])
    try:
        given = _decode(record)
        return _decode_event(record) if given.keys() <= _NAMES else _renamed(record, given)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        rule = f"must be a JSON object in UTF-8 ({error})"
        raise InvalidEvent([InvalidField("event", record, rule)]) from None


def _renamed(record: bytes, given: dict[str, msgspec.Raw]) -> Event:
    event, taken = _decode_event(record), set(given)
    for _, field, name in sorted(filter(None, map(names.field_named, given.keys() - _NAMES))):
        if field not in taken:
            value = names.field_value(field, name, msgspec.json.decode(given[name]))
            if value is not None and (field != "type" or value in list(TYPES)):
                setattr(event, field, value)
                taken.add(field)
    return event


def checked(event: Event, scale: Scale, now: float | None = None) -> Event:
    """Return the fields that the event's type uses, in their plain forms."""
    name = "rating" if event.type is None else event.type
    if not isinstance(name, str) or name not in TYPES:
        raise InvalidEvent([InvalidField("type", name, f"must be one of {', '.join(TYPES)}")])
    clean, problems, (_, required, optional) = Event(type=name), [], TYPES[name]
    for field in required + optional:
        value = getattr(event, field)
        if value is not None or field in required:
            try:
                setattr(clean, field, FIELDS[field].check(value, scale, now))
            except InvalidField as problem:
                problems.append(problem)
    if problems:
        raise InvalidEvent(problems)
    return clean


def plain_decoder(scale: Scale) -> Callable[[bytes], Any]:
    """Accepts only ratings and views that `checked` would pass unchanged, but for their time.

    It refuses a record that has a field under another name, which only `decode` reads.
    """
    _, required, optional = TYPES["rating"]
    forms = {name: FIELDS[name].plain for name in required + optional}
    forms["rating"] = Annotated[float, Meta(ge=scale[0], le=scale[1])]
    fields: list[Any] = [
        (name, form) if name in required else (name, form | None, None)
        for name, form in forms.items()
    ]
    fields.append(("type", Literal["rating"], "rating"))
    strict, lenient = (
        msgspec.json.Decoder(
            msgspec.defstruct("Plain", fields, kw_only=True, gc=False, forbid_unknown_fields=forbid)
        ).decode
        for forbid in (True, False)
    )

    def decode_plain(record: bytes) -> Any:
        try:
            return strict(record)
        except msgspec.ValidationError:
            if any(map(names.field_named, _decode(record).keys() - _NAMES)):
                raise
            return lenient(record)

    return decode_plain


def json_schema() -> dict[str, Any]:
    """Of one event, for OpenAPI."""
    forms = {name: msgspec.json.schema(field.form) for name, field in FIELDS.items()}
    return {
        "anyOf": [
            {
                "title": name,
                "description": meaning,
                "type": "object",
                "properties": {"type": {"const": name}} | {f: forms[f] for f in needs + may_have},
                "required": [*needs] if name == "rating" else ["type", *needs],
            }
            for name, (meaning, needs, may_have) in TYPES.items()
        ]
    }
