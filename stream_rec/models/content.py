"""Content: items are alike if their titles, descriptions, categories and attributes are.

An item is a vector of TF-IDF weights (Salton and Buckley, 1988), with the frequencies of the
catalogue as it is now. A user's profile is the sum of their items' unit vectors, and

    likeness(i) = cos(profile, i)

It needs no event of the item, so it is what finds a new item its first users.
"""

import zlib
from typing import Any, NamedTuple

import numpy as np

from stream_rec.events.kinds import SKIPPED
from stream_rec.kernels.jit import bucket_of, f32, inner, kernel, numbered, roughly_descending
from stream_rec.kernels.simd import prefetch_cells
from stream_rec.models import words
from stream_rec.models.base import NO_VOTES, Candidates, Context, Votes
from stream_rec.models.compiled import Compiled
from stream_rec.models.postings import TERM, Corpus, Terms, is_shared, newest_with, rarity
from stream_rec.state.history import Query
from stream_rec.state.ragged import cells_of
from stream_rec.state.recording import verdict
from stream_rec.state.tables import Fixed

MOST_TERMS = 48  # of one item
PROFILE_ITEMS, PROFILE_TERMS = 128, 1024  # a profile ends at either
RECENCY = 0.8  # of an item's weight in the recent profile, for each step back
SEARCHED = 12  # of a profile's terms, the strongest
NEWEST = 32  # of each such term's items, which it proposes
FEW_USERS = 5  # an item's content counts half as much once so many users have met it
NEIGHBOURS = 64
LIKENESS = 0.5  # what a perfect likeness of a new item is worth beside a cosine of behaviour
WELL_KNOWN = 100  # users, after which behaviour alone gives an item's neighbours

# A profile is an open hash table of terms. An empty slot has no weight.
SLOT = np.dtype([("term", "i4"), ("lasting", "f4"), ("recent", "f4")])


class Content(Compiled):
    name = "content"
    features = ("likeness", "recent_likeness", "new_likeness")
    formula = {"new_likeness": 2.0}  # noqa: RUF012
    say = 0.1

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.terms = self.table("terms", Terms())
        self.checksums = self.table("checksums", Fixed("item", np.dtype([("text", "u4")])))
        self.stream = self.table("stream", Fixed("stream", np.dtype([("newest", "i4")])))
        self._popularity: Any = context.state.tables["popularity.items"]

    @property
    def newest(self) -> int:
        """The row of the item that got its first terms last."""
        return self.stream.value("newest")

    def item_described(self, item: int) -> None:
        entry = self.context.catalogue[item]
        text = entry.title, entry.description, entry.categories, words.labels(entry)
        checksum = zlib.crc32(repr(text).encode())
        if checksum != self.checksums.rows["text"][item]:  # as it is not after a change of price
            self.checksums.rows["text"][item] = checksum
            self.checksums.mark(item)
            cells = np.array(list(words.terms(entry).items()), TERM)
            if len(cells) > MOST_TERMS:
                strengths = _strengths(self.terms.corpus(self.newest), cells)
                cells = cells[(-strengths).argsort(kind="stable")[:MOST_TERMS]]
            if len(cells) and not len(self.terms[item]):
                self.stream.rows["newest"] = item
            self.terms.put(item, cells)

    def kernels(self) -> "ContentKernels":
        corpus = self.terms.corpus(self.newest)
        return ContentKernels(corpus, self._popularity.rows, self.context.history.tariff)

    def likeness(self, profile: np.ndarray, items: np.ndarray) -> np.ndarray:
        out = np.zeros((len(self.features), len(items)), np.float32)
        self.describe(profile, Candidates(items, items), out)
        return out[:2].max(axis=0)

    def lookalikes(self, item: int) -> Votes:
        """Items like this one. Their weights fade as users meet it, and behaviour takes over."""
        users = int(self._popularity.rows["met"][item])
        if users >= WELL_KNOWN or not len(self.terms[item]):
            return NO_VOTES
        corpus = self.terms.corpus(self.newest)
        profile = _profile(corpus, np.array([item], np.int32), np.ones(1, np.float32))
        items = _most_shared(corpus, profile)
        fading = FEW_USERS / (FEW_USERS + users)
        return Votes(items, self.likeness(profile, items) * f32(LIKENESS * fading**2))


