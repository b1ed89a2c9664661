"""Models to compare with."""

from collections import Counter, defaultdict

import msgspec

import stream_rec
from stream_rec.events.checks import Id
from stream_rec.settings import Settings


class Counts:
    """Popularity and trending, for a model that does not bring its own."""

    def __init__(self, settings: Settings) -> None:
        bare = msgspec.structs.asdict(settings) | {"blend": False, "models": ()}
        engine = stream_rec.Recommender(**bare)
        self.learn_one, self.single_lists = engine.learn_one, engine.single_lists


class RiverBiasedMF:
    """River's BiasedMF, ranking every item by its predicted rating. New users get the popular.

    Its step sizes were chosen on five-star ratings, so any other scale is mapped onto that one.
    """

    def __init__(self, settings: Settings) -> None:
        from river import optim, reco  # takes seconds

        self._model = reco.BiasedMF(
            bias_optimizer=optim.SGD(0.025),
            latent_optimizer=optim.SGD(0.05),
            latent_initializer=optim.initializers.Normal(0, 0.1, seed=settings.seed),
            seed=settings.seed,
        )
        self._low, high = settings.scale
        self._star = (high - self._low) / 5
        self._exclude_seen = settings.exclude_seen
        self._counts: Counter[Id] = Counter()
        self._seen: dict[Id, set[Id]] = defaultdict(set)
        self._raters: set[Id] = set()

    def learn_one(self, user: Id, item: Id, rating: float | None, timestamp: float) -> None:
        self._counts[item] += 1
        if self._exclude_seen == "all" or (self._exclude_seen == "rated" and rating is not None):
            self._seen[user].add(item)
        if rating is not None:
            self._raters.add(user)
            self._model.learn_one(user, item, (rating - self._low) / self._star)

    def recommend(self, user: Id, n: int) -> list[Id]:
        seen = self._seen[user]
        items = [item for item in self._counts if item not in seen]
        if user not in self._raters:
            return sorted(items, key=self._counts.__getitem__, reverse=True)[:n]
        return self._model.rank(user, items)[:n]  # type: ignore[arg-type, return-value]

    def predict_one(self, user: Id, item: Id) -> float:
        return self._low + self._star * min(max(self._model.predict_one(user, item), 0), 5)
