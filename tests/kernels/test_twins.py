"""Each default model's kernels against its formulas in plain NumPy."""

from itertools import compress

import numba
import numpy as np
import pytest
from pytest import approx
from scipy.sparse import csr_array
from scipy.special import softmax
from streams import columns, mixed

from stream_rec import Recommender
from stream_rec.kernels import jit
from stream_rec.models import embedding, item_neighbours, pure_svd, trend, user_neighbours
from stream_rec.ranking import pipeline
from stream_rec.ranking.features import FeatureBuilder
from stream_rec.state.history import CHUNK

pytestmark = pytest.mark.filterwarnings("ignore:Mean of empty slice")  # a user with views only


def mean_of(history):
    return np.nanmean([met.stars for met in history])


def test_popularity(twin):
    items, stars = np.array([(met.item, met.stars) for met in twin.events]).T
    met = items[:, None] == twin.items
    rows, features = twin.model("popularity").items.rows[twin.items], twin.features(0)
    assert rows["met"].tolist() == met.sum(axis=0).tolist()
    assert rows["liked"].tolist() == ((stars >= 4) @ met.astype(int)).tolist()
    assert rows["stars"].tolist() == (np.nan_to_num(stars) @ met).tolist()
    worths, times = np.array([(max(met.worth, 0), met.time) for met in twin.events]).T
    ages = np.cumsum(worths[::-1] > 0)[::-1] - 1
    days = (times[worths > 0].max() - times) / trend.DAY
    weights = worths * 0.5 ** (ages / trend.HALF_LIVES[:, None] + days / trend.HALF_DAYS[:, None])
    shares = [0]
    for own in weights[::-1]:
        shares.insert(0, (own @ met + trend.PRIOR * shares[0]) / (own.sum() + trend.PRIOR))
    shares = np.array(shares[:-1])
    mixture = twin.model("popularity").stream.rows["mixture"][0]
    assert mixture.sum() == approx(1)
    assert np.exp(features["popularity.trend"]) == approx(mixture @ shares, rel=0.02)


