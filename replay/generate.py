"""Generated streams with planted answers, for the demo, the tests and the benchmarks.

An event's item comes from one of four sources:

- **sequence**: one of the few items that follow the user's previous one, like a series;
- **trend**: an item that is in fashion for about a week;
- **taste**: a favourite of the user's genre, where some users change genre part-way (drift);
- otherwise anything at all, the popular more often.

A rating adds up the item's quality, the user's generosity and their liking for the genre.
"""

from dataclasses import dataclass

import numpy as np

from stream_rec.events.times import DAY

START = 1_600_000_000
GENRES = ("Crime", "Comedy", "Sci-Fi", "Romance", "Horror", "Western", "Family", "History")
_ADJECTIVES = "Silent Golden Last Hidden Broken Distant Crimson Endless Little Frozen Wild Paper"
_NOUNS = {
    "Crime": "Alibi Heist Witness Verdict Ransom",
    "Comedy": "Mix-Up Roommate Holiday Prank Picnic",
    "Sci-Fi": "Orbit Android Signal Nebula Colony",
    "Romance": "Letter Waltz Promise Wedding Serenade",
    "Horror": "Cellar Curse Whisper Crypt Seance",
    "Western": "Canyon Outlaw Saddle Frontier Sheriff",
    "Family": "Puppy Treehouse Dragon Circus Kite",
    "History": "Empire Crown Siege Treaty Voyage",
}
_SECONDS_A_STEP = 60  # between the events of one visit
_FOLLOWERS = 3  # items that may come next in a series
_IN_FASHION = 20  # items at any one time
_REDRAWS = 3


@dataclass(frozen=True)
class Shape:
    """The size of a stream, and how much of each kind of signal it holds."""

    events: int = 100_000  # at most: a user meets an item once, so a few are dropped
    users: int = 1_500
    items: int = 2_000
    days: float = 180
    visit: float = 8  # mean events in one visit
    user_skew: float = 1.0  # spread of the logarithm of users' activity
    item_skew: float = 0.8  # Zipf exponent of popularity; 0 is even
    sequence: float = 0.3  # the three shares of events, by source
    trend: float = 0.1
    taste: float = 0.5
    trend_days: float = 7
    drift: float = 0.3  # share of users who change genre
    rated: bool = True
    opinions: float = 1.0  # strength of everything in a rating but noise


SHAPES = {
    "movies": Shape(),
    # The median user has one or two events.
    "sparse": Shape(users=70_000, items=5_000, visit=1.3, trend=0.25, taste=0.4),
    "long_tail": Shape(users=1_000, items=100_000, item_skew=0.9),
    # Users come back for an event or two, and most go for what is in fashion this week.
    "trends": Shape(users=5_000, items=5_000, visit=1.5, sequence=0.1, trend=0.6, taste=0.2),
    "views": Shape(users=5_000, visit=4, rated=False),
    # Nothing can be learned: any list scores n / items.
    "noise": Shape(items=500, item_skew=0, sequence=0, trend=0, taste=0, opinions=0, user_skew=0),
}


def generate(shape: Shape, seed: int = 0) -> dict[str, np.ndarray]:
    """Return the columns user, item, timestamp and, if `shape.rated`, rating, in time order."""
    rng = np.random.default_rng(seed)
    users, times = _visits(shape, rng)
    genres = _favourite_genres(shape, rng, users, times)
    items, fresh = _choices(shape, rng, users, times, genres)
    order = np.flatnonzero(fresh)[np.argsort(times[fresh], kind="stable")]
    stream = {"user": users[order], "item": items[order], "timestamp": START + times[order]}
    if shape.rated:
        stream["rating"] = _ratings(shape, rng, users, items, genres)[order]
    return stream