class ContentKernels(NamedTuple):
    corpus: Corpus
    popularity: np.ndarray
    tariffs: np.ndarray

    @kernel
    def consider(self, query: Query) -> np.ndarray:
        """The profile of the user's latest items, without those that they dislike."""
        cells, log, recent, distances = query.cells, query.log, query.recent, query.distances
        items, recencies = np.empty(PROFILE_ITEMS, np.int32), np.zeros(PROFILE_ITEMS, np.float32)
        count, read, tariff = 0, 0, self.tariffs[0]
        depth = PROFILE_ITEMS if self.corpus.size else 0
        for back in range(min(max(len(log), len(recent)), depth)):
            if back < len(recent):
                item, counts = recent[back], not query.against[back]
                recencies[count] = RECENCY ** (distances[back] - distances[0])
            else:
                item, recencies[count] = log[-1 - back].item, 0
                counts = log[-1 - back].kind != SKIPPED and not verdict(cells, tariff, item)[1]
            if counts and read < PROFILE_TERMS:
                items[count] = item
                count, read = count + 1, read + self.corpus.terms.spans[item].size
        return _profile(self.corpus, items[:count], recencies[:count])

    @kernel
    def propose(self, slots: np.ndarray) -> Votes:
        """The newest items that have the profile's strongest terms, the less known the better."""
        items, weights = _search(self.corpus, slots, NEWEST)
        for at, item in enumerate(items):
            weights[at] *= _newness(self.popularity, item)
        return Votes(items, weights)

    @kernel
    def describe(self, slots: np.ndarray, candidates: Candidates, out: np.ndarray) -> None:
        (corpus, popularity, _), items = self, candidates.items
        likeness, recent_likeness, new_likeness = out
        if len(slots) == 1:  # an empty profile
            return
        prefetch_cells(corpus.terms, items)
        for at, item in enumerate(items):
            squares, lasting, recent = f32(1e-12), f32(0), f32(0)
            for cell in cells_of(corpus.terms, item):
                weight = cell.weight * rarity(corpus, cell.term)
                slot = slots[_slot(slots, cell.term)]
                squares += weight**2
                lasting += weight * slot.lasting
                recent += weight * slot.recent
            length = np.sqrt(squares)
            likeness[at], recent_likeness[at] = lasting / length, recent / length
            new_likeness[at] = max(likeness[at], recent_likeness[at]) * _newness(popularity, item)


@inner
def _slot(slots: np.ndarray, term: int) -> int:
    at = bucket_of(term, len(slots))
    while slots[at].lasting and slots[at].term != term:
        at = at - 1 if at else len(slots) - 1
    return at


@inner
def _add(corpus: Corpus, slots: np.ndarray, item: int, recency: float) -> None:
    squares = f32(1e-12)
    for cell in cells_of(corpus.terms, item):
        squares += (cell.weight * rarity(corpus, cell.term)) ** 2
    for cell in cells_of(corpus.terms, item):
        weight = cell.weight * rarity(corpus, cell.term) / np.sqrt(squares)
        slot = slots[_slot(slots, cell.term)]
        slot.term = cell.term
        slot.lasting += weight
        slot.recent += recency * weight


@kernel
def _profile(corpus: Corpus, items: np.ndarray, recencies: np.ndarray) -> np.ndarray:
    """Two unit vectors: of all the items alike, and of the items by their recency."""
    prefetch_cells(corpus.terms, items)
    terms = 0
    for item in items:
        terms += corpus.terms.spans[item].size
    slots: Any = np.zeros(2 * terms + 1, SLOT)
    for at, item in enumerate(items):
        _add(corpus, slots, item, recencies[at])
    lasting = latest = f32(1e-12)
    for slot in slots:
        lasting += slot.lasting**2
        latest += slot.recent**2
    lasting, latest = f32(1) / np.sqrt(lasting), f32(1) / np.sqrt(latest)
    for slot in slots:
        slot.lasting *= lasting
        slot.recent *= latest
    return slots


@kernel
def _search(corpus: Corpus, slots: np.ndarray, newest: int) -> tuple[np.ndarray, np.ndarray]:
    """The newest items of each of the strongest terms, each with its term's strength."""
    strengths = np.zeros(len(slots), np.float32)
    for at, slot in enumerate(slots):
        if slot.lasting and is_shared(corpus, slot.term):
            strengths[at] = (slot.lasting + slot.recent) * rarity(corpus, slot.term)
    items, weights = np.empty(SEARCHED * newest, np.int32), np.empty(SEARCHED * newest, np.float32)
    count = 0
    for at in roughly_descending(strengths)[:SEARCHED]:
        if strengths[at]:
            for _ in range(newest_with(corpus, slots[at].term, items[count : count + newest])):
                weights[count] = strengths[at]
                count += 1
    return items[:count], weights[:count]


@inner
def _newness(popularity: np.ndarray, item: int) -> float:
    return f32(FEW_USERS / (FEW_USERS + popularity[item].met))


@kernel
def _most_shared(corpus: Corpus, slots: np.ndarray) -> np.ndarray:
    items, weights = _search(corpus, slots, 4 * NEIGHBOURS)
    numbers, count = numbered(items)
    found, totals = np.empty(count, np.int32), np.zeros(count, np.float32)
    for at, number in enumerate(numbers):
        found[number] = items[at]
        totals[number] += weights[at]
    leaders = roughly_descending(totals)[:NEIGHBOURS]
    for at, number in enumerate(leaders):
        leaders[at] = found[number]
    return leaders


@kernel
def _strengths(corpus: Corpus, cells: np.ndarray) -> np.ndarray:
    strengths = np.empty(len(cells), np.float32)
    for at, cell in enumerate(cells):
        strengths[at] = cell.weight * rarity(corpus, cell.term)
    return strengths
