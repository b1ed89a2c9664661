"""The JSON that the API answers with. Every id in it is text."""

from msgspec import Struct

from stream_rec.runtime.status import Status
from stream_rec.settings import Settings


class Accepted(Struct):
    accepted: int
    token: str


class Entry(Struct, gc=False):
    item: str
    score: float
    title: str | None
    because: list[str]


class Top(Struct):
    items: list[Entry]
    personal: bool
    fresh: bool
    variant: str


class Prediction(Struct):
    rating: float
    fresh: bool


class Order(Struct):
    items: list[str]
    fresh: bool


class Rated(Struct, gc=False):
    item: str
    title: str | None
    rating: float | None
    timestamp: float
    kind: str


class History(Struct):
    items: list[Rated]
    total: int
    fresh: bool


class Item(Struct, gc=False):
    item: str
    title: str | None
    categories: list[str]
    hidden: bool
    description: str | None
    attributes: dict[str, str | bool | int | float | list[str]]
    expires: float | None


class Catalogue(Struct):
    items: list[Item]
    fresh: bool


class Users(Struct):
    users: list[str]


class Overview(Struct):
    status: Status
    settings: Settings
    time: float
    users: list[str]


class Health(Struct):
    ok: bool = True


class Problem(Struct, omit_defaults=True, gc=False):
    field: str
    message: str
    index: int | None = None


class Refusal(Struct):
    error: str
    problems: list[Problem]
