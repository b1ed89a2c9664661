"""Other recommenders behind the verbs that a replay calls, with the best settings found for them.

The batch models are refitted every so many events on who met what, and asked with the user's
history as it is at that moment: all of it, or only the last ten items, which helps them most.
"""

from collections import defaultdict

import numpy as np
from scipy.linalg import inv  # unlike NumPy's, it keeps to single precision
from scipy.sparse import csr_matrix

from stream_rec.replay.baselines import SessionKNN, ShopRules

LATEST = 10


class UserKNN:
    """Session KNN with sessions that never end. It is far better where users come back."""

    name = "user KNN"

    def __init__(self, exclude_seen):
        self.rules = ShopRules(exclude_seen, SessionKNN(gap=np.inf, latest=20, recency=0.8))
        self.learn_one = self.rules.learn_one

    def recommend(self, user, n):
        return self.rules.single_lists(user, n)["session KNN"]


class Batch:
    name = ""

    def __init__(self, refit_every):
        self.refit_every, self.fitted = refit_every, 0
        self.users, self.items, self.ids = {}, {}, []
        self.pairs, self.histories = ([], []), defaultdict(list)
        self.counts = np.zeros(0)

    def learn_one(self, user, item, rating, timestamp):
        if item not in self.items:
            self.items[item] = len(self.ids)
            self.ids.append(item)
        self.pairs[0].append(self.users.setdefault(user, len(self.users)))
        self.pairs[1].append(self.items[item])
        self.histories[user].append(self.items[item])
        if len(self.pairs[0]) % self.refit_every == 0:
            self.refit()

    def refit(self):
        matrix = csr_matrix((np.ones(len(self.pairs[0]), np.float32), self.pairs))
        self.counts = np.asarray(matrix.sum(axis=0)).ravel()
        self.fit(matrix)
        self.fitted = matrix.shape[1]

    def recommend(self, user, n, latest=None):
        """Popularity breaks ties, and serves users of whom the model knows nothing."""
        history = self.histories[user]
        known = [item for item in history if item < self.fitted][-(latest or len(history)) :]
        counts = self.counts if self.fitted else np.bincount(self.pairs[1])
        scores = np.zeros(len(self.ids))
        scores[: len(counts)] = 1e-9 * counts + (self.score(known) if known else 0)
        scores[history] = -np.inf
        best = np.argpartition(-scores, n)[:n] if len(scores) > n else np.arange(len(scores))
        return [self.ids[at] for at in best[np.argsort(-scores[best])] if scores[at] > -np.inf]

    def row(self, items):
        cells = np.ones(len(items), np.float32), items, [0, len(items)]
        return csr_matrix(cells, (1, self.fitted))

    def single_lists(self, user, n):
        return {f"{self.name}, last ten items": self.recommend(user, n, LATEST)}


class ALS(Batch):
    name = "implicit ALS"

    def __init__(self, refit_every, factors=32, regularization=10.0, alpha=2.0):
        super().__init__(refit_every)
        self.settings = factors, regularization, alpha

    def fit(self, matrix):
        from implicit.cpu.als import AlternatingLeastSquares

        self.model = AlternatingLeastSquares(*self.settings, num_threads=1, random_state=0)
        self.model.fit(matrix, show_progress=False)

    def score(self, items):
        return self.model.item_factors @ self.model.recalculate_user(0, self.row(items))


class KNN(Batch):
    name = "implicit item KNN"

    def fit(self, matrix):
        from implicit.nearest_neighbours import CosineRecommender

        model = CosineRecommender(K=300, num_threads=1)
        model.fit(matrix.astype(float), show_progress=False)
        self.similarity = model.similarity

    def score(self, items):
        return np.ones(len(items)) @ self.similarity[items]


class EASE(Batch):
    """Steck (2019), solved on the side that makes lists cheaper. λ grows with the users."""

    name = "EASE"

    def fit(self, matrix):
        users, items = matrix.shape
        ridge, dense = np.float32(500 + users / 3), matrix.toarray()
        if items <= 2 * users:
            inverse = inv(dense.T @ dense + ridge * np.eye(items, dtype=np.float32))
            weights = np.ascontiguousarray(-inverse / inverse.diagonal())
            self.score = lambda items: (self.row(items) @ weights)[0]
        else:
            gram = dense @ dense.T + ridge * np.eye(users, dtype=np.float32)
            solved = inv(gram) @ dense
            solved /= 1 - np.einsum("ui,ui->i", dense, solved)
            self.score = lambda items: dense[:, items].sum(axis=1) @ solved


class Rtrec(Batch):
    """SLIM, refitted for the items that were met since the last time."""

    name = "rtrec"

    def __init__(self, refit_every):
        from rtrec.models import SLIM

        super().__init__(refit_every)
        self.model, self.waiting = SLIM(alpha=10, l1_ratio=0.001), []

    def learn_one(self, user, item, rating, timestamp):
        rows = self.users.get(user, len(self.users)), self.items.get(item, len(self.items))
        self.waiting.append((*rows, timestamp, rating))
        super().learn_one(user, item, rating, timestamp)

    def fit(self, matrix):
        self.model.fit(self.waiting, progress_bar=False)
        self.similarity, self.waiting = self.model.model.item_similarity.tocsr(), []

    def score(self, items):
        return np.ones(len(items)) @ self.similarity[items]
