"""Ratings as row numbers and stars, and their random splits."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from stream_rec.events import frames
from stream_rec.settings import Settings
from stream_rec.state.cells import STARS, to_stars


@dataclass(frozen=True)
class Dataset:
    """One rating a user and item, in random order. All parts of a data set share its shape."""

    users: np.ndarray
    items: np.ndarray
    stars: np.ndarray
    shape: tuple[int, int]
    liked_from: float  # in stars
    categories: list[list[str]]  # of each item

    @classmethod
    def of(cls, frame: Any, catalogue: Any, settings: Settings) -> "Dataset":
        """The latest rating of a pair stands. If nothing is rated, views count as top marks."""
        users, items, ratings, *_ = frames.ratings(frame, settings.scale)
        stars = to_stars(ratings, settings.scale).astype(np.float32)
        if np.isnan(stars).all():
            stars[:] = STARS
        latest_first = np.flatnonzero(~np.isnan(stars))[::-1]
        pairs = users.codes.astype(np.int64) * len(items.distinct) + items.codes
        standing = latest_first[np.unique(pairs[latest_first], return_index=True)[1]]
        kept = np.random.default_rng(settings.seed).permutation(standing)
        described = frames.item_events(catalogue) if catalogue else ()
        categories = {str(event.item): list(event.categories or ()) for event in described}
        return cls(
            users.codes[kept].astype(np.int32),
            items.codes[kept].astype(np.int32),
            stars[kept],
            (len(users.distinct), len(items.distinct)),
            float(np.float32(to_stars(settings.liked_from, settings.scale))),
            [categories.get(str(item), []) for item in items.distinct],
        )

    def __len__(self) -> int:
        return len(self.stars)

    def part(self, chosen: np.ndarray) -> "Dataset":
        users, items, stars = self.users[chosen], self.items[chosen], self.stars[chosen]
        return replace(self, users=users, items=items, stars=stars)

    def split(self, share: float, rng: np.random.Generator) -> tuple["Dataset", "Dataset"]:
        """The rest, and a random share that is held out."""
        held = rng.permutation(len(self)) < share * len(self)
        return self.part(~held), self.part(held)

    @cached_property
    def matrix(self) -> csr_array:
        """Users × items. A rating of no stars is a stored zero."""
        return csr_array((self.stars, (self.users, self.items)), self.shape)

    @cached_property
    def liked(self) -> csr_array:
        liked = self.part(self.stars >= self.liked_from)
        return csr_array((np.ones_like(liked.stars), (liked.users, liked.items)), self.shape)
