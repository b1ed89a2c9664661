"""The trainer's loop, for a data folder and for Redis alike: when to train, and why."""

import logging
import threading
import time
from typing import NamedTuple, Protocol

from stream_rec.ranking.training import LEAST_EXAMPLES, Retrain
from stream_rec.ranking.versions import FIRST_RETRAIN
from stream_rec.runtime.status import Window

EVERY = 600.0  # seconds between two trainings, at most, while events arrive
LOOK_SECONDS = 1.0

log = logging.getLogger(__name__)


class Growth(NamedTuple):
    events: int
    due: int  # by the stream's growth, as in a `Recommender`
    examples: int
    windows: list[Window]


class Trainee(Protocol):
    def progress(self) -> Growth: ...

    def train(self) -> Retrain | None:
        """Refit the batch models and the blender. None if there are too few new examples."""


class Drift:
    """Watches live recall with ADWIN (Bifet and Gavaldà, 2007)."""

    def __init__(self) -> None:
        from river.drift import ADWIN  # a second to load, and only a running trainer needs it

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


def keep_training(trainee: Trainee, stopping: threading.Event, every: float = EVERY) -> None:
    drift, drifted, due_at = Drift(), False, time.monotonic() + every
    last: Growth | None = None
    log.info("training as the stream grows, every %g s, and when live recall falls", every)
    while not stopping.is_set():
        try:
            now = trainee.progress()
            last = last or now
            drifted |= drift.has_fallen(now.windows)
            if reason := reason_to_train(now, last, drifted, due_at):
                log.info("%s: %s", reason, describe(trainee.train()))
                last, due_at, drifted = now, time.monotonic() + every, False
        except OSError as error:
            log.warning("waiting to train: %s", error)
        stopping.wait(min(LOOK_SECONDS, every))


def reason_to_train(now: Growth, last: Growth, drifted: bool, due_at: float) -> str | None:
    """`last` is the progress at the last training, or at the start."""
    if now.events >= max(now.due, FIRST_RETRAIN):
        return "the stream has grown"
    if now.events >= FIRST_RETRAIN and now.examples >= max(2 * last.examples, LEAST_EXAMPLES):
        return "the examples have doubled"  # as at the end of a bulk load
    if now.events == last.events:
        return None
    if drifted:
        return "live recall has fallen"
    return "on schedule" if time.monotonic() >= due_at else None


def describe(retrain: Retrain | None) -> str:
    if retrain is None:
        return "too few new examples to train on"
    verdict = "promoted" if retrain.promoted else "kept"
    return (
        f"{verdict} blender {retrain.version}; the new fit scored {retrain.score:.4f} against "
        f"{retrain.incumbent:.4f}, from {retrain.examples:,} examples"
    )
