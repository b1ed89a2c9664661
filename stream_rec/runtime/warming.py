"""Loading the kernels before the first request or event needs them."""

from itertools import product

import msgspec

from stream_rec.recommender import Recommender
from stream_rec.settings import Settings

_loaded: set[bytes] = set()


def load_kernels(settings: Settings) -> None:
    """Use every verb on a scratch model, once for each process and choice of settings."""
    if (chosen := msgspec.json.encode(settings)) in _loaded:
        return
    scratch = Recommender(**msgspec.structs.asdict(settings))
    for user, item in product(range(3), range(40)):
        scratch.learn_one(user, item + user, settings.liked_from, 40 * user + item)
    scratch.set_item(0, title="any", categories=["any"], attributes={"any": 1})
    scratch.recommend(2, exclude=[1], category="any")
    scratch.recommend(2, where={"any": {"lt": 2}}, explore=0.5)
    scratch.recommend("nobody")
    scratch.recommend_after([1])
    scratch.similar(1)
    scratch.predict_one(0, 41)
    scratch.forget(0)
    scratch.flush()
    _loaded.add(chosen)
