"""Blenders on their way through Redis, from the trainer to the learners."""

import logging
import time

from stream_rec.ranking.blender import Blender
from stream_rec.ranking.training import Retrain
from stream_rec.ranking.versions import KEPT
from stream_rec.runtime.core import Core
from stream_rec.runtime.status import BlenderVersion
from stream_rec.storage.redis import training
from stream_rec.storage.redis.connection import Store
from stream_rec.storage.redis.training import BlenderLog

log = logging.getLogger(__name__)


def usable(store: Store, stored: BlenderLog, model: Core) -> list[Blender]:
    """The kept blenders that load, oldest first."""
    found, features = [], len(model.ranker.builder.names)
    for kept in stored.kept:
        try:
            found.append(Blender.from_bytes(training.blender(store, kept.version), features))
        except ValueError as error:
            log.warning("passing over version %d: %s", kept.version, error)
    return found


def promote(store: Store, old: BlenderLog, blender: Blender, gate: Retrain | None) -> BlenderLog:
    scores = (gate.examples, gate.score, gate.incumbent) if gate else (0, None, None)
    kept = [*old.kept, BlenderVersion(blender.version, time.time(), *scores)][-KEPT:]
    new = BlenderLog(kept, max(old.next_version, blender.version + 1))
    training.swap_blenders(store, old, new, {blender.version: blender.to_bytes()})
    return new


def roll_back(store: Store) -> int:
    """Drop the live blender, and return the version before it; 0 is the fixed formula."""
    old = training.blender_log(store)
    if not old.kept:
        raise ValueError("there is no blender to roll back: the fixed formula is serving")
    training.swap_blenders(store, old, BlenderLog(old.kept[:-1], old.next_version), {})
    return old.kept[-2].version if len(old.kept) > 1 else 0


class Follower:
    """Keeps a model's blenders as Redis has them."""

    def __init__(self, model: Core, store: Store) -> None:
        self._model, self._store, self._seen = model, store, BlenderLog()
        self.pick_up()

    def pick_up(self) -> bool:
        """Whether another blender now serves."""
        stored, versions = training.blender_log(self._store), self._model.ranker.versions
        if stored == self._seen:
            return False
        before, self._seen = versions.current.version, stored
        versions.kept = usable(self._store, stored, self._model)
        if changed := versions.current.version != before:
            log.info("serving blender %d", versions.current.version)
        return changed
