"""ALS, imputed SVD and the ways to recommend, against dense NumPy."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from stream_rec.models.optional import als, strategies, svd
from stream_rec.models.optional.refitted import Side
from stream_rec.state.history import CHUNK


@pytest.fixture
def ratings():
    """Rows of every length, from none to all."""
    rng = np.random.default_rng(0)
    rated = rng.random((40, 30)) < np.linspace(0, 1, 40)[:, None]
    return (rng.normal(size=rated.shape) * rated).astype(np.float32)


def test_als_solves_each_row_exactly(ratings, monkeypatch):
    monkeypatch.setattr(als, "BLOCK", 500)
    held = np.random.default_rng(1).normal(size=(30, 4)).astype(np.float32)
    solved = als.solve_side(csr_array(ratings), Side(held[:, 0], held[:, 1:]), 0.1)
    for row, bias, vector in zip(ratings, *solved, strict=True):
        seen = held[row != 0]
        errors = row[row != 0] - seen[:, 0] - bias - seen[:, 1:] @ vector
        penalty = als.VECTOR_PRIOR + 0.1 * len(seen)
        assert errors.sum() == pytest.approx(als.BIAS_PRIOR * bias, abs=1e-3)
        assert errors @ seen[:, 1:] == pytest.approx(penalty * vector, abs=1e-3)


@pytest.mark.parametrize("rank", [3, 29, 50])
def test_imputed_svd_is_the_truncated_svd_of_the_filled_matrix(ratings, rank):
    deviations, user_biases, item_biases = svd.less_biases(csr_array(ratings))
    means = user_biases[:, None] + item_biases
    left, strengths, right = np.linalg.svd(np.where(ratings, ratings, means) - means, False)
    directions = svd.strongest_directions(deviations, rank, seed=0)
    expected = left[:, :rank] * strengths[:rank] @ right[:rank]
    assert deviations @ directions @ directions.T == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("name", ["als", "svd"])
def test_a_new_user_is_solved_for_without_waiting_for_a_fit(planted, name):
    rec = planted.trained(name)
    for item in range(12):
        rec.learn_one("new", item, 4.5 if planted.match(1, item) else 2)
    assert all(planted.match(1, item) for item in rec.single_lists("new", 5)[name])


def test_fits_grow_rarer_as_the_stream_grows(planted):
    rec, fits = planted.recommender("svd"), []
    install = rec.engine.install
    rec.engine.install = lambda found: (
        fits.append(rec.engine.history.steps / CHUNK),
        install(found),
    )
    rec.learn_many(planted.frame)
    assert fits == [1, 2, 3, 4, 5, 6, 8, 10, 12, 15]


def test_each_way_scores_by_its_formula(planted):
    rec = planted.trained("als/direct", "als/users", "als/items", "als/topics")
    model, *found = rec.engine.models[2:]
    query, history = rec.engine.history.query(3), rec.engine.history
    direct, users, items, topics = (way.consider(query)[1][:-1] for way in found)
    terms = model.item_terms(np.arange(planted.items))
    vectors, taste = terms[:, 2:], model.user_terms(query)[2:]

    def cosine(a, b):
        return a @ b / np.linalg.norm(a) / np.linalg.norm(b)

    def liking(stars):
        return min(stars / 4, 1) ** 2

    assert direct == pytest.approx(terms @ model.user_terms(query), 1e-4)
    strongest = np.abs(taste) >= np.sort(np.abs(taste))[-strategies.TOPICS]
    assert topics == pytest.approx(vectors @ (taste * strongest), abs=1e-4)
    weights = [liking(stars) * strategies.RECENCY**k for k, stars in enumerate(query.recent_stars)]
    weights *= ~query.against
    cosines = [cosine(vectors[7], vectors[other]) for other in query.recent]
    assert items[7] == pytest.approx(np.average(cosines, weights=weights), abs=1e-4)
    queries = [history.query(user) for user in range(planted.users)]
    tastes = [(each.cells["stars"] - each.mean) @ vectors[each.cells["item"]] for each in queries]
    others = [(cosine(tastes[3], theirs), user) for user, theirs in enumerate(tastes)]
    closest = sorted(pair for pair in others if pair[1] != 3)[-strategies.NEIGHBOURS :]
    votes = np.zeros(planted.items)
    for similarity, other in closest:
        for item, stars in history.cells[other][["item", "stars"]].tolist():
            votes[item] += similarity * liking(stars) * (stars > 1)
    assert users == pytest.approx(votes / sum(pair[0] for pair in closest), abs=1e-4)
