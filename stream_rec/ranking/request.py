"""What a caller asks of a list. Every interface makes one of these, and checks it here."""

import difflib
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple, TypedDict, get_args

import msgspec
from msgspec import Meta

from stream_rec.events import checks, limits
from stream_rec.events.attributes import check_names, check_number, check_value, is_several
from stream_rec.events.checks import Id, InvalidField
from stream_rec.events.schema import ID

Seen = Literal["all", "rated", "none"]
COMPARISONS = ("lt", "le", "gt", "ge")
OPERATORS = (*COMPARISONS, "not")


class Frozen(dict[str, Any]):
    """A JSON object that is not changed, and so can be hashed. In it, true and 1 differ."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(msgspec.json.encode(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, dict) and msgspec.json.encode(self) == msgspec.json.encode(other)

    __ne__ = object.__ne__


class ListRequest(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A user's list, the items that go with `item`, or with neither a visitor's list.

    It is hashable, so an answer can be cached by it. As JSON it is the body of an HTTP call.
    """

    user: Id | None = None
    item: Id | None = None
    recent: tuple[Id, ...] = ()
    n: int = 10
    exclude: tuple[Id, ...] = ()
    category: str | tuple[str, ...] | None = None
    offset: int = 0
    where: Frozen | None = None
    exclude_seen: Seen | None = None
    only_seen: bool = False
    boost: Frozen | None = None
    max_per_category: int | None = None
    explore: float = 0.0

    @classmethod
    def of(cls, **given: Any) -> "ListRequest":
        """Check the options. One that is None has its default."""
        known = SIMILAR_OPTIONS if "item" in given else OPTIONS
        checked: dict[str, Any] = {}
        for name, value in given.items():
            if name == "user" or name == "item":
                checked[name] = checks.check_id(name, value)
            elif name not in known:
                raise unknown_name("option", name, known)
            elif value is not None:
                checked[name] = known[name].check(value)
        return cls(**checked)


class Options(TypedDict, total=False):
    """The keyword arguments that all three lists take."""

    offset: int
    where: Mapping[str, Any] | None
    boost: Mapping[str, float] | None
    max_per_category: int | None
    explore: float


class HistoryOptions(Options, total=False):
    """And those of a list that comes from a history."""

    exclude_seen: Seen | None
    only_seen: bool


class Option(NamedTuple):
    check: Callable[[Any], Any]
    form: Any  # the type that OpenAPI shows, and by which a query string is read
    meaning: str


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InvalidField:
    nearest = difflib.get_close_matches(name[:100], known, n=1, cutoff=0)
    advice = f"the nearest is {nearest[0]}, among {', '.join(known)}" if nearest else "it has none"
    error = InvalidField(kind, name, f"is not one of this call's: {advice}")
    error.field = name[:100]
    return error


def whole(name: str, least: int, most: int, meaning: str) -> Option:
    def check(value: Any) -> int:
        return checks.check_count(name, value, least, most)

    return Option(check, Annotated[int, Meta(ge=least, le=most)], meaning)


def number(name: str, most: float, meaning: str) -> Option:
    return Option(partial(_check_size, name, most), Annotated[float, Meta(ge=0, le=most)], meaning)


def ids(name: str, meaning: str) -> Option:
    return Option(lambda values: tuple(checks.check_ids(name, values)), list[ID], meaning)


def _check_size(field: str, most: float, value: Any) -> float:
    rule = f"must be a number from 0 to {most:,g}"
    if not 0 <= check_number(field, value, rule) <= most:
        raise InvalidField(field, value, rule)
    return float(value)


def _check_category(value: Any) -> str | tuple[str, ...]:
    if not is_several(value):
        return checks.check_category(value)
    names = checks.several("category", value, limits.FILTER_VALUES)
    return (
        checks.check_category(names[0])
        if len(names) == 1
        else (*map(checks.check_category, names),)
    )


def _check_where(given: Any) -> Frozen | None:
    conditions = check_names("where", given, limits.FILTER_ATTRIBUTES)
    return Frozen({name: _check_condition(name, one) for name, one in conditions.items()}) or None


def _check_condition(name: str, condition: Any) -> Any:
    if not isinstance(condition, Mapping):
        return _check_values(f"where.{name}", condition)
    if not condition or not condition.keys() <= set(OPERATORS):
        raise InvalidField(
            f"where.{name}", condition, f"takes the operators {', '.join(OPERATORS)}"
        )
    return {
        operator: (_check_values if operator == "not" else check_number)(
            f"where.{name}.{operator}", operand
        )
        for operator, operand in condition.items()
    }


def _check_values(field: str, given: Any) -> Any:
    if not is_several(given):
        return check_value(field, given)
    return [check_value(field, one) for one in checks.several(field, given, limits.FILTER_VALUES)]


def _check_boost(given: Any) -> Frozen | None:
    factors = check_names("boost", given, limits.BOOSTS).items()
    return Frozen({c: _check_size(f"boost.{c}", limits.BOOST, by) for c, by in factors}) or None


def _check_seen(value: Any) -> str:
    if not (isinstance(value, str) and value in get_args(Seen)):
        raise InvalidField("exclude_seen", value, "must be all, rated or none")
    return value


SIMILAR_OPTIONS = {
    "n": whole("n", 0, limits.LIST_LENGTH, "How many items."),
    "offset": whole("offset", 0, limits.LIST_OFFSET, "Places to pass over, for a later page."),
    "category": Option(_check_category, list[str], "Only items of any of these categories."),
    "where": Option(
        _check_where,
        Annotated[dict[str, Any], Meta(examples=[{"price": {"lt": 20}, "country": "FR"}])],
        "Only items with these attributes: a value, a list of values, or lt, le, gt, ge and not.",
    ),
    "exclude": ids("exclude", "Items to leave out."),
    "boost": Option(
        _check_boost,
        Annotated[dict[str, float], Meta(examples=[{"sale": 2.0}])],
        "By category, a factor for its items' odds.",
    ),
    "max_per_category": whole(
        "max_per_category", 1, limits.LIST_LENGTH, "The most items of any one category."
    ),
    "explore": number("explore", 1, "The share of places for items with few events."),
}
OPTIONS = SIMILAR_OPTIONS | {
    "recent": ids("recent", "Items just seen and not learned yet, oldest first."),
    "exclude_seen": Option(
        _check_seen, Seen, "Which of the user's own items stay off this list: all, rated or none."
    ),
    "only_seen": Option(
        partial(checks.check_flag, "only_seen"), bool, "Only the user's own items: buy it again."
    ),
}
