"""Fitting BiasSVD and SVD++ beside Surprise, with the same factors and epochs.

    python benchmarks/factors.py SOURCE

Both are timed from ratings in memory to a fitted model, on 80% of the ratings; Surprise's trainset
is built beforehand, and ours is not. Our SVD++ pools a user's latest 20 items and Surprise's pools
them all, so compare the errors as well as the times.
"""

import sys
import time

import numpy as np
import pandas as pd
import surprise

from stream_rec.replay.experiment import rating_models
from stream_rec.replay.experiment.data import Dataset
from stream_rec.replay.reader import read_ratings
from stream_rec.settings import Settings

EPOCHS = 20
# name: (Surprise's class, its default number of factors, runs)
PEERS = {"biassvd": (surprise.SVD, 100, 5), "svdpp": (surprise.SVDpp, 20, 1)}


def quickest(fit, runs):
    seconds = []
    for _ in range(runs):
        started = time.process_time()
        fitted = fit()
        seconds.append(time.process_time() - started)
    return fitted, min(seconds)


def compare(name, known, test):
    kind, factors, runs = PEERS[name]
    settings = Settings.of(**rating_models.MANY_PASSES | {"models": [name], "factors": factors})
    rating_models.fit(known, settings, epochs=1)  # compiles
    engine, ours = quickest(lambda: rating_models.fit(known, settings, EPOCHS), 5)
    predicted = rating_models.predict(engine.models[-1], test.users, test.items)

    scale = float(known.stars.min()), float(known.stars.max())
    frame = pd.DataFrame({"user": known.users, "item": known.items, "stars": known.stars})
    dataset = surprise.Dataset.load_from_df(frame, surprise.Reader(rating_scale=scale))
    trainset = dataset.build_full_trainset()
    peer, theirs = quickest(lambda: kind(factors, EPOCHS, random_state=0).fit(trainset), runs)
    pairs = zip(test.users.tolist(), test.items.tolist(), strict=True)
    estimated = np.array([peer.predict(*pair).est for pair in pairs])

    errors = [np.sqrt(np.mean((p.clip(*scale) - test.stars) ** 2)) for p in (predicted, estimated)]
    print(
        f"{name:8}{factors:8}{ours:9.3f}{theirs:12.3f}{theirs / ours:7.1f}x"
        f"{errors[0]:11.4f}{errors[1]:15.4f}"
    )


def main(source):
    file = read_ratings(source, quiet=True)
    data = Dataset.of(file.frame(), None, Settings.of(scale=file.scale))
    known, test = data.split(0.2, np.random.default_rng(1))
    print(f"{len(known):,} ratings, {EPOCHS} epochs, CPU seconds")
    print("model    factors   ours s  Surprise s   ratio  ours RMSE  Surprise RMSE")
    for name in PEERS:
        compare(name, known, test)


if __name__ == "__main__":
    main(*sys.argv[1:])
