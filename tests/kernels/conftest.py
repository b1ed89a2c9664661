"""A stream of first meetings, and the same stream as plain Python sees it."""

import math
from typing import NamedTuple

import numpy as np
import pytest
from streams import columns, mixed

from stream_rec import Recommender
from stream_rec.settings import Settings
from stream_rec.state import history, recording

WORTH = Settings.of().worth


class Met(NamedTuple):
    user: int  # rows are numbered in order of appearance
    item: int
    stars: float
    time: float

    @property
    def worth(self):
        return WORTH(None, None if math.isnan(self.stars) else self.stars)


class Twin:
    def __init__(self, count, users, items):
        pairs = {}
        for user, item, rating, time in mixed(count, users, items):
            pairs.setdefault((user, item), (user, item, rating, time))
        self.rec = Recommender(blend=False)
        self.rec.learn_many(columns(pairs.values()))
        state = self.rec.engine.state
        self.items = np.arange(state.items.count, dtype=np.int32)
        self.events = [
            Met(state.users.find(user), state.items.find(item), rating or math.nan, time)
            for user, item, rating, time in pairs.values()
        ]

    def model(self, name):
        return next(model for model in self.rec.engine.models if model.name == name)

    def features(self, user):
        builder = self.rec.ranker.builder
        features = builder.describe(
            self.rec.engine.history.query(user), self.items, for_rating=True
        )
        return dict(zip(builder.names, features, strict=True))

    def history(self, user, until=None):
        return [met for met in self.events[:until] if met.user == user]

    def steps(self):
        """Each event, the user's earlier ones from the latest back, and their distances."""
        for at, met in enumerate(self.events):
            earlier = self.history(met.user, at)[::-1][: history.RECENT]
            yield met, earlier, self.distances(earlier, met.time), self.history(met.user, at + 1)

    def recent(self, user):
        latest = self.history(user)[::-1][: history.QUERY_DEPTH]
        return latest, self.distances(latest, latest[0].time)

    @staticmethod
    def wanted(latest_first):
        """Which of a user's latest items do not count against."""
        stars = np.array([met.stars for met in latest_first])
        keen = np.count_nonzero(~(stars < 2.5)) >= recording.KEEN
        return ~(stars < (2 if keen else 2.5))

    @staticmethod
    def distances(latest_first, now):
        ages = np.array([now - met.time for met in latest_first])
        places = [np.flatnonzero(ages == age).mean() for age in ages]
        return places + np.log1p(ages / recording.PAUSE)


@pytest.fixture(scope="session")
def twin():
    return Twin(600, users=25, items=30)


@pytest.fixture(scope="session")
def make_twin():
    return Twin
