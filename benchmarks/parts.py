"""What each part adds to the lists, and where recall is still lost.

python benchmarks/parts.py models SOURCE      # replays without each default model
python benchmarks/parts.py features SOURCE    # refits the blender without each group of features
python benchmarks/parts.py losses SOURCE      # the misses, by cause and by history length
python benchmarks/parts.py shapes             # generated streams that are unlike MovieLens

A SOURCE may also name a generated stream, such as `trends`.
"""

import argparse
import re
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
from timing import markdown

from stream_rec import Recommender
from stream_rec.kernels.jit import one_thread
from stream_rec.ranking import training
from stream_rec.ranking.candidates import CANDIDATES
from stream_rec.ranking.trees import Forest
from stream_rec.replay import replay
from stream_rec.replay.generate import SHAPES, generate
from stream_rec.replay.reader import read_ratings
from stream_rec.settings import Settings

GROUPS = {
    "nothing": "^$",
    "the user's habits": r"^history\.",
    "trend, mean, age and counts": r"^popularity\.(trend|mean|age|stage|count|liked)$",
    "their fit to the latest items": r"_gap|_oddness|_spread|_ahead",
    "shares at each half-life": r"\.share_",
    "item neighbours' flows": r"^item_neighbours\.(?!similarity|deviation|support|liked)",
    "item neighbours' ratings": r"^item_neighbours\.(similarity|deviation|support|liked)",
    "user neighbours' votes": r"^user_neighbours\.(?!.*(pearson|cosine|support))",
    "user neighbours' ratings": r"^user_neighbours\..*(pearson|cosine|support)",
    "`svdpp`": r"^svdpp\.",
    "`embedding`": r"^embedding\.",
    "`puresvd`": r"^puresvd\.",
    "places within the list": r"\.relative$",
}
SEEDS = 3
BANDS = {0: "none", 1: "1 to 9", 10: "10 to 99", 100: "100 and more"}


def frame_of(source):
    if source in SHAPES:
        return generate(SHAPES[source])
    return read_ratings(source, quiet=True).frame()


class Alone:
    """A recommender with no baselines beside it, which would take most of a replay's time."""

    def __init__(self, **settings):
        self.rec = rec = Recommender(**settings)
        self.learn_one, self.predict_one = rec.learn_one, rec.predict_one
        self.recommend, self.single_lists = rec.recommend, lambda user, n: {}


def models(source, every):
    frame, defaults = frame_of(source), Settings.of().models
    variants = {"defaults": {}, "fixed formula": {"blend": False}} | {
        f"without `{name}`": {"models": [other for other in defaults if other != name]}
        for name in defaults
    }
    yield "Settings", "Recall@10 of liked items", "RMSE"
    for label, settings in variants.items():
        result = replay(frame, Alone(**settings), every=every)
        yield label, f"{result.recall_liked:.3f}", f"{result.rmse:.3f}"


def features(source, every):
    """Fit to the earlier examples and score the later ones. The formula, which holds a little of
    every group, is left out throughout."""
    rec = Recommender()
    rec.ranker.versions.due = 10**12
    rec.learn_many(frame_of(source))
    names = rec.ranker.builder.names
    nothing = Forest.linear(np.zeros(len(names)))
    yield "Without", "NDCG@10 among the candidates", "RMSE"
    for label, pattern in GROUPS.items():
        examples, scores = rec.core.examples.latest(), []
        dropped = [bool(re.search(f"^formula|{pattern}", name)) for name in names]
        examples["features"][..., dropped] = examples["rated"][..., dropped] = 0
        examples["stars"] -= np.nanmean(examples["stars"])
        earlier, later = np.split(examples, [2 * len(examples) // 3])
        for seed in range(SEEDS):
            rating = training.fit_rating(earlier, nothing, seed)
            errors = rating.score(later["rated"].T.astype("f4", order="C")) - later["stars"]
            ndcg = training.ndcg(training.fit_ranking(earlier, nothing, seed), later)
            scores.append((ndcg, np.sqrt(np.nanmean(errors**2))))
        yield label, *(f"{score:.3f}" for score in np.mean(scores, axis=0))


class Misses(Alone):
    """Notes what became of each liked event that a list was asked for."""

    def __init__(self):
        super().__init__()
        self.fates, self._lists, self._known = defaultdict(Counter), {}, set()
        self.learn_one, self.recommend = self._learn_one, self._recommend

    def _recommend(self, user, n):
        band = max(least for least in BANDS if least <= len(self.rec.history(user)))
        top = [entry.item for entry in self.rec.recommend(user, CANDIDATES)]
        self._lists[user] = [band, top, None]
        return top[:n]

    def _learn_one(self, user, item, rating, timestamp):
        asked = self._lists.get(user)
        if asked and asked[2] in (None, timestamp):  # still the moment that the list was for
            band, top, asked[2] = *asked[:2], timestamp
            if rating is None or rating >= self.rec.settings.liked_from:
                fates = item in top[:10], item in top, item in self._known, True
                self.fates[band][fates.index(True)] += 1
        self._known.add(item)
        self.rec.learn_one(user, item, rating, timestamp)


def losses(source, every):
    replay(frame_of(source), misses := Misses(), every=every)
    total = sum(fates.total() for fates in misses.fates.values())
    yield "Earlier events", "Share", "Hit", "Ranked too low", "No candidate", "Item's first event"
    for band, fates in sorted(misses.fates.items()):
        shares = [fates.total() / total, *(fates[fate] / fates.total() for fate in range(4))]
        yield BANDS[band], *(f"{share:.0%}" for share in shares)


def shapes(source, every):
    yield "Generated stream", "Blend", "Trending", "Best single model"
    for name, shape in SHAPES.items():
        half = {size: getattr(shape, size) // 2 for size in ("events", "users", "days")}
        result = replay(generate(replace(shape, **half)), every=every)
        singles = {k: v.recall_liked for k, v in result.baselines.items() if v.recall_liked}
        trending = singles.pop("trending")
        best = max(singles, key=singles.get)
        yield name, f"{result.recall_liked:.3f}", f"{trending:.3f}", f"{singles[best]:.3f} ({best})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["models", "features", "losses", "shapes"])
    parser.add_argument("source", nargs="?")
    parser.add_argument("--every", type=int, default=5, help="score one list in so many")
    args = parser.parse_args()
    with one_thread():
        print(markdown(list(globals()[args.what](args.source, args.every))))
