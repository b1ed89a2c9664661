"""The API over a data folder: one process, with no Kafka or Redis.

Only the event loop changes the model. A post is journalled in a thread, acknowledged, and then
learned. Snapshots and training jobs copy from the model in a thread while learning is paused, so
lists are answered and posts are acknowledged throughout.
"""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import islice, product

import msgspec

from stream_rec.events.checks import Id, InvalidField
from stream_rec.events.schema import Event, checked
from stream_rec.recommender import Recommender
from stream_rec.runtime.status import BlenderVersion, Status
from stream_rec.runtime.tally import summarise
from stream_rec.serve.backend import Backend, T
from stream_rec.serve.learning import Learner
from stream_rec.serve.upkeep import Upkeep
from stream_rec.serve.writing import Writer
from stream_rec.storage.folder import Folder
from stream_rec.verbs import Rated

SOME_USERS = 5
TRAFFIC_RATE = 20  # events a second, at most
log = logging.getLogger(__name__)


class Local(Backend):
    verbs: Recommender

    def __init__(self, folder: Folder, traffic: Iterable[Event] = ()) -> None:
        self._folder, self.verbs, self._traffic = folder, Recommender.of(folder.core), iter(traffic)
        self._learner = Learner(folder)
        self._writer = Writer(folder.journal, self._learner)
        self._upkeep = Upkeep(folder, self._learner, self._writer)
        _load_kernels(self.verbs)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        learning = asyncio.create_task(self._learner.run())
        learning.add_done_callback(_stop_if_failed)
        try:
            async with self._upkeep.running():
                traffic = asyncio.create_task(self._post_traffic())
                yield
                traffic.cancel()
        finally:
            learning.cancel()

    async def write(self, events: Sequence[Event]) -> str:
        return str(await self._writer.write(events))

    async def wait(self, token: str, timeout: float) -> bool:
        if not (token.isascii() and token.isdigit() and len(token) < 20):
            raise InvalidField("after", token, "must be a token from POST /events")
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._learner.until(lambda: self._learner.position >= int(token))
                return True
        return False

    async def read(self, question: Callable[[], T]) -> T:
        return question()

    async def history(self, user: Id) -> list[Rated]:
        return self.verbs.history(user)

    async def status(self) -> Status:
        notes = self._folder.notes
        promotions = {r.version: r for r in self.verbs.retrains if r.promoted}
        blenders = [
            BlenderVersion(version, when, made.examples, made.score, made.incumbent)
            if (made := promotions.get(version))
            else BlenderVersion(version, when, 0, None, None)
            for version, when in notes.trained_at.items()
        ]
        status = Status(
            events=notes.earlier + notes.position,
            lag=self._learner.lag,
            learners=1,
            blenders=blenders,
            windows=self._learner.windows(),
        )
        return summarise(status)

    async def ping(self) -> None:
        await self._writer.ping()

    def some_users(self) -> list[Id]:
        users = self.verbs.engine.state.users
        return list(islice((id for id in users.values if id is not None), SOME_USERS))

    async def _post_traffic(self) -> None:
        for event in self._traffic:
            await self.write([checked(event, self.verbs.settings.scale)])
            await asyncio.sleep(1 / TRAFFIC_RATE)


def _load_kernels(model: Recommender) -> None:
    """Use every verb on a scratch model, so that no request waits for the compiler."""
    scratch = Recommender(**msgspec.structs.asdict(model.settings))
    for user, item in product(range(3), range(40)):
        scratch.learn_one(user, item + user, model.settings.liked_from, 40 * user + item)
    scratch.set_item(0, categories=["any"])
    scratch.recommend(2, exclude=[1], category="any")
    scratch.recommend("nobody")
    scratch.recommend_after([1])
    scratch.similar(1)
    scratch.predict_one(0, 41)
    scratch.forget(0)


def _stop_if_failed(learning: asyncio.Task) -> None:
    """A half-taught model must be neither served nor saved; a restart replays the journal."""
    if not learning.cancelled():
        log.critical("stopping, because learning failed", exc_info=learning.exception())
        os._exit(1)
