"""A blender: one network with trees above it orders candidates, and another predicts ratings."""

import io
import zipfile
from typing import NamedTuple

import numpy as np

from stream_rec.ranking.trees import Forest

FORMAT = 2


class Blender(NamedTuple):
    ranking: Forest
    rating: Forest
    importance: np.ndarray  # each feature's share in the ranking
    version: int = 0  # 0 is the fixed formula
    trained_until: int = 0  # no example that it has seen is later than this many events

    @classmethod
    def fixed(
        cls, features: int, formula: int, prediction: int, penalty: int | None = None
    ) -> "Blender":
        """Ranks by one feature less the penalty, and predicts by another."""
        each = np.eye(features, dtype=np.float32)
        ranking = each[formula] - (0 if penalty is None else each[penalty])
        return cls(Forest.linear(ranking), Forest.linear(each[prediction]), each[formula])

    def to_bytes(self) -> bytes:
        numbers = np.array([FORMAT, self.version, self.trained_until])
        file = io.BytesIO()
        np.savez(file, numbers, self.importance, *self.ranking, *self.rating)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes, features: int) -> "Blender":
        """Raises `ValueError` unless it is whole and fits so many features."""
        try:
            with np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False) as archive:
                (stamp, version, trained_until), importance, *arrays = archive.values()
            if stamp != FORMAT:
                raise ValueError(f"it has format {stamp}, and this release reads {FORMAT}")
            ranking, rating = Forest(*arrays[:4]), Forest(*arrays[4:])
            if not (ranking.is_sound(features) and rating.is_sound(features)):
                raise ValueError("its trees are damaged, or were made for other models")
        except (zipfile.BadZipFile, EOFError, RuntimeError, TypeError, ValueError) as error:
            raise ValueError(f"the blender cannot be used: {error}") from error
        return cls(ranking, rating, importance, int(version), int(trained_until))