@pytest.mark.parametrize(("lasting", "favoured"), [(100, 0), (20_000, -1)])
def test_trend_follows_the_half_life_that_suits_the_stream(lasting, favoured):
    rng, rec, events = np.random.default_rng(0), Recommender(blend=False, models=()), 20_000
    catalogue = 10 if favoured == 0 else 3_000
    items = catalogue * (np.arange(events) // lasting) + rng.integers(catalogue, size=events)
    rec.learn_many({"user": np.arange(events), "item": items})
    mixture = rec.engine.popularity.stream.rows["mixture"][0]
    assert (mixture[:2].sum() > 0.5) == (favoured == 0)


def test_item_neighbours(make_twin):
    twin, model = make_twin(400, users=40, items=12), item_neighbours  # few enough to evict none
    forward, backward, products, squares = np.zeros((4, len(twin.items), len(twin.items)))
    for met, earlier, distances, history in twin.steps():
        for other, distance, wanted in zip(earlier, distances, twin.wanted(earlier), strict=True):
            forward[other.item, met.item] += model.DECAY**distance * (met.worth >= 0)
            backward[met.item, other.item] += model.DECAY**distance * wanted
            first, second = other.stars - mean_of(history), met.stars - mean_of(history)
            if not np.isnan(first * second):
                products[[other.item, met.item], [met.item, other.item]] += first * second
                squares[[other.item, met.item], [met.item, other.item]] += first**2, second**2
    cosine = products / np.sqrt((squares + model.PRIOR_SQUARES) * (squares.T + model.PRIOR_SQUARES))
    masses = (forward + backward).sum(axis=1) + model.PRIOR_MASS
    (latest, distances), features = twin.recent(0), twin.features(0)
    rows = [met.item for met in latest]
    says = twin.wanted(latest) * model.RECENCY**distances / masses[rows]
    assert features["item_neighbours.forward"] == approx(says @ forward[rows], abs=1e-6)
    assert features["item_neighbours.backward"] == approx(says @ backward[rows], abs=1e-6)
    deviations = np.array([met.stars for met in latest]) - mean_of(latest)
    sims = cosine[rows][~np.isnan(deviations)]
    predicted = deviations[~np.isnan(deviations)] @ sims / (np.abs(sims).sum(axis=0) + 0.5)
    assert features["item_neighbours.deviation"] == approx(predicted, abs=1e-4)
    similar = twin.model("item_neighbours").similar(0)
    together = (forward + backward)[0] / np.sqrt(masses[0] * masses) * (1 + cosine[0])
    assert similar.weights == approx(together[similar.items], rel=1e-4)


def test_a_full_row_keeps_its_strong_neighbour_among_passing_ones():
    rec = Recommender(blend=False, models=["item_neighbours"])
    others = ["friend" if user % 50 < 2 else f"once{user}" for user in range(5000)]
    pairs = [item for other in others for item in ("hub", other)]
    rec.learn_many({"user": np.arange(10_000) // 2, "item": pairs})
    assert rec.similar("hub", 1)[0].item == "friend"
    assert len(rec.similar("hub", 1000)) == item_neighbours.MOST_SLOTS


def test_user_neighbours(twin):
    stars = np.full((25, len(twin.items)), np.nan)
    for met in twin.events:
        stars[met.user, met.item] = met.stars
    deviations = stars - np.nanmean(stars, axis=1, keepdims=True)

    def similarity(own, theirs):
        both = ~np.isnan(own * theirs)
        norms = [
            np.nansum(d**2 * np.where(both, 1, user_neighbours.ONE_SIDED)) for d in (own, theirs)
        ]
        return np.nansum(own * theirs) / np.sqrt(np.prod(norms))

    found = twin.model("user_neighbours").consider(twin.rec.engine.history.query(0))
    latest, users = twin.recent(0)[0], found["sequence"]  # both are numbered as they appear
    latest = {met.item for met in compress(latest[: user_neighbours.MATCHED], twin.wanted(latest))}
    assert set(users) == {
        met.user for met in twin.events if met.item in latest and met.worth >= 0
    } - {0}
    pearson = np.array([similarity(deviations[0], deviations[user]) for user in users])
    assert found["pearson"] == approx(pearson, abs=1e-5)
    assert found["cosine"] == approx([similarity(stars[0], stars[u]) for u in users])
    theirs = deviations[users]
    predicted = pearson @ np.nan_to_num(theirs) / (np.abs(pearson) @ ~np.isnan(theirs) + 0.5)
    votes = np.zeros(len(twin.items))
    for user, match, company in found[["sequence", "match", "company"]].tolist():
        for position, met in enumerate(twin.history(user)):
            side = 1 if position > match else user_neighbours.BEHIND
            side *= met.worth >= 0
            votes[met.item] += company * side * user_neighbours.NEARNESS ** abs(position - match)
    features = twin.features(0)
    assert features["user_neighbours.pearson"] == approx(predicted, abs=1e-4)
    expected = np.log(votes / found["company"].sum() + user_neighbours._LEAST[0])
    assert features["user_neighbours.votes"] == approx(expected, abs=1e-4)


def test_embedding(make_twin):
    twin, fresh = make_twin(150, users=10, items=30), Recommender(models=["embedding"])
    sources = fresh.engine.models[-1].sources.rows["vector"].astype(float)
    targets, squares = np.zeros_like(sources), {}
    draw = numba.njit(lambda seed, number: jit.scramble(seed, number))

    def pooled(latest, distances):
        weights = (twin.wanted(latest) * embedding.RECENCY**distances)[: embedding.POOLED]
        weights /= np.linalg.norm(weights) + 1e-30
        return [met.item for met in latest[: embedding.POOLED]], weights

    def adagrad(table, item, scale, direction):
        key = id(table), item
        squares[key] = embedding.FORGETTING * squares.get(key, 0) + scale**2 * direction @ direction
        stride = scale * embedding.RATE / np.sqrt(squares[key] + 0.1)
        table[item] += stride * direction - embedding.L2 * abs(stride) * table[item]

    steps = [step for step in twin.steps() if step[0].worth >= 0]
    for number, (met, earlier, distances, _) in enumerate(steps):
        if not (earlier and number):
            continue
        rows, weights = pooled(earlier, distances)
        vector, gradient = weights @ sources[rows], 0
        draws = [
            draw(0, number * embedding.NEGATIVES + k) for k in range(1, embedding.NEGATIVES + 1)
        ]
        choices = [met.item, *(steps[drawn * number >> 31][0].item for drawn in draws)]
        errors = np.eye(len(choices))[0] - softmax(targets[choices] @ vector)
        for item, error in zip(choices, errors, strict=True):
            gradient = gradient + error * targets[item]
            adagrad(targets, item, error, vector)
        for item, weight in zip(rows, weights, strict=True):
            adagrad(sources, item, weight, gradient)
    rows, weights = pooled(*twin.recent(0))
    expected = targets[twin.items] @ (weights @ sources[rows])
    assert twin.features(0)["embedding.affinity"] == approx(expected, abs=2e-3)


def test_subspace_steps_reach_the_leading_eigenvectors():
    rng = np.random.default_rng(0)
    groups = np.arange(200)[:, None] % 4 == np.arange(80) % 4
    matrix = (rng.random((200, 80)) < np.where(groups, 0.7, 0.05)).astype(np.float32)
    basis = rng.normal(size=(80, 4)).astype(np.float32)
    for _ in range(8):
        basis, strengths = pure_svd.subspace_step(csr_array(matrix), basis)
    values, vectors = np.linalg.eigh(matrix.T @ matrix)
    assert strengths == approx(values[-4:], rel=1e-3)
    assert basis @ basis.T == approx(vectors[:, -4:] @ vectors[:, -4:].T, abs=1e-3)


def test_pure_svd_completes_a_history_as_ridge_regression_does(make_twin):
    twin = make_twin(2 * CHUNK + 200, users=200, items=pure_svd.RANK - 4)  # the rank loses nothing
    assert len(twin.events) // CHUNK == 1
    met = np.zeros((200, len(twin.items)))
    for event in twin.events[:CHUNK]:
        met[event.user, event.item] = event.worth >= 0
    lengths = np.bincount([event.user for event in twin.events[:CHUNK]], minlength=200)
    usual = lengths @ (lengths + pure_svd.PRIOR_LENGTH) / lengths.sum()
    met *= (usual / (lengths[:, None] + pure_svd.PRIOR_LENGTH)) ** pure_svd.HEAVY
    gram = met.T @ met
    own = np.isin(twin.items, [event.item for event in twin.history(0) if event.worth >= 0])
    completed = own @ np.linalg.solve(gram + pure_svd.RIDGE * np.eye(len(gram)), gram)
    found = np.exp(twin.features(0)["puresvd.whole"]) - pure_svd.LEAST_SHARE
    assert found == approx(completed, abs=0.02)


def test_pure_svd_predicts_a_rating_from_the_items_that_point_the_same_way(make_twin):
    twin = make_twin(2 * CHUNK + 200, users=200, items=70)
    model, rated = twin.model("puresvd"), [met for met in twin.history(0) if met.stars >= 0]
    rows, own = model.items.rows[twin.items], [met.item for met in rated]
    vectors = rows["vector"] * np.sqrt(model.stream.rows["shrinkage"][0])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    weights = np.maximum(vectors @ vectors[own].T, 0) ** 2
    errors = [met.stars for met in rated] - rows["mean"][own]
    errors -= errors.sum() / (len(errors) + pure_svd.PRIOR_ERRORS)
    expected = weights @ errors / (weights.sum(axis=1) + 1)
    assert expected.std() > 0.05
    assert twin.features(0)["puresvd.residual"] == approx(expected, abs=1e-3)


def test_the_one_kernel_describes_as_the_models_do_when_python_calls_them(monkeypatch):
    rec = Recommender()
    rec.set_item(3, title="red mug")
    rec.set_item(4, title="blue mug")
    rec.learn_many(columns(mixed(2 * CHUNK, users=60, items=200)))
    monkeypatch.setattr(
        pipeline, "is_compiled", lambda model: model.name in ("history", "popularity")
    )
    other = FeatureBuilder(rec.engine)
    for user in range(0, 60, 7):
        shortlist = rec.ranker.builder.shortlist(query := rec.engine.history.query(user))
        assert np.array_equal(other.describe(query, shortlist.items), shortlist.features)
        assert set(other.shortlist(query).proposals) == set(shortlist.proposals)
