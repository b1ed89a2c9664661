"""Models to compare with."""

import heapq
import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping
from itertools import chain, islice
from typing import Any

import msgspec
import numpy as np

import stream_rec
from stream_rec.events.checks import Id
from stream_rec.settings import Settings

from .rules import NOT_CHOSEN, SESSION_GAP, is_excluded_by

POPULAR_EVENTS = 5_000  # the latest, among which items are counted
RECOUNT = 50  # events after which the most popular are sorted again
HALF_LIFE = 6  # of a user's own counts, in their moments, such as baskets
SESSION_ITEMS = 50  # the latest of a session that are kept
SESSIONS_OF_ITEM, NEIGHBOURS = 100, 100
FACTORS = 10  # of River's model, as by its default

Session = dict[Id, None]  # its items in order


class PopularityLists:
    """Popularity and trending, for a model that does not bring its own."""

    def __init__(self, settings: Settings) -> None:
        bare = msgspec.structs.asdict(settings) | {"blend": False, "models": ()}
        engine = stream_rec.Recommender(**bare)
        self.learn_one, self.single_lists = engine.learn_one, engine.single_lists


class SessionKNN:
    """V-SKNN (Ludewig and Jannach, 2018): recent sessions that share the user's latest items vote.

    A session ends after a `gap` in seconds. Its `latest` items are compared, each with `recency`
    times the weight of the next.
    """

    def __init__(self, gap: float = SESSION_GAP, latest: int = 10, recency: float = 0.6) -> None:
        self._gap, self._latest, self._recency = gap, latest, recency
        self._sessions: dict[Id, tuple[float, Session]] = {}  # each user's last, and its end
        self._sessions_of: dict[Id, deque[Session]] = defaultdict(
            lambda: deque(maxlen=SESSIONS_OF_ITEM)
        )

    def learn(self, user: Id, item: Id, timestamp: float) -> None:
        end, session = self._sessions.get(user, (-math.inf, {}))
        session = session if timestamp - end < self._gap else {}
        self._sessions[user] = timestamp, session
        if item in session:
            del session[item]
        else:
            self._sessions_of[item].append(session)
        session[item] = None
        if len(session) > SESSION_ITEMS:
            del session[next(iter(session))]

    def votes(self, user: Id) -> dict[Id, float]:
        votes: dict[Id, float] = defaultdict(float)
        _, own = self._sessions.get(user, (0, {}))
        for similarity, session in self._neighbours(own):
            for item in session:
                votes[item] += similarity
        return votes

    def _neighbours(self, own: Session) -> Iterable[tuple[float, Session]]:
        overlaps: dict[int, float] = defaultdict(float)
        sessions: dict[int, Session] = {}
        for back, item in enumerate(islice(reversed(own), self._latest)):
            for session in self._sessions_of[item]:
                if session is not own:
                    overlaps[id(session)] += self._recency**back
                    sessions[id(session)] = session
        found = ((overlaps[key] / math.sqrt(len(other)), other) for key, other in sessions.items())
        return heapq.nlargest(NEIGHBOURS, found, key=lambda pair: pair[0])


