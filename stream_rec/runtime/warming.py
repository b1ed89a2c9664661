"""Getting a long-running process ready for its first request or event."""

import gc
import sys
from itertools import product

import msgspec

from stream_rec.recommender import Recommender
from stream_rec.settings import Settings

_loaded: set[bytes] = set()


def tune_interpreter() -> None:
    """For our own commands only: an application that embeds the library makes its own choices."""
    gc.freeze()  # or every full collection walks numba's objects, and holds up the lists
    gc.set_threshold(30_000)  # a batch of records would set off many collections
    sys.setswitchinterval(0.0001)  # beside a busy thread, each kernel waits this long for the GIL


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
