"""The trainer: it fits a blender to all learners' latest examples, and promotes a better one."""

import logging
import threading
import time
from contextlib import closing

import numpy as np

from stream_rec.ranking.examples import WINDOW
from stream_rec.ranking.training import LEAST_EXAMPLES, Retrain, train
from stream_rec.ranking.versions import GROWTH
from stream_rec.runtime.core import Core
from stream_rec.runtime.status import Window
from stream_rec.storage.deployment import Deployment
from stream_rec.storage.outages import WORKER_TIMEOUT, wait_for_services
from stream_rec.storage.redis import activity, meta, training
from stream_rec.storage.redis.connection import Store

from . import blenders

LOOK_SECONDS = 2.0

log = logging.getLogger(__name__)


class Drift:
    """Watches live recall with ADWIN (Bifet and Gavaldà, 2007)."""

    def __init__(self) -> None:
        from river.drift import ADWIN  # a second to load, and `--once` has no use for it

        self._adwin = ADWIN()
        self._seen = time.time()

    def has_fallen(self, windows: list[Window]) -> bool:
        """Take in the windows that are new, and that every learner has had time to report."""
        fallen = False
        for window in windows:
            if self._seen < window.time + window.seconds < time.time() - window.seconds:
                self._seen = window.time + window.seconds
                before = self._adwin.estimation
                for at in range(window.asked):  # the hits, spread evenly
                    self._adwin.update(at * window.hits % window.asked < window.hits)
                    fallen |= self._adwin.drift_detected and self._adwin.estimation < before
        return fallen


class Trainer:
    def __init__(self, deployment: Deployment) -> None:
        self.store = Store(deployment, WORKER_TIMEOUT)
        self._stopping = threading.Event()

    def stop(self) -> None:
        self._stopping.set()

    def run(self, every: float) -> None:
        drift, drifted = Drift(), False
        trained_at = time.monotonic()
        trained_on: tuple[int, bytes | None] = (0, None)
        with closing(self.store):
            wait_for_services(lambda: meta.read(self.store), self._stopping)
            log.info("training every %g s, and sooner when live recall falls", every)
            while not self._stopping.is_set():
                try:
                    drifted |= drift.has_fallen(activity.windows(self.store, 100))
                    count, _ = examples = training.count_examples(self.store)
                    reason = reason_to_train(count, trained_on[0], drifted, trained_at + every)
                    if reason and examples != trained_on:
                        log.info("%s: %s", reason, describe(self.train()))
                        trained_at, trained_on, drifted = time.monotonic(), examples, False
                except ConnectionError as error:
                    log.warning("waiting: %s", error)
                self._stopping.wait(min(LOOK_SECONDS, every))

    def train(self) -> Retrain | None:
        """None if there are too few new examples."""
        store = self.store
        model = Core(meta.require(store).settings)
        stored, fixed = training.blender_log(store), model.ranker.versions.fixed
        incumbent = [fixed, *blenders.usable(store, stored, model)][-1]
        kind = model.examples.latest().dtype
        whole = (each for each in training.examples(store) if len(each) == kind.itemsize)
        examples = np.frombuffer(b"".join(whole), kind)
        in_order = examples[examples["events"].argsort(kind="stable")]
        outcome = train(in_order, incumbent, fixed, stored.next_version, model.settings.seed)
        if outcome and outcome.retrain.promoted:
            blenders.promote(store, stored, outcome.blender, outcome.retrain)
        return outcome.retrain if outcome else None


def describe(retrain: Retrain | None) -> str:
    if retrain is None:
        return "too few new examples to train on"
    verdict = "promoted" if retrain.promoted else "kept"
    return (
        f"{verdict} blender {retrain.version}; the new fit scored {retrain.score:.4f} against "
        f"{retrain.incumbent:.4f}, from {retrain.examples:,} examples"
    )


def reason_to_train(examples: int, last_time: int, drifted: bool, due_at: float) -> str | None:
    if examples < LEAST_EXAMPLES:
        return None
    if drifted:
        return "live recall has fallen"
    if examples >= min(last_time * (1 + GROWTH), WINDOW) > last_time or not last_time:
        return "the examples have grown"
    return "on schedule" if time.monotonic() >= due_at else None
