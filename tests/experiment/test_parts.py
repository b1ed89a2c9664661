"""The experiment's pieces, each against a plain calculation."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from stream_rec.replay.experiment import baselines, knn_gbdt, measures, neighbours, rating_models
from stream_rec.replay.experiment.data import Dataset
from stream_rec.settings import Settings


def ratings(user, item, rating):
    frame = {"user": user, "item": item, "rating": rating, "timestamp": np.arange(len(user))}
    return Dataset.of(frame, None, Settings.of())


@pytest.fixture(scope="module")
def noise():
    """Nothing can be learned: 200 users rate 20 of 100 items at random."""
    rng = np.random.default_rng(1)
    items = np.argsort(rng.random((200, 100)))[:, :20].ravel()
    return ratings(np.repeat(np.arange(200), 20), items, rng.integers(0, 6, len(items)))


def test_the_latest_rating_of_a_pair_stands_and_views_count_only_alone():
    assert sorted(ratings([1, 1, 1, 2], [7, 7, 8, 7], [5, 0, None, 4]).stars) == [0, 4]
    assert ratings([1, 1], [7, 8], [None, None]).liked.sum() == 2


def test_a_split_shares_out_every_rating_once(noise):
    known, test = noise.split(0.3, np.random.default_rng(1))
    assert (len(known), len(test)) == (2800, 1200)
    assert (known.matrix + test.matrix != noise.matrix).nnz == 0


def test_measures_leave_out_known_items_and_users_who_liked_nothing():
    rows = [(0, item, 0) for item in range(30)] + [(1, 0, 0), (1, 5, 5), (1, 7, 5), (1, 2, 1)]
    data = ratings(*map(list, zip(*rows, (2, 0, 4), (3, 1, 2), strict=True)))
    is_known = (data.users == 0) | ((data.users == 1) & (data.items == 0))

    def lowest_first(users):
        return {"method": np.tile(-np.arange(30.0), (len(users), 1))}

    quality = measures.measure(lowest_first, data.part(is_known), data.part(~is_known))["method"]
    assert (quality["recall"][5], quality["precision"][5]) == pytest.approx((0.75, 0.2))
    assert (quality["recall"][10], quality["precision"][10]) == pytest.approx((1, 0.15))
    assert quality["f1"][5] == pytest.approx(2 * 0.75 * 0.2 / 0.95)


@pytest.mark.parametrize("w", [0.0, 0.1, 1.0])
def test_neighbours_are_the_nearest_by_the_improved_similarity(w, monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK", 100)
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(25, 12)) * (rng.random((25, 12)) < 0.5)

    def similarity(u, v):
        both = (u != 0) & (v != 0)
        norms = [np.sqrt((x[both] ** 2).sum() + w * (x[~both] ** 2).sum()) for x in (u, v)]
        return max(u @ v / np.prod(norms), 0) if both.any() else 0

    expected = np.array([[similarity(u, v) for v in rows] for u in rows]) * (1 - np.eye(25))
    found, similarities = neighbours.nearest(csr_array(rows), 6, w)
    assert similarities == pytest.approx(-np.sort(-expected)[:, :6], abs=1e-5)
    assert similarities == pytest.approx(np.take_along_axis(expected, found, 1), abs=1e-5)


def test_a_neighbour_set_predicts_by_the_articles_formula(noise):
    sets = knn_gbdt.NeighbourSets(noise, knn_gbdt.Design(k=40, reduced=False))
    evidence, stars = sets.evidence(np.arange(200)), noise.matrix.toarray()
    rated = np.zeros(noise.shape)
    rated[noise.users, noise.items] = 1
    deviations = (stars - stars.sum(axis=1, keepdims=True) / 20) * rated
    users, items = (
        neighbours.as_matrix(*neighbours.nearest(vectors, 40), 40).toarray()
        for vectors in (noise.matrix, noise.matrix.T.tocsr())
    )
    expected = users @ deviations / (users @ rated + knn_gbdt.EPSILON)
    assert evidence["user cosine, K=40"].deviation == pytest.approx(expected, abs=1e-3)
    assert evidence["item cosine, K=40"].votes == pytest.approx((stars >= 4) @ items.T, abs=1e-3)


def test_cmf_steps_settle_on_the_weighted_least_squares():
    rng = np.random.default_rng(0)
    cells = np.float32(rng.random((6, 20)) * (rng.random((6, 20)) < 0.4))
    held, rows = rng.standard_normal((20, 4), np.float32), np.zeros((6, 4), np.float32)
    for _ in range(5):
        baselines.improve(rows, csr_array(cells), held, gaps=0.1, l2=2.0)
    errors = np.where(cells, 1, 0.1) * (cells - rows @ held.T)
    assert errors @ held == pytest.approx(2.0 * rows, abs=1e-3)


def test_nothing_beats_chance_on_noise_so_nothing_sees_the_test_part(noise):
    rng = np.random.default_rng(2)
    known, test = noise.split(0.3, rng)
    scorer = knn_gbdt.fit(known, knn_gbdt.Design(k=40), rng, singles=True)
    recalls = [each["recall"][10] for each in measures.measure(scorer, known, test).values()]
    assert max(recalls) < 10 / 86 + 0.06
    errors = rating_models.errors(known, test, {"factors": 16}, rng)
    assert min(errors.values()) > 0.98 * test.stars.std()
