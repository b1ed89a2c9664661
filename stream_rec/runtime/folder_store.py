"""A data folder as the learning loop's store, and as what the trainer trains.

Only the loop's thread changes the model. So it writes a snapshot under no lock, and meanwhile
lists are answered and posts are acknowledged.
"""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any

from stream_rec.events.checks import Id
from stream_rec.ranking.answers import Answers
from stream_rec.ranking.training import Retrain
from stream_rec.runtime import training
from stream_rec.runtime.journal_log import JournalLog
from stream_rec.runtime.locks import ReadWriteLock
from stream_rec.runtime.loop import Batch
from stream_rec.runtime.schedule import Growth
from stream_rec.runtime.status import Status, Window, summarise
from stream_rec.runtime.subprocess_job import run_apart
from stream_rec.state.history import Query
from stream_rec.state.vocabulary import UNKNOWN
from stream_rec.storage.folder import Folder

SNAPSHOT_EVENTS = 500_000  # in the journal, which a restart has to replay
SNAPSHOT_SECONDS = 600
REST = 5  # a snapshot is followed by a rest of so many times its length
RETRY_SECONDS = 10.0
TURN_WITH_EXAMPLES = 16  # events that are learned while readers wait
KEPT_WINDOWS = 720

log = logging.getLogger(__name__)


class FolderStore(Answers):
    def __init__(self, folder: Folder, journal: JournalLog, stopping: threading.Event) -> None:
        super().__init__(folder.core.ranker)
        self._folder, self._core, self._log, self._stopping = folder, folder.core, journal, stopping
        self.engine.fits_inline = False
        self._lock = ReadWriteLock()
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future]] = SimpleQueue()
        self._windows: deque[Window] = deque(maxlen=KEPT_WINDOWS)
        self._kept_from, self._cut = folder.journal.start, math.inf
        self._saved_at, self._rests_until = time.monotonic(), 0.0
        # A journal that outlived its server may name users who were erased.
        self._is_urgent = self._unsaved > 0
        #: Of the first event that answers do not reflect.
        self.position = folder.notes.position

    def learn(self, batch: Batch, backlog: int | None) -> None:
        turn = len(batch.events) if backlog is None else TURN_WITH_EXAMPLES
        for at in range(0, len(batch.events), turn):
            with self._lock.writing():
                self._core.apply(batch.events[at : at + turn], backlog)
            time.sleep(0)  # or this thread would take the lock again before any reader wakes
        self._folder.notes.position = batch.end
        self._is_urgent |= any(event.type == "forget" for event in batch.events)

    def publish(self) -> None:
        self.position = self._folder.notes.position

    def tend(self, quiet: float, behind: bool) -> float:
        while not self._calls.empty():
            function, result = self._calls.get()
            result.set_result(function())
        if time.monotonic() >= self._rests_until:
            self._snapshot_if_due()
        return math.inf

    def keep(self, window: Window) -> None:
        self._windows.append(window)

    def finish(self) -> None:
        self._is_urgent, self._cut = self._is_urgent or self._unsaved > 0, math.inf
        self._snapshot_if_due()

    def progress(self) -> Growth:
        events, due = self.engine.history.steps, self.ranker.versions.due
        return Growth(events, due, self._core.examples.count, list(self._windows))

    def train(self) -> Retrain | None:
        result = run_apart(
            self._in_loop(lambda: training.refitting_job(self._core)), self._stopping
        )
        return self._in_loop(lambda: self._adopt(result))

    def status(self) -> Status:
        status = Status(
            events=self._folder.notes.earlier + self.position,
            lag=self._folder.journal.end - self.position,
            learners=1,
            blenders=self.ranker.versions.summary(),
            windows=list(self._windows),
            unlisted_kinds=self.engine.unlisted_kinds(),
        )
        return summarise(status)

    @contextmanager
    def _reading(self, user: Id | None) -> Iterator[Query]:
        with self._lock.reading():
            row = UNKNOWN if user is None else self._core.state.users.find(user)
            yield self.engine.history.query(row)

    def _in_loop(self, function: Callable[[], Any]) -> Any:
        result: Future = Future()
        self._calls.put((function, result))
        self._log.wake()
        return result.result()

    def _adopt(self, result: training.Result) -> Retrain | None:
        with self._lock.writing():
            retrain = training.adopt(self._core, result)
            self.ranker.versions.date()
        self._is_urgent |= bool(retrain and retrain.promoted)
        return retrain

    @property
    def _unsaved(self) -> int:
        return self._folder.journal.end - self._kept_from

    def _snapshot_if_due(self) -> None:
        """Stopped at any step, this leaves a snapshot and every journalled event after it."""
        start = time.monotonic()
        is_old = self._unsaved > 0 and start > self._saved_at + SNAPSHOT_SECONDS
        is_due = self._is_urgent or is_old or self._unsaved >= SNAPSHOT_EVENTS
        try:
            if is_due and self._cut == math.inf:
                self._cut, self._is_urgent = self._log.begin_file(), False
            if self.position >= self._cut:
                self._folder.save()
                self._folder.journal.drop_before(int(self._cut))
                self._kept_from, self._cut = int(self._cut), math.inf
                self._saved_at = time.monotonic()
                self._rests_until = self._saved_at + REST * (self._saved_at - start)
        except OSError as error:
            log.warning("no snapshot could be written, so the journal is kept: %s", error)
            self._rests_until = time.monotonic() + RETRY_SECONDS
            self._cut, self._is_urgent = math.inf, True
