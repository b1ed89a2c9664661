"""Upgrading and rebuilding the state in Redis.

The new state is written beside the old one, and one write of the meta switches over. Until then
the old state is only read, so an interruption loses nothing.
"""

import functools
import logging
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

import msgspec

from stream_rec.events import schema
from stream_rec.recommender import Recommender
from stream_rec.runtime import erasure, rebuild
from stream_rec.runtime.core import Core
from stream_rec.storage.deployment import Deployment
from stream_rec.storage.kafka.broker import Broker
from stream_rec.storage.outages import WORKER_TIMEOUT
from stream_rec.storage.redis import meta as metas
from stream_rec.storage.redis.connection import Store
from stream_rec.storage.redis.meta import Meta

from . import whole
from .outdated import Outdated
from .whole import Bookmark

log = logging.getLogger(__name__)


def is_current(meta: Meta) -> bool:
    return _is_current(msgspec.json.encode(meta))


def read(store: Store, broker: Broker, meta: Meta) -> tuple[Core, Bookmark]:
    """The state as this release holds it in memory, whichever release has written it."""
    if is_current(meta):
        return whole.read(store, broker, meta)
    core, bookmark = _relearned(broker, meta, Outdated(store, meta), {})
    _note_erasures(broker, meta, core, bookmark)
    return core, bookmark


def opened_if_outdated(store: Store, broker: Broker, meta: Meta) -> Recommender | None:
    if is_current(meta):
        return None
    core, _ = _relearned(broker, meta, Outdated(store, meta), {})
    log.warning("no learner has upgraded the state yet, so this process holds all of it")
    return Recommender.of(core)


def upgraded(store: Store, broker: Broker, meta: Meta, chosen: Mapping[str, Any]) -> Meta:
    """Raises `ConnectionError` while it has to wait for another learner."""
    if is_current(meta):
        if store.call("EXISTS", store.keys.drafts):
            whole.tidy(store, meta)
        return meta
    old = Outdated(store, meta)
    if old.has_learners():
        raise ConnectionError("the earlier release's learners to stop, before the upgrade")
    log.info("upgrading the state under %r", store.keys.prefix)
    return _replace(store, broker, meta, old, chosen, listed=old.is_listed())


def rebuild_redis(deployment: Deployment, chosen: Mapping[str, Any]) -> None:
    with closing(Store(deployment, WORKER_TIMEOUT)) as store, closing(Broker(deployment)) as broker:
        old = Outdated(store, meta := metas.require(store))
        if old.has_learners():
            raise ValueError("stop the learners first; lists stay readable during the rebuild")
        _replace(store, broker, meta, old, chosen, listed=False)


@functools.lru_cache(8)
def _is_current(encoded: bytes) -> bool:
    meta = msgspec.json.decode(encoded, type=Meta)
    return meta.format == metas.FORMAT and rebuild.fits(meta.header(), Core(meta.settings))


def _replace(
    store: Store, broker: Broker, meta: Meta, old: Outdated, chosen: Mapping[str, Any], listed: bool
) -> Meta:
    core, bookmark = _relearned(broker, meta, old, chosen)
    _note_erasures(broker, meta, core, bookmark)
    with whole.drafted(store, broker, core, bookmark, listed) as new:
        if old.has_changed() or not metas.replace(store, meta, new):
            raise ConnectionError("another process has changed the state meanwhile")
    return new


def _relearned(
    broker: Broker, meta: Meta, old: Outdated, chosen: Mapping[str, Any]
) -> tuple[Core, Bookmark]:
    """The items are learned from the histories, so they reflect just what the users do."""
    if old.has_learners():
        raise ConnectionError("stop the earlier release's learners, and start `stream-rec consume`")
    bookmark = old.bookmark()
    if meta.format > 1 and not bookmark.is_settled:  # such as an erasure, or an item's removal
        raise ValueError(
            "events are on their way between learners: run `stream-rec consume --until-idle`, "
            "with the release and the models that wrote the state"
        )
    bookmark.applied = {p: position.offset for p, position in bookmark.positions.items()}
    return rebuild.restore(meta.header(), old.arrays(broker), chosen=chosen), bookmark


def _note_erasures(broker: Broker, meta: Meta, core: Core, bookmark: Bookmark) -> None:
    """Format 1 kept no record of erasures, but its topic did."""
    for partition, held in broker.held(meta.topic).items() if meta.format == 1 else ():
        learned = range(min(bookmark.applied.get(partition, 0), held.stop))
        for record in broker.records(partition, learned):
            if b"forget" in (record.value or b""):
                with suppress(ValueError):
                    event = schema.checked(schema.decode(record.value), core.settings.scale)
                    if event.type == "forget":
                        erasure.note_past(core.engine, event.user, record.timestamp / 1000)