def catalogue(shape: Shape) -> dict[str, list]:
    """Invented titles, and each item's genre as its category."""
    adjectives = _ADJECTIVES.split()
    names = {g: [f"{a} {n}" for n in _NOUNS[g].split() for a in adjectives] for g in GENRES}
    genres = [GENRES[item % len(GENRES)] for item in range(shape.items)]
    titles = []
    for item, genre in enumerate(genres):
        part, place = divmod(item // len(GENRES), len(names[genre]))
        name = names[genre][(place * 13 + item % len(GENRES) * 5) % len(names[genre])]  # spread out
        titles.append(f"The {name} {part + 1}" if part else f"The {name}")
    return {"item": list(range(shape.items)), "title": titles, "categories": genres}


def _visits(shape: Shape, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each event's user and time, ordered by user and then by visit."""
    opens = rng.random(shape.events) < 1 / shape.visit
    opens[:1] = True
    firsts = np.flatnonzero(opens)
    activity = rng.lognormal(0, shape.user_skew, shape.users)
    visitors = np.repeat(np.arange(shape.users), rng.multinomial(len(firsts), _shares(activity)))
    span = int(shape.days * DAY)
    starts = np.sort(visitors * span + rng.integers(span, size=len(firsts))) % span
    visit = np.cumsum(opens) - 1
    steps = np.arange(shape.events) - firsts[visit]
    return visitors[visit].astype(np.int32), starts[visit] + steps * _SECONDS_A_STEP


def _favourite_genres(
    shape: Shape, rng: np.random.Generator, users: np.ndarray, times: np.ndarray
) -> np.ndarray:
    before, after = rng.integers(len(GENRES), size=(2, shape.users), dtype=np.int8)
    turn = rng.uniform(0, shape.days * DAY, shape.users)
    turn[rng.random(shape.users) >= shape.drift] = np.inf
    return np.where(times < turn[users], before[users], after[users])


def _choices(
    shape: Shape, rng: np.random.Generator, users: np.ndarray, times: np.ndarray, genres: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each event's item, and whether it is the first time that its user meets it."""
    follows = rng.random(shape.events) < shape.sequence
    follows &= np.diff(users, prepend=-1) == 0
    items = np.zeros(shape.events, np.int32)
    items[~follows] = _draw(shape, rng, times[~follows], genres[~follows])
    hops = np.cumsum(follows * rng.integers(1, _FOLLOWERS + 1, shape.events))
    opener = np.maximum.accumulate(np.where(follows, 0, np.arange(shape.events)))
    items = ((items[opener] + (hops - hops[opener]) * len(GENRES)) % shape.items).astype(np.int32)
    for _ in range(_REDRAWS):
        again = ~_first_meetings(users, items, shape.items)
        items[again] = _draw(shape, rng, times[again], genres[again])
    return items, _first_meetings(users, items, shape.items)


def _draw(
    shape: Shape, rng: np.random.Generator, times: np.ndarray, genres: np.ndarray
) -> np.ndarray:
    """Items by trend, taste or popularity. Item `i` has the genre `i % len(GENRES)`."""
    source = rng.random(len(times)) * (1 - shape.sequence)
    by_trend, by_taste = source < shape.trend, source < shape.trend + shape.taste
    shelves = -(-shape.items // len(GENRES))
    shelf = _scattered(_zipf(rng, shelves, shape.item_skew, len(times)), shelves)
    genre = np.where(by_taste, genres, rng.integers(len(GENRES), size=len(times)))
    items = shelf * len(GENRES) + genre
    missing = items >= shape.items  # the last shelf may not be full
    items[missing] = rng.integers(shape.items, size=missing.sum())
    newest = (times[by_trend] / (shape.trend_days * DAY) * _IN_FASHION).astype(np.int64)
    age = (_IN_FASHION * rng.random(len(newest)) ** 2).astype(np.int64)
    items[by_trend] = _scattered(newest - age + _IN_FASHION + shape.items // 2, shape.items)
    return items


def _ratings(
    shape: Shape, rng: np.random.Generator, users: np.ndarray, items: np.ndarray, genres: np.ndarray
) -> np.ndarray:
    quality, generosity = rng.normal(0, 0.5, shape.items), rng.normal(0, 0.35, shape.users)
    liking = np.where(items % len(GENRES) == genres, 0.4, -0.5)
    opinion = shape.opinions * (quality[items] + generosity[users] + liking)
    return np.clip(np.rint(3.6 + opinion + rng.normal(0, 0.6, len(items))), 1, 5)


def _first_meetings(users: np.ndarray, items: np.ndarray, catalogue_size: int) -> np.ndarray:
    pairs = users.astype(np.int64) * catalogue_size + items
    order = np.argsort(pairs, kind="stable")
    first = np.empty(len(pairs), bool)
    first[order] = np.diff(pairs[order], prepend=-1) != 0
    return first


def _zipf(rng: np.random.Generator, count: int, skew: float, size: int) -> np.ndarray:
    shares = _shares(np.arange(3, count + 3, dtype=float) ** -skew)
    return rng.permutation(np.repeat(np.arange(count), rng.multinomial(size, shares)))


def _scattered(ranks: np.ndarray, count: int) -> np.ndarray:
    """A fixed shuffle, so that an id says nothing of its rank."""
    return np.random.default_rng(count).permutation(count)[ranks % count]


def _shares(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum()
