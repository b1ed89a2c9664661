"""Answering from the readers' keys: filter a stored list, and fill it up from trending."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import msgspec
import numpy as np

from stream_rec.events.checks import Id
from stream_rec.state.cells import STARS
from stream_rec.storage.redis.connection import Store
from stream_rec.storage.redis.lists import (
    STALE,
    UNKNOWN_ITEM,
    UNKNOWN_USER,
    Listing,
    Profile,
    terms_field,
)
from stream_rec.verbs import Entry

CACHED_LISTINGS = 200_000
LONGEST_PAGE = 5_000

_decode_profile = msgspec.json.Decoder(Profile).decode
_decode_listing = msgspec.json.Decoder(Listing).decode


class ListRequest(NamedTuple):
    n: int
    excluded: set[str]
    category: str | None


class Visit(NamedTuple):
    """What Redis holds about a user."""

    profile: Profile
    seen: str | None = None  # the key of their seen set, if they can have one
    stale: bool = False


class Reader:
    """Listings are cached, and dropped when a read finds that the catalogue has changed."""

    def __init__(self, store: Store) -> None:
        self._store, self._keys = store, store.keys
        self._version: bytes | None = None
        self._listings: dict[str, Listing] = {}

    def refresh(self) -> None:
        self._expect(self._store.call("GET", self._keys.items_version))

    def visit(self, user: Id) -> Visit:
        return self.visits([user])[0]

    def visits(self, users: Sequence[Id]) -> list[Visit]:
        *stored, version = self._store.get(
            *map(self._keys.profile, users), self._keys.items_version
        )
        self._expect(version)
        return list(map(self._visit, users, stored))

    def _visit(self, user: Id, stored: bytes | None) -> Visit:
        if stored is None:
            return Visit(Profile())
        profile = _decode_profile(stored[1:]) if len(stored) > 1 else Profile()
        return Visit(profile, self._keys.seen(user), stored[:1] == STALE)

    def top(self, visit: Visit, request: ListRequest) -> list[Entry]:
        """The entries of the user's stored list that fit the request; there may be too few."""
        profile = visit.profile
        entries: Iterable[Entry] = map(Entry, profile.items, profile.scores, profile.because)
        if visit.stale:
            entries = self._unseen(list(entries), visit.seen)
        return self.sift(entries, request)

    def similar(self, items: Sequence[str]) -> list[list[Entry]]:
        """Each item's whole stored list, with ids as text."""
        pages = self._store.batch(_range(self._keys.similar(item), 0, -1) for item in items)
        return [_entries(page) for page in pages]

    def fill(
        self, entries: list[Entry], request: ListRequest, seen: str | None = None
    ) -> list[Entry]:
        if len(entries) >= request.n:
            return entries
        chart = (
            self._keys.trending
            if request.category is None
            else self._keys.category(request.category)
        )
        taken = request.excluded | {str(entry.item) for entry in entries}
        more = self.sift(
            self._walk(chart, request.n, seen), ListRequest(request.n - len(entries), taken, None)
        )
        ceiling = entries[-1].score if entries else math.inf
        return entries + [Entry(entry.item, min(entry.score, ceiling)) for entry in more]

    def sift(self, entries: Iterable[Entry], request: ListRequest) -> list[Entry]:
        """The first entries that fit the request, with their ids as first given."""
        passed: list[Entry] = []
        offered = (entry for entry in entries if str(entry.item) not in request.excluded)
        while len(passed) < request.n and (some := list(islice(offered, request.n))):
            listings = self.listings([str(entry.item) for entry in some])
            for entry, listing in zip(some, listings, strict=True):
                listing = listing or Listing(entry.item)
                if not listing.hidden and request.category in (None, *listing.categories):
                    same = listing.item == entry.item
                    passed.append(entry if same else entry._replace(item=listing.item))
        return passed[: request.n]

    def listings(self, items: list[str]) -> list[Listing | None]:
        cache = self._listings  # a thread that finds it out of date replaces it
        found = [cache.get(item) for item in items]
        if missing := [at for at, listing in enumerate(found) if listing is None]:
            if len(cache) > CACHED_LISTINGS:
                cache.clear()
            fetched = stored_listings(self._store, [items[at] for at in missing])
            for at, listing in zip(missing, fetched, strict=True):
                if listing:
                    found[at] = cache[items[at]] = listing
        return found

    def predict(self, profile: Profile, item: Id) -> float:
        """In stars."""
        fields = terms_field(item), UNKNOWN_ITEM, UNKNOWN_USER
        known, any_item, any_user = self._store.call("HMGET", self._keys.terms, *fields)
        return _dot(profile.terms or any_user, known or any_item) if any_item else STARS / 2

    def predictions(self, profile: Profile, items: list[str]) -> np.ndarray:
        """In stars, for a user who has a list; NaN for an unknown item."""
        stored = _fetch(self._store, "HMGET", self._keys.terms, list(map(terms_field, items)))
        return np.array([_dot(profile.terms, terms) if terms else np.nan for terms in stored])

    def trends(self, items: list[str]) -> np.ndarray:
        stored = _fetch(self._store, "ZMSCORE", self._keys.trending, items)
        return np.array([np.nan if trend is None else float(trend) for trend in stored])

    def _expect(self, version: bytes | None) -> None:
        if version != self._version:
            self._listings, self._version = {}, version

    def _walk(self, chart: str, n: int, seen: str | None) -> Iterator[Entry]:
        """A sorted set from the top, each item once though the set changes meanwhile."""
        start, size, met = 0, n + 10, set()
        while page := _entries(self._store.call(*_range(chart, start, start + size - 1))):
            yield from (entry for entry in self._unseen(page, seen) if entry.item not in met)
            met |= {entry.item for entry in page}
            start, size = start + size, min(4 * size, LONGEST_PAGE)

    def _unseen(self, entries: list[Entry], seen: str | None) -> list[Entry]:
        if not (seen and entries):
            return entries
        flags = self._store.call("SMISMEMBER", seen, *(entry.item for entry in entries))
        return [entry for entry, flag in zip(entries, flags, strict=True) if not flag]


def stored_listings(store: Store, items: Sequence[Id]) -> list[Listing | None]:
    stored = _fetch(store, "HMGET", store.keys.items, items)
    return [value and _decode_listing(value) for value in stored]


def leaders(store: Store, charts: Iterable[str], n: int) -> list[list[str]]:
    """The first `n` items of each sorted set; 0 for all."""
    pages = store.batch(("ZREVRANGE", chart, 0, n - 1) for chart in charts)
    return [[item.decode() for item in page] for page in pages]


def _fetch(store: Store, command: str, key: str, names: Sequence[Id]) -> list:
    """Ask about many names, in pages that do not hold up other readers."""
    pages = (names[at : at + LONGEST_PAGE] for at in range(0, len(names), LONGEST_PAGE))
    return [value for page in pages for value in store.call(command, key, *page)]


def _dot(user_terms: bytes, item_terms: bytes) -> float:
    return float(np.frombuffer(user_terms, np.float32) @ np.frombuffer(item_terms, np.float32))


def _range(chart: str, first: int, last: int) -> tuple:
    return "ZREVRANGE", chart, first, last, "WITHSCORES"


def _entries(page: list[bytes]) -> list[Entry]:
    return list(map(Entry, map(bytes.decode, page[::2]), map(float, page[1::2])))
