"""The readers' keys as the learner writes them. Each function returns Redis commands."""

import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

import msgspec

from stream_rec.events.checks import Id
from stream_rec.storage.redis.connection import Command
from stream_rec.storage.redis.keys import Keys

LENGTH = 50  # of a stored list; a reader who wants more goes on into trending
FRESH, STALE = b"=", b"!"  # a profile's first byte; STALE: it may hold items seen since
UNKNOWN_USER, UNKNOWN_ITEM = "user", "item"  # fields among the terms

# One script, so that a reader never finds the list empty.
_REPLACE = (
    "redis.call('DEL', KEYS[1]) local entries = cmsgpack.unpack(ARGV[1]) "
    "if #entries > 0 then redis.call('ZADD', KEYS[1], unpack(entries)) end"
)


class Profile(msgspec.Struct, array_like=True, gc=False):
    """All that `Client` needs about a user, in one value."""

    items: Sequence[Id] = ()
    scores: Sequence[float] = ()
    because: Sequence[tuple[Id, ...]] = ()
    terms: bytes = b""  # float32; their dot product with an item's terms is a predicted rating
    personal: bool = False


class Listing(msgspec.Struct, array_like=True, frozen=True, gc=False):
    item: Id  # as it was first given
    title: str | None = None
    categories: tuple[str, ...] = ()
    hidden: bool = False


def terms_field(item: Id) -> str:
    return f"item:{item}"


def put_top(keys: Keys, user: Id, profile: Profile) -> Iterator[Command]:
    yield _replace(keys.top(user), profile.items, profile.scores)
    yield "SET", keys.profile(user), FRESH + msgspec.json.encode(profile)


def strike(keys: Keys, user: Id, items: list[Id]) -> Iterator[Command]:
    """Take items off a list that there is no time to make anew."""
    yield "ZREM", keys.top(user), *items
    yield "SETRANGE", keys.profile(user), 0, STALE


def put_seen(keys: Keys, user: Id, items: list[Id], seen: bool) -> Iterator[Command]:
    yield "SADD" if seen else "SREM", keys.seen(user), *items


def replace_seen(keys: Keys, user: Id, items: list[Id]) -> Iterator[Command]:
    yield "DEL", keys.seen(user)
    if items:
        yield from put_seen(keys, user, items, True)


def erase(keys: Keys, user: Id) -> Iterator[Command]:
    for key in (keys.profile(user), keys.top(user), keys.seen(user)):
        yield "DEL", key


def put_similar(keys: Keys, item: Id, items: list[Id], scores: list[float]) -> Iterator[Command]:
    yield _replace(keys.similar(item), items, scores)


def put_terms(keys: Keys, terms: Mapping[str, bytes]) -> Iterator[Command]:
    yield "HSET", keys.terms, *_flat(terms.items())


def put_listing(keys: Keys, new: Listing, old: Listing | None) -> Iterator[Command]:
    """The listing comes last: until it is stored, doing this again takes the same steps."""
    for category in old.categories if old else ():
        if new.hidden or category not in new.categories:
            yield "ZREM", keys.category(category), new.item
    if new.hidden:
        yield "ZREM", keys.trending, new.item
    yield put_hidden(keys, new.item, new.hidden)
    yield "HSET", keys.items, new.item, msgspec.json.encode(new)


def put_hidden(keys: Keys, item: Id, hidden: bool) -> Command:
    return "SADD" if hidden else "SREM", keys.hidden, item


def expire_listings(keys: Keys) -> Iterator[Command]:
    """Make every client drop the listings that it has cached."""
    yield "SET", keys.items_version, uuid.uuid4().hex


def put_trends(keys: Keys, trends: Iterable[tuple[Listing, float]]) -> Iterator[Command]:
    charts: dict[str, list[float | Id]] = {}
    for listing, trend in trends:
        if not listing.hidden:
            for key in (keys.trending, *map(keys.category, listing.categories)):
                charts.setdefault(key, []).extend((trend, listing.item))
    return (("ZADD", key, *entries) for key, entries in charts.items())


def _replace(key: str, items: Sequence[Id], scores: Sequence[float]) -> Command:
    # Packed by msgspec: redis-py takes far longer over a hundred arguments. It prints the scores
    # too, which Lua and Python are both slow to do.
    printed = msgspec.json.encode(scores)[1:-1].decode().split(",") if scores else []
    entries = _flat(zip(printed, map(str, items), strict=True))
    return "EVAL", _REPLACE, 1, key, msgspec.msgpack.encode(entries)


def _flat(pairs: Iterable[tuple]) -> list:
    return list(chain.from_iterable(pairs))
