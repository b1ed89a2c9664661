"""The stored lists, and the other keys for readers who have no replica. Writes are commands."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import msgspec

from stream_rec.events.checks import Id
from stream_rec.storage.redis.connection import Command, Store
from stream_rec.storage.redis.keys import Keys

LENGTH = 50  # of a stored list; a reader who wants more goes on into trending
PAGE = 5_000  # items in one read, so that it does not hold up other readers

# One script, so that a reader never finds the list empty.
_REPLACE = (
    "redis.call('DEL', KEYS[1]) local entries = cmsgpack.unpack(ARGV[1]) "
    "if #entries > 0 then redis.call('ZADD', KEYS[1], unpack(entries)) end"
)


class Listing(msgspec.Struct, array_like=True, frozen=True, gc=False):
    item: Id  # as it was first given
    title: str | None = None
    categories: tuple[str, ...] = ()
    hidden: bool = False


def stored_listings(store: Store, items: Sequence[Id]) -> list[Listing | None]:
    pages = (items[at : at + PAGE] for at in range(0, len(items), PAGE))
    stored = (value for page in pages for value in store.call("HMGET", store.keys.items, *page))
    return [value and msgspec.json.decode(value, type=Listing) for value in stored]


def leaders(store: Store, chart: str, n: int) -> list[str]:
    """The first `n` items of a sorted set; 0 for all."""
    return [item.decode() for item in store.call("ZREVRANGE", chart, 0, n - 1)]


def delete_all(store: Store) -> None:
    keys = store.keys
    store.delete([keys.trending, keys.hidden, keys.items])
    for key in (keys.top, keys.seen, keys.similar, keys.category):
        store.delete_all(key(""))


def put_top(keys: Keys, user: Id, items: list[Id], scores: list[float]) -> Iterator[Command]:
    yield _replace(keys.top(user), items, scores)


def strike(keys: Keys, user: Id, items: list[Id]) -> Iterator[Command]:
    """Take items off a list, until there is time to make it anew."""
    yield "ZREM", keys.top(user), *items


def put_seen(keys: Keys, user: Id, items: list[Id], seen: bool) -> Iterator[Command]:
    yield "SADD" if seen else "SREM", keys.seen(user), *items


def replace_seen(keys: Keys, user: Id, items: list[Id]) -> Iterator[Command]:
    yield "DEL", keys.seen(user)
    if items:
        yield from put_seen(keys, user, items, True)


def erase(keys: Keys, user: Id) -> Iterator[Command]:
    for key in (keys.top(user), keys.seen(user)):
        yield "DEL", key


def put_similar(keys: Keys, item: Id, items: list[Id], scores: list[float]) -> Iterator[Command]:
    yield _replace(keys.similar(item), items, scores)


def put_listing(keys: Keys, new: Listing, old: Listing | None) -> Iterator[Command]:
    """The listing comes last: until it is stored, doing this again takes the same steps."""
    for category in old.categories if old else ():
        if new.hidden or category not in new.categories:
            yield "ZREM", keys.category(category), new.item
    if new.hidden:
        yield "ZREM", keys.trending, new.item
    yield put_hidden(keys, new.item, new.hidden)
    yield "HSET", keys.items, new.item, msgspec.json.encode(new)


def remove_item(keys: Keys, item: Id, old: Listing | None) -> Iterator[Command]:
    """It joins the hidden set, as users' lists may still hold it."""
    *withdrawal, _ = put_listing(keys, Listing(item, hidden=True), old)
    yield from withdrawal
    yield "DEL", keys.similar(item)
    yield "HDEL", keys.items, item


def put_hidden(keys: Keys, item: Id, hidden: bool) -> Command:
    return "SADD" if hidden else "SREM", keys.hidden, item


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
