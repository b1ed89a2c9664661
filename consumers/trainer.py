"""The trainer: it refits the batch models, and fits a blender to all learners' latest examples."""

import threading
from contextlib import closing

import numpy as np

from stream_rec.ranking.training import Retrain
from stream_rec.runtime import schedule, training
from stream_rec.runtime.replica import Replica
from stream_rec.runtime.schedule import Growth
from stream_rec.storage.deployment import Deployment
from stream_rec.storage.outages import WORKER_TIMEOUT, wait_for_services
from stream_rec.storage.redis import activity
from stream_rec.storage.redis import meta as metas
from stream_rec.storage.redis.checkpoints import Checkpoint
from stream_rec.storage.redis.connection import Store
from stream_rec.storage.redis.meta import Meta
from stream_rec.storage.redis.training import Training

from . import upgrade

WINDOWS = 100  # the latest, in which a fall of live recall is looked for


class Trainer:
    def __init__(self, deployment: Deployment) -> None:
        self._store = Store(deployment, WORKER_TIMEOUT)
        self._stopping = threading.Event()

    def stop(self) -> None:
        self._stopping.set()

    def run(self, every: float) -> None:
        with closing(self._store):
            if wait_for_services(lambda: metas.read(self._store), self._stopping):
                schedule.keep_training(self, self._stopping, every)

    def progress(self) -> Growth:
        meta = metas.read(self._store)
        if meta is None or not upgrade.is_current(meta):
            return Growth(0, 0, 0, [])
        stored = Training(self._store, meta)
        heads = (Checkpoint(self._store, meta, p).head() for p in range(meta.shards))
        events = sum(head.position.events for head in heads if head.position)
        windows = activity.windows(self._store, WINDOWS)
        return Growth(events, stored.summary().due, stored.count_examples(), windows)

    def train(self) -> Retrain | None:
        """The batch models read the item side alone, so a replica is all that the trainer needs."""
        meta, events = self._meta(), self.progress().events
        replica = Replica(self._store, meta)
        kind = replica.core.examples.latest().dtype
        examples = np.frombuffer(b"".join(Training(self._store, meta).examples()), kind)
        in_order = examples[examples["events"].argsort(kind="stable")]
        result = training.refitting_job(replica.core, in_order)()
        replica.core.ranker.versions.schedule_after(events)
        retrain = training.adopt(replica.core, result)
        replica.trained.publish()
        return retrain

    def roll_back(self) -> int:
        """Drop the live blender, and return the version before it; 0 is the fixed formula."""
        replica = Replica(self._store, self._meta())
        replica.ranker.versions.rollback()
        replica.trained.publish()
        return replica.ranker.versions.current.version

    def _meta(self) -> Meta:
        if not upgrade.is_current(meta := metas.require(self._store)):
            raise ValueError("the state is an earlier release's: start `stream-rec consume` first")
        return meta
