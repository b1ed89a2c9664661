"""A training: the job that does it, wherever it runs, and putting its result to use."""

from collections.abc import Callable
from functools import partial

import numpy as np

from stream_rec.models.fits import Fits
from stream_rec.ranking.training import Outcome, Retrain, train
from stream_rec.runtime.core import Core

Result = tuple[Fits, Outcome | None]


def is_due(core: Core) -> bool:
    return core.settings.blend and core.engine.history.steps >= core.ranker.versions.due


def has_news(core: Core) -> bool:
    """A backfill logs no examples, and training on the same ones again would only overfit."""
    retrains, latest = core.ranker.versions.retrains, core.examples.latest(core.examples.count - 1)
    return not (retrains and retrains[-1].events in latest["events"])


def job(core: Core, examples: np.ndarray | None = None) -> Callable[[], Outcome | None]:
    """The slow part of a retrain, by default on the core's own examples. It can be pickled."""
    versions = core.ranker.versions
    versions.schedule_after(core.engine.history.steps)
    blenders = versions.current, versions.fixed, versions.next_version
    examples = core.examples.latest() if examples is None else examples
    return partial(train, examples, *blenders, core.settings.seed)


def refitting_job(core: Core, examples: np.ndarray | None = None) -> Callable[[], Result]:
    """For a core whose batch models are not fitted as it learns: fit those too."""
    return partial(_both, core.engine.fit_job(), job(core, examples))


def adopt(core: Core, result: Result) -> Retrain | None:
    fits, outcome = result
    core.engine.install(fits)
    if outcome:
        core.ranker.versions.record(outcome)
    return outcome.retrain if outcome else None


def _both(fit: Callable[[], Fits], retrain: Callable[[], Outcome | None]) -> Result:
    return fit(), retrain()
