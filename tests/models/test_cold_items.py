"""The factorisation machine knows an item by its categories before anyone has rated it."""

import numpy as np


def test_an_unrated_item_is_predicted_and_ranked_by_its_categories(planted):
    rec = planted.trained("fm")
    new = [f"new {group}" for group in range(planted.groups)]
    for group, item in enumerate(new):
        rec.set_item(item, categories=[f"group {group}", "shelf 0"])
    users = range(0, planted.users, 13)
    for user in users:
        own = new[user % planted.groups]
        assert max(new, key=lambda item: rec.predict_one(user, item)) == own
        assert rec.rank(user, new)[0] == own


def test_where_users_go_for_new_items_the_blender_lists_one_that_nobody_has_met(planted):
    rng, rec = np.random.default_rng(0), planted.recommender("fm", blend=True)
    rec.ranker.versions.due = 10**9  # no retrain until the test asks
    rec.learn_many({column: values[:8000] for column, values in planted.frame.items()})
    for day in range(1500):
        user = int(rng.integers(planted.users))
        rec.set_item(f"story {day}", categories=[f"group {user % planted.groups}"])
        rec.learn_one(user, f"story {day}", 4.5, 10_000 + day)
    rec.retrain()
    rec.set_item("scoop", categories=["group 1"])
    assert np.mean(["scoop" in [e.item for e in rec.recommend(u)] for u in range(1, 80, 4)]) > 0.8
