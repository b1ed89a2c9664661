"""The API over a data folder: one process, with no Kafka or Redis.

A post is journalled and acknowledged, and then the learning loop learns it in a thread of its own.
"""

import asyncio
import logging
import os
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from itertools import islice

from stream_rec.events import Event
from stream_rec.events.checks import Id, InvalidField
from stream_rec.events.schema import checked
from stream_rec.runtime import loop, schedule
from stream_rec.runtime.erasure import clock_after
from stream_rec.runtime.folder_store import FolderStore
from stream_rec.runtime.journal_log import JournalLog
from stream_rec.runtime.status import Status
from stream_rec.runtime.warming import load_kernels
from stream_rec.serve.backend import Backend, T
from stream_rec.settings import Settings
from stream_rec.storage.folder import Folder
from stream_rec.verbs import Reads

SOME_USERS = 5
TRAFFIC_RATE = 20  # events a second, at most

log = logging.getLogger(__name__)


class Local(Backend):
    def __init__(self, folder: Folder, traffic: Iterable[Event] = ()) -> None:
        self._folder, self._traffic, self._stopping = folder, iter(traffic), threading.Event()
        self._log = JournalLog(folder.journal)
        self._store = FolderStore(folder, self._log, self._stopping)
        self._clock = clock_after(folder.core.engine, folder.core.redated)
        self._turn = asyncio.Lock()  # at the journal
        self._group: list[Event] = []
        self._commit: asyncio.Task[int] | None = None
        load_kernels(folder.core.settings)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Leaving it gives up a training, learns what is left and takes a last snapshot."""
        learning = threading.Thread(target=self._learn, name="learning", daemon=True)
        learning.start()
        trainee = self._store, self._stopping
        threading.Thread(target=schedule.keep_training, args=trainee, daemon=True).start()
        traffic = asyncio.create_task(self._post_traffic())
        try:
            yield
        finally:
            traffic.cancel()
            async with self._turn:
                self._stopping.set()
                self._log.wake()
                await asyncio.to_thread(learning.join)

    async def settings(self) -> Settings:
        return self._store.settings

    async def write(self, events: Sequence[Event]) -> str:
        """Posts that arrive while the disk is busy share its next write."""
        now = time.time()
        self._group += (self._clock.dated(event, now) for event in events)
        self._commit = self._commit or asyncio.create_task(self._commit_group(now))
        return str(await asyncio.shield(self._commit))

    async def reflects(self, token: str) -> bool:
        if not (token.isascii() and token.isdigit() and len(token) < 20):
            raise InvalidField("after", token, "must be a token from POST /events")
        return self._store.position >= int(token)

    async def ask(self, question: Callable[[Reads], T]) -> T:
        return question(self._store)

    async def users(self) -> Iterable[Id]:
        return self._users()

    def some_users(self) -> list[Id]:
        return list(islice(self._users(), SOME_USERS))

    async def status(self) -> Status:
        return self._store.status()

    async def ping(self) -> None:
        await self._journalling(self._folder.journal.check)

    def _users(self) -> Iterable[Id]:
        return (id for id in self._folder.core.state.users.values if id is not None)

    def _learn(self) -> None:
        """A half-taught model must be neither served nor saved; a restart replays the journal."""

        def goes_on(_: bool) -> bool:
            return not self._stopping.is_set() or self._log.backlog > 0

        try:
            loop.run(self._folder.core, self._log, self._store, goes_on)
        except Exception:
            log.critical("stopping, because learning failed", exc_info=True)
            os._exit(1)

    async def _commit_group(self, arrived: float) -> int:
        async with self._turn:
            events, self._group, self._commit = self._group, [], None
            return await self._journalling(lambda: self._log.append(events, arrived))

    async def _journalling(self, step: Callable[[], T]) -> T:
        try:
            return await asyncio.to_thread(step)
        except OSError as error:
            raise OSError(f"the journal cannot be written: {error.strerror}") from error

    async def _post_traffic(self) -> None:
        for event in self._traffic:
            await self.write([checked(event, self._store.settings.scale)])
            await asyncio.sleep(1 / TRAFFIC_RATE)
