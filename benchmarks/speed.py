"""How fast events are learned and lists are made, on one core, as ratios to the peers."""

from collections import defaultdict
from itertools import chain, groupby

import numpy as np
import peers
from scipy.sparse import csr_matrix
from timing import median_seconds, seconds

from stream_rec import Recommender
from stream_rec.replay.baselines import biased_mf
from stream_rec.replay.generate import Shape, generate
from stream_rec.replay.reader import read_ratings

LISTS = 500
HEADER = ["Work", "stream-rec", "Peer", "", "Ratio"]


def rows_of(frame):
    return list(
        zip(*(frame[c].tolist() for c in ("user", "item", "rating", "timestamp")), strict=True)
    )


def one_by_one(model, rows):
    for row in rows:
        model.learn_one(*row)
    return model


def river_alone(rows):
    learn_one = biased_mf().learn_one
    for user, item, rating, _ in rows:
        learn_one(user, item, rating)


class River:
    """Lists by River's own `rank`. A replay's baseline takes a shortcut."""

    def __init__(self):
        self.model, self.items, self.seen = biased_mf(), {}, defaultdict(set)

    def learn_one(self, user, item, rating, timestamp):
        self.items[item] = None
        self.seen[user].add(item)
        self.model.learn_one(user, item, rating)

    def unseen(self, user):
        seen = self.seen[user]
        return [item for item in self.items if item not in seen]

    def recommend(self, user, n):
        return self.model.rank(user, self.unseen(user))[:n]


def rates(work, events, ours, peer, theirs):
    return [
        work,
        f"{events / ours:,.0f}/s",
        peer,
        f"{events / theirs:,.0f}/s",
        f"{theirs / ours:.1f}x",
    ]


def times(work, ours, peer, theirs):
    return [work, f"{1e3 * ours:.2f} ms", peer, f"{1e3 * theirs:.2f} ms", f"{theirs / ours:.1f}x"]


def learning(name, frame):
    rows = rows_of(frame)
    river = seconds(river_alone, rows)
    many = seconds(Recommender(blend=False).learn_many, frame)
    yield rates(f"`learn_many`, `blend=False`, {name}", len(rows), many, "River", river)
    one = seconds(lambda: one_by_one(Recommender(blend=False), rows).recommend(rows[0][0]))
    yield rates(f"`learn_one`, `blend=False`, {name}", len(rows), one, "River", river)
    als = seconds(one_by_one, peers.ALS(20_000), rows)
    blended = seconds(Recommender().learn_many, frame)
    peer = "implicit ALS, refitted every 20,000"
    yield rates(f"`learn_many`, training included, {name}", len(rows), blended, peer, als)


def listing(name, frame):
    rows, ours = rows_of(frame), Recommender()
    ours.learn_many(frame)
    river = one_by_one(River(), rows)
    users = np.random.default_rng(0).choice(frame["user"], LISTS).tolist()
    unseen = {user: river.unseen(user) for user in users}
    theirs = median_seconds(lambda user: river.model.rank(user, unseen[user]), users)
    yield times(
        f"`recommend`, {name}", median_seconds(ours.recommend, users), "River `rank`", theirs
    )

    def ask_then_learn(model):
        for _, moment in groupby(rows, key=lambda row: row[3]):
            moment = list(moment)
            for user in dict.fromkeys(row[0] for row in moment):
                model.recommend(user, 10)
            one_by_one(model, moment)

    both = (seconds(ask_then_learn, m) for m in (Recommender(), River()))
    yield rates(f"A list before every moment, {name}", len(rows), next(both), "River", next(both))


def catalogue(items):
    frame = generate(Shape(events=1_000_000, users=20_000, items=items, item_skew=0.6))
    ours, als = Recommender(), peers.ALS(0)
    ours.learn_many(frame)
    pairs = (np.ones(len(frame["user"]), np.float32), (frame["user"], frame["item"]))
    als.fit(matrix := csr_matrix(pairs))
    users = np.random.default_rng(0).choice(frame["user"], LISTS).tolist()
    own = {user: matrix[user] for user in users}
    theirs = median_seconds(lambda user: als.model.recommend(user, own[user]), users)
    work = f"`recommend`, {items:,} generated items"
    yield times(work, median_seconds(ours.recommend, users), "implicit ALS", theirs)


def table(small, large):
    """Lists are timed on the smaller source, and learning on the larger."""
    warm = Recommender()
    warm.learn_many(generate(Shape(events=5_000)))
    warm.recommend(warm.users()[0])
    sources = [read_ratings(source, quiet=True) for source in (large, small)]
    (large, small) = ((source.name, source.frame()) for source in sources)
    return chain([HEADER], learning(*large), listing(*small), *map(catalogue, (2_000, 200_000)))
