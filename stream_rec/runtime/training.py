"""When the blender is trained again, and the job that does it."""

from collections.abc import Callable
from functools import partial

from stream_rec.ranking.training import Outcome, train
from stream_rec.runtime.core import Core


def is_due(core: Core) -> bool:
    return core.settings.blend and core.engine.history.steps >= core.ranker.versions.due


def job(core: Core) -> Callable[[], Outcome | None]:
    """The slow part of a retrain, which may run in another thread or process."""
    versions = core.ranker.versions
    versions.schedule_after(core.engine.history.steps)
    blenders = versions.current, versions.fixed, versions.next_version
    return partial(train, core.examples.latest(), *blenders, core.settings.seed)
