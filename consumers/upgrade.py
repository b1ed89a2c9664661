"""Upgrading and rebuilding the state in Redis.

The new state is written beside the old one, and one write of the meta switches over. Until then
the old state is only read, so an interruption loses nothing.
"""

import functools
import logging
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from typing import Any

import msgspec

from stream_rec.events import Event, schema
from stream_rec.recommender import Recommender
from stream_rec.runtime import rebuild
from stream_rec.runtime.core import Core
from stream_rec.state.vocabulary import UNKNOWN
from stream_rec.storage.deployment import Deployment
from stream_rec.storage.kafka.broker import Broker
from stream_rec.storage.outages import WORKER_TIMEOUT
from stream_rec.storage.redis import meta as metas
from stream_rec.storage.redis.connection import Store
from stream_rec.storage.redis.meta import Meta

from . import whole
from .outdated import Outdated
from .whole import Progress

log = logging.getLogger(__name__)


def is_current(meta: Meta) -> bool:
    return _is_current(msgspec.json.encode(meta))


def read(store: Store, broker: Broker, meta: Meta) -> tuple[Core, Progress]:
    """The state as this release holds it in memory, whichever release has written it."""
    if is_current(meta):
        return whole.read(store, broker, meta)
    return _relearned(broker, meta, Outdated(store, meta), {})


def opened_if_outdated(store: Store, broker: Broker, meta: Meta) -> Recommender | None:
    if is_current(meta):
        return None
    log.warning("no learner has upgraded the state yet, so this process holds all of it")
    return Recommender.of(read(store, broker, meta)[0])


def upgraded(store: Store, broker: Broker, meta: Meta) -> Meta:
    """Raises `ConnectionError` while it has to wait for another learner."""
    if is_current(meta):
        return meta
    old = Outdated(store, meta)
    if old.has_learners():
        raise ConnectionError("the earlier release's learners to stop, before the upgrade")
    log.info("upgrading the state under %r", store.keys.prefix)
    return _replace(store, broker, meta, old, {}, listed=old.is_listed())


def rebuild_redis(deployment: Deployment, chosen: Mapping[str, Any]) -> None:
    with closing(Store(deployment, WORKER_TIMEOUT)) as store, closing(Broker(deployment)) as broker:
        old = Outdated(store, meta := metas.require(store))
        if old.has_learners():
            raise ValueError("stop the learners first; lists stay readable during the rebuild")
        if is_current(meta) and not old.progress().is_settled:
            raise ValueError(
                "events are on their way between learners: run `stream-rec consume --until-idle`"
            )
        _replace(store, broker, meta, old, chosen, listed=False)


@functools.lru_cache(8)
def _is_current(encoded: bytes) -> bool:
    meta = msgspec.json.decode(encoded, type=Meta)
    return meta.format == metas.FORMAT and rebuild.fits(meta.header(), Core(meta.settings))


def _replace(
    store: Store, broker: Broker, meta: Meta, old: Outdated, chosen: Mapping[str, Any], listed: bool
) -> Meta:
    new = whole.write(store, broker, *_relearned(broker, meta, old, chosen), listed)
    if old.has_changed() or not metas.replace(store, meta, new):
        store.delete_all(f"{store.keys.states}{new.stamp}:")
        raise ConnectionError("another process, which has changed the state meanwhile")
    whole.delete_other_states(store, new)
    old.delete_released_keys()
    return new


def _relearned(
    broker: Broker, meta: Meta, old: Outdated, chosen: Mapping[str, Any]
) -> tuple[Core, Progress]:
    """The items are learned from the histories, so they reflect just what the users do."""
    core = rebuild.restore(meta.header(), old.arrays(broker), chosen=chosen)
    progress = old.progress()
    progress.applied = {p: position.offset for p, position in progress.positions.items()}
    if meta.format == 1:
        core.apply(list(_erasures(broker, core, progress)))
    return core, progress


def _erasures(broker: Broker, core: Core, progress: Progress) -> Iterator[Event]:
    """Format 1 kept no record of erasures, but its topic did. A user who has come back stays."""
    for partition, held in broker.held(broker.deployment.topic).items():
        learned = range(min(progress.applied.get(partition, 0), held.stop))
        for record in broker.records(partition, learned):
            if b"forget" in (record.value or b""):
                with suppress(ValueError):
                    event = schema.checked(schema.decode(record.value), core.settings.scale)
                    if event.type == "forget" and core.state.users.find(event.user) == UNKNOWN:
                        yield Event(event.user, timestamp=record.timestamp / 1000, type="forget")
