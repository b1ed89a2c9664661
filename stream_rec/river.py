"""The recommender as one of River's estimators."""

from collections.abc import Iterable, Mapping
from typing import Any

from river import base
from river.reco.base import Ranker

from stream_rec.recommender import Recommender


class RiverRanker(Ranker, base.Regressor):
    """Takes `Recommender`'s settings, and keeps one as `recommender`.

    A Ranker is called with (user, item, y, x), but River's evaluation calls (x, y) and its metrics
    want a Regressor. This is both: the user and item may be arguments, or keys of `x`.

    >>> from river import evaluate, metrics
    >>> ratings = [({"user": "ann", "item": "heat"}, 4), ({"user": "bo", "item": "heat"}, 5)]
    >>> evaluate.progressive_val_score(ratings, RiverRanker(), metrics.MAE()).get() < 1
    True
    """

    def __init__(self, seed: int | None = None, **settings: Any) -> None:
        super().__init__(seed)
        self.settings = settings
        self.recommender = Recommender(seed=seed, **settings)

    def learn_one(self, *given: Any, **named: Any) -> None:
        """`y` is the rating; None is a view, and True and False are the ends of the scale."""
        call = _arguments(given, named, "y")
        rating = call.get("y")
        if isinstance(rating, bool):
            rating = self.recommender.settings.scale[rating]
        user, item = call.get("user"), call.get("item")
        self.recommender.learn_one(user, item, rating, call.get("timestamp"))

    def predict_one(self, *given: Any, **named: Any) -> float:
        call = _arguments(given, named)
        return self.recommender.predict_one(call.get("user"), call.get("item"))

    def rank(self, user: Any, items: Iterable[Any], x: Any = None) -> list[Any]:
        """By the blender, which is far better at this than predicted ratings are."""
        return self.recommender.rank(user, items)


def _arguments(given: tuple[Any, ...], named: dict[str, Any], *target: str) -> Any:
    """The keys of `x` and the arguments, by name, in either way of calling."""
    x_first = given and isinstance(given[0], Mapping)
    names = ("x", *target) if x_first else ("user", "item", *target, "x")
    call = dict(zip(names, given, strict=False)) | named
    return {**(call.get("x") or {}), **call}
