"""River's own evaluation and checks run on the adapter."""

import numpy as np
import pytest
from river import checks, evaluate, metrics, reco

from stream_rec import Recommender
from stream_rec.river import RiverRanker


@pytest.fixture
def events(planted):
    return list(zip(*(column[:300].tolist() for column in planted.frame.values()), strict=True))


@pytest.mark.parametrize("unpacked", [False, True])
@pytest.mark.parametrize("delay", [None, 0])
def test_progressive_validation_scores_what_the_recommender_predicts(events, unpacked, delay):
    rec, errors, dataset = Recommender(), [], []
    for user, item, rating, time in events:
        errors.append(rec.predict_one(user, item) - rating)
        rec.learn_one(user, item, rating, 1e9 + time)
        x, pair = {"timestamp": int(1e9 + time) * 10**9}, {"user": user, "item": item}
        dataset.append((x, rating, pair) if unpacked else (x | pair, rating))
    model = RiverRanker()
    mae, rmse = evaluate.progressive_val_score(
        dataset, model, metrics.MAE() + metrics.RMSE(), delay=delay
    ).get()
    assert (mae, rmse) == pytest.approx((np.abs(errors).mean(), np.sqrt(np.square(errors).mean())))
    assert model.recommender.history(user) == rec.history(user)


def test_it_is_called_like_any_ranker(events):
    model = RiverRanker(scale=(1, 5))
    assert isinstance(model, reco.base.Ranker)
    for user, item, rating, _ in events:
        model.learn_one(user, item, rating)
    model.learn_one(user="ann", item="liked", y=True, x={"timestamp": 5})
    model.learn_one("ann", "seen", None, {"timestamp": 6})
    assert model.recommender.history("ann") == [("liked", 5, 5), ("seen", None, 6)]
    assert model.predict_one(user, item) == model.recommender.predict_one(user, item)
    assert model.rank(user, {1, 2, 3}) == model.recommender.rank(user, [1, 2, 3])


def test_a_clone_keeps_the_settings_and_forgets_the_events():
    model = RiverRanker(seed=7, models=["biassvd"])
    checks.reco.check_reco_routine(model)
    clone = model.clone()
    assert clone.recommender.settings == model.recommender.settings
    assert model.recommender.users()
    assert not clone.recommender.users()


@pytest.mark.parametrize("check", [*checks.yield_checks(RiverRanker())], ids=lambda c: c.__name__)
def test_it_passes_rivers_own_checks(check):
    check(RiverRanker())


def test_a_missing_user_is_named():
    with pytest.raises(ValueError, match="user must be"):
        RiverRanker().learn_one({"item": 1}, 4)
