"""A data folder's background work: snapshots and retraining."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from stream_rec.runtime import training
from stream_rec.serve.learning import Learner
from stream_rec.serve.training import run_apart
from stream_rec.serve.writing import Writer
from stream_rec.storage.folder import Folder

SNAPSHOT_EVENTS = 500_000  # in the journal, which a restart has to replay
SNAPSHOT_SECONDS = 600
REST = 5  # a snapshot is followed by a rest of so many times its length
TICK, RETRY = 0.5, 10.0  # seconds
log = logging.getLogger(__name__)


class Upkeep:
    def __init__(self, folder: Folder, learner: Learner, writer: Writer) -> None:
        self._folder, self._learner, self._writer = folder, learner, writer
        self._kept_from = folder.journal.start
        # A journal that outlived its server may name users who were erased.
        self._saved_at = -math.inf if self._unsaved else time.monotonic()
        self._new_blender = False
        self._stopping = asyncio.Event()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Leaving it gives up a retrain, and takes a last snapshot."""
        retrains = asyncio.create_task(self._keep_retraining())
        snapshots = asyncio.create_task(self._keep_saving())
        try:
            yield
        finally:
            retrains.cancel()
            self._stopping.set()
            await snapshots

    @property
    def _unsaved(self) -> int:
        return self._folder.journal.end - self._kept_from

    @property
    def _snapshot_is_due(self) -> bool:
        return (
            self._new_blender
            or self._writer.erased_at > self._kept_from
            or self._unsaved >= SNAPSHOT_EVENTS
            or (self._unsaved > 0 and time.monotonic() > self._saved_at + SNAPSHOT_SECONDS)
        )

    async def _keep_saving(self) -> None:
        rest = TICK
        while not await self._stops_within(rest):
            started, rest = time.monotonic(), TICK
            if self._snapshot_is_due:
                saved = await self._try_snapshot()
                rest = max(REST * (time.monotonic() - started), TICK if saved else RETRY)
        if self._unsaved or self._new_blender:
            await self._try_snapshot()

    async def _stops_within(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stopping.wait(), seconds)
        return self._stopping.is_set()

    async def _try_snapshot(self) -> bool:
        """Stopped at any step, this leaves a snapshot and every journalled event after it."""
        try:
            cut = await self._writer.begin_file()
            await self._learner.until(lambda: self._learner.position >= cut)
            async with self._learner.pause:
                await asyncio.to_thread(self._folder.save)
                self._new_blender = False
            await asyncio.to_thread(self._folder.journal.drop_before, cut)
        except OSError as error:
            log.warning("no snapshot could be written, so the journal is kept: %s", error)
            return False
        self._kept_from, self._saved_at = cut, time.monotonic()
        return True

    async def _keep_retraining(self) -> None:
        while True:
            await asyncio.sleep(TICK)
            if training.is_due(self._folder.core):
                try:
                    await self._retrain()
                except OSError as error:
                    log.warning("retraining failed, so the blender stays: %s", error)

    async def _retrain(self) -> None:
        model = self._folder.core
        async with self._learner.pause:
            job = await asyncio.to_thread(training.job, model)
        if outcome := await run_apart(job):
            async with self._learner.pause:
                model.ranker.versions.record(outcome)
                self._folder.date_blenders()
                self._new_blender |= outcome.retrain.promoted
