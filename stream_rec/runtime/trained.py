"""The trainer's work on its way through Redis: the log of blenders, and the batch models' fits."""

import logging

import numpy as np

from stream_rec.models.fits import Fits
from stream_rec.runtime.core import Core
from stream_rec.storage.redis.training import Summary, Training

log = logging.getLogger(__name__)


class Trained:
    """Keeps a core's blenders and fits as Redis has them."""

    def __init__(self, core: Core, training: Training) -> None:
        self._core, self._training, self.revision = core, training, 0

    def pick_up(self) -> bool:
        """Whether there was a newer revision."""
        if (revision := self._training.revision()) == self.revision:
            return False
        self.install(revision, self._training.parts())
        log.info("serving blender %d", self._core.ranker.versions.current.version)
        return True

    def install(self, revision: int, parts: dict[str, bytes]) -> None:
        self.revision = revision
        if parts:
            arrays = {name: np.frombuffer(part, np.uint8) for name, part in parts.items()}
            self._core.ranker.versions.restore(arrays)
            self._core.engine.install(Fits.from_bytes(parts["fits"]))

    def publish(self) -> None:
        """Raises `ConnectionError` if another trainer has published since the last `pick_up`."""
        versions = self._core.ranker.versions
        versions.date()
        parts = {name: array.tobytes() for name, array in versions.dump()}
        parts["fits"] = self._core.engine.fits().to_bytes()
        self._training.replace(self.revision, parts, Summary(versions.summary(), versions.due))
        self.revision += 1