class ShopRules:
    """What a shop would write for itself. Each list is filled up with what is popular lately.

    - **popular lately**: the most events among the latest 5,000.
    - **own items**: the user's own, by a count that decays. Only where a list may hold them.
    - **session KNN**: the items of sessions that are like the user's.
    """

    def __init__(self, exclude_seen: str, knn: SessionKNN | None = None) -> None:
        self._repeats = exclude_seen != "all"
        self._events, self._latest = 0, deque[Id](maxlen=POPULAR_EVENTS)
        self._counts: Counter[Id] = Counter()
        self._popular: list[Id] = []
        self._own: dict[Id, dict[Id, float]] = defaultdict(dict)  # logarithms of decayed counts
        self._moments: Counter[Id] = Counter()
        self._last_time: dict[Id, float] = {}
        self._knn = knn or SessionKNN()

    def learn_one(
        self, user: Id, item: Id, rating: None, timestamp: float, kind: str | None = None
    ) -> None:
        own = self._own[user]
        if kind != "skip":
            own.setdefault(item, -math.inf)
        if kind not in NOT_CHOSEN:
            self._moments[user] += timestamp != self._last_time.get(user)
            self._last_time[user] = timestamp
            now = self._moments[user] / HALF_LIFE
            own[item] = now + math.log2(1 + 2 ** (own[item] - now))
            self._count(item)
            self._knn.learn(user, item, timestamp)

    def single_lists(self, user: Id, n: int) -> dict[str, list[Id]]:
        own = self._own.get(user, {})

        def filled(scores: Mapping[Id, float]) -> list[Id]:
            best = heapq.nlargest(n + len(own), scores, scores.__getitem__)
            others = (item for item in self._popular if item not in best)
            allowed = (item for item in chain(best, others) if self._repeats or item not in own)
            return list(islice(allowed, n))

        lists = {"popular lately": filled({}), "session KNN": filled(self._knn.votes(user))}
        return lists | ({"own items": filled(own)} if self._repeats else {})

    def _count(self, item: Id) -> None:
        if len(self._latest) == POPULAR_EVENTS:
            self._counts[self._latest[0]] -= 1
        self._latest.append(item)
        self._counts[item] += 1
        self._events += 1
        if self._events < RECOUNT or not self._events % RECOUNT:
            self._counts = +self._counts
            self._popular = [item for item, _ in self._counts.most_common()]


class RiverBiasedMF:
    """River's BiasedMF, ranking items by their predicted ratings. New users get the popular.

    No one setting gives River both its best ratings and its best lists, so there are two models.
    Their steps were chosen on five-star ratings, so any other scale is mapped onto that one.
    """

    def __init__(self, settings: Settings) -> None:
        self.for_ratings = biased_mf(seed=settings.seed)
        # With such small steps a bias grows with each good rating, so it also tells popularity.
        self.for_lists = biased_mf(0.0005, 0.01, sigma=0.01, seed=settings.seed)
        self._low, high = settings.scale
        self._star = (high - self._low) / 5
        self._exclude_seen = settings.exclude_seen
        self._items: list[Id] = []
        self._rows: dict[Id, int] = {}
        # Each item's events, and a copy of its weights. River's `rank` takes one item at a time.
        self._table = np.zeros(1, [("events", "f8"), ("bias", "f8"), ("factors", "f8", FACTORS)])
        self._excluded: dict[Id, list[int]] = defaultdict(list)

    def learn_one(self, user: Id, item: Id, rating: float | None, timestamp: float) -> None:
        if rating is not None:
            for model in (self.for_ratings, self.for_lists):
                model.learn_one(user, item, (rating - self._low) / self._star)
        row, model = self._row(item), self.for_lists
        self._table[row] = self._table[row][0] + 1, model.i_biases[item], model.i_latents[item]
        if is_excluded_by(self._exclude_seen, rating):
            self._excluded[user].append(row)

    def recommend(self, user: Id, n: int) -> list[Id]:
        table, taste = self._table[: len(self._items)], self.for_lists.u_latents.get(user)
        costs = -(table["events"] if taste is None else table["bias"] + table["factors"] @ taste)
        costs[self._excluded[user]] = np.inf
        best = np.argsort(costs, kind="stable")[:n]
        return [self._items[row] for row in best if costs[row] < np.inf]

    def predict_one(self, user: Id, item: Id) -> float:
        return self._low + self._star * min(max(self.for_ratings.predict_one(user, item), 0), 5)

    def _row(self, item: Id) -> int:
        if item not in self._rows:
            self._rows[item] = len(self._items)
            self._items.append(item)
            if len(self._items) > len(self._table):
                self._table = np.append(self._table, np.zeros_like(self._table))
        return self._rows[item]


def biased_mf(
    bias_step: float = 0.025, factor_step: float = 0.05, sigma: float = 0.1, seed: int = 0
) -> Any:
    """By default, with the settings that predict ratings best."""
    from river import optim, reco  # takes seconds

    return reco.BiasedMF(
        FACTORS,
        bias_optimizer=optim.SGD(bias_step),
        latent_optimizer=optim.SGD(factor_step),
        latent_initializer=optim.initializers.Normal(0, sigma, seed=seed),
        seed=seed,
    )
