import numpy as np
import pytest

from stream_rec import Recommender


class Planted:
    """Users and items in four groups. A user likes their own group's items, and settles on them."""

    users, items, groups = 400, 240, 4

    def __init__(self):
        rng = np.random.default_rng(0)
        user, item = np.divmod(rng.permutation(self.users * self.items), self.items)
        met = rng.random(len(user)) < np.where(self.match(user, item), 0.7, 0.25)
        order = np.argsort(rng.random(met.sum()) + 0.2 * self.match(user, item)[met])
        user, item = user[met][order], item[met][order]
        rating = np.where(self.match(user, item), 4.5, 2) + rng.choice([-0.5, 0, 0.5], len(user))
        times = np.arange(len(user), dtype=float)
        self.frame = {"user": user, "item": item, "rating": rating, "timestamp": times}

    def match(self, user, item):
        return user % self.groups == item % self.groups

    def recommender(self, *models, **settings):
        """One that knows the catalogue, and has learned nothing."""
        rec = Recommender(**{"models": models, "blend": False} | settings)
        for item in range(self.items):
            rec.set_item(item, categories=[f"group {item % self.groups}", f"shelf {item % 7}"])
        return rec

    def trained(self, *models, **settings):
        rec = self.recommender(*models, **settings)
        rec.learn_many(self.frame)
        return rec

    def precision(self, rec, name):
        """The share of a model's own lists that is from the user's group. Chance is 0.12."""
        lists = [(user, rec.single_lists(user, 4)[name]) for user in range(0, self.users, 13)]
        return np.mean([self.match(user, item) for user, items in lists for item in items])


@pytest.fixture(scope="session")
def planted():
    return Planted()
