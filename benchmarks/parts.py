"""What each part adds to the lists, and where recall is still lost.

python benchmarks/parts.py models SOURCE       # replays without each default model
python benchmarks/parts.py features SOURCE...  # refits the blender without each group of features
python benchmarks/parts.py losses SOURCE       # the misses, by cause and by history length
python benchmarks/parts.py shapes              # generated streams that are unlike MovieLens

A SOURCE may also name a generated stream, such as `trends`.
"""

import argparse
import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.special import logsumexp
from timing import markdown

from stream_rec import Recommender
from stream_rec.kernels.jit import one_thread
from stream_rec.ranking import training
from stream_rec.ranking.candidates import CANDIDATES
from stream_rec.ranking.labels import ROWS
from stream_rec.ranking.trees import Forest
from stream_rec.replay import replay
from stream_rec.replay.generate import SHAPES, generate
from stream_rec.replay.reader import read_ratings
from stream_rec.settings import Settings

GROUPS = {
    "the user's own items": r"^history\.",
    "trend, mean, age and counts": r"^popularity\.(?!.*(_gap|_oddness|_spread|_ahead))",
    "their fit to the latest items": r"_gap$|_oddness|_spread|_ahead",
    "item neighbours": r"^item_neighbours\.",
    "user neighbours": r"^user_neighbours\.",
    "`svdpp`": r"^svdpp\.",
    "`embedding`": r"^embedding\.",
    "`puresvd`": r"^puresvd\.",
    "`sequence`": r"^sequence\.",
}
SEEDS = 2
EVERY = 5  # one list in so many is scored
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


def models(source):
    frame, defaults = frame_of(source), Settings.of().models
    variants = {"defaults": {}, "fixed formula": {"blend": False}} | {
        f"without `{name}`": {"models": [other for other in defaults if other != name]}
        for name in defaults
    }
    yield "Settings", "Recall@10 of liked items", "RMSE"
    for label, settings in variants.items():
        result = replay(frame, Alone(**settings), every=EVERY)
        yield label, f"{result.recall_liked:.3f}", f"{result.rmse:.3f}"


def features(*sources):
    columns = [list(feature_losses(source)) for source in sources]
    yield (
        "Without",
        *(Path(source).parent.name if "." in source else Path(source).name for source in sources),
    )
    for label, *losses in zip([*GROUPS, "the trees", "the network"], *columns, strict=True):
        yield label, *(f"{100 * loss:+.1f}" for loss in losses)


def feature_losses(source):
    """What the log loss of the last third of the examples gains without each part of the blender.

    Groups are tried on the network alone. The formula holds a little of each, so it is left out.
    """
    frame = frame_of(source)
    rec = Recommender(exclude_seen="none" if "kind" in frame else "all")
    rec.ranker.versions.due = 10**12
    rec.learn_many(frame)
    names, examples = rec.ranker.builder.names, rec.core.examples.latest()
    nothing = Forest.linear(np.zeros(len(names)))

    def loss(dropped="^$", seeds=SEEDS, **constants):
        kept = examples.copy()
        kept["features"][..., [bool(re.search(f"^formula|{dropped}", n)) for n in names]] = 0
        earlier, later = np.split(kept, [2 * len(kept) // 3])
        with patch.multiple(training, **{"TREES": training.TREES} | constants):
            forests = [training.fit_ranking(earlier, nothing, seed) for seed in range(seeds)]
        return np.mean([log_loss(forest, later) for forest in forests])

    no_trees = {"TREE_ROWS": 1_000, "TREES": training.TREES | {"learning_rate": 1e-9}}
    both, network = loss(), loss(**no_trees)
    yield from (loss(pattern, **no_trees) - network for pattern in GROUPS.values())
    yield network - both
    with patch.object(training.network, "PASSES", 0):  # and all rows, with some 200 trees
        yield loss(seeds=1, TREE_ROWS=10**9, EXAMPLES_A_TREE=60) - both


def log_loss(forest, examples):
    rows = examples["features"].reshape(-1, len(forest.weights)).T.astype("f4", order="C")
    scores, weights = forest.score(rows).reshape(-1, ROWS), examples["weights"]
    labels = examples["labels"] * weights
    totals = logsumexp(scores, axis=1, b=weights + 1e-30, keepdims=True)
    return (labels * (totals - scores)).sum() / labels.sum()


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


def losses(source):
    replay(frame_of(source), misses := Misses(), every=EVERY)
    total = sum(fates.total() for fates in misses.fates.values())
    yield "Earlier events", "Share", "Hit", "Ranked too low", "No candidate", "Item's first event"
    for band, fates in sorted(misses.fates.items()):
        shares = [fates.total() / total, *(fates[fate] / fates.total() for fate in range(4))]
        yield BANDS[band], *(f"{share:.0%}" for share in shares)


def shapes():
    yield "Generated stream", "Blend", "Trending", "Best single model"
    for name, shape in SHAPES.items():
        half = {size: getattr(shape, size) // 2 for size in ("events", "users", "days")}
        result = replay(generate(replace(shape, **half)), every=EVERY)
        singles = {k: v.recall_liked for k, v in result.baselines.items() if v.recall_liked}
        trending = singles.pop("trending")
        best = max(singles, key=singles.get)
        yield name, f"{result.recall_liked:.3f}", f"{trending:.3f}", f"{singles[best]:.3f} ({best})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["models", "features", "losses", "shapes"])
    parser.add_argument("sources", nargs="*")
    args = parser.parse_args()
    with one_thread():
        print(markdown(list(globals()[args.what](*args.sources))))
