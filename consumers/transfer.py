"""Between the state in Redis and a model file."""

import logging
from contextlib import closing
from pathlib import Path

import msgspec

from stream_rec.recommender import Recommender
from stream_rec.runtime.core import Core
from stream_rec.storage import model_file
from stream_rec.storage.deployment import Deployment
from stream_rec.storage.kafka.broker import Broker
from stream_rec.storage.kafka.producer import ITEM_SHARD
from stream_rec.storage.outages import WORKER_TIMEOUT
from stream_rec.storage.redis import meta as metas
from stream_rec.storage.redis.checkpoints import Position
from stream_rec.storage.redis.connection import Store

from . import origin, upgrade, whole
from .learner import refuse_eviction
from .whole import Bookmark

log = logging.getLogger(__name__)


def exported(deployment: Deployment) -> Recommender:
    """Every partition's checkpoint as one model. Learners may go on running."""
    with closing(Store(deployment, WORKER_TIMEOUT)) as store, closing(Broker(deployment)) as broker:
        core, bookmark = upgrade.read(store, broker, metas.require(store))
    core.extras = {
        "offsets": {str(p): position.offset for p, position in sorted(bookmark.positions.items())},
        "progress": msgspec.to_builtins(bookmark, str_keys=True),
    }
    return Recommender.of(core)


def import_file(deployment: Deployment, path: Path, partitions: int | None = None) -> Core:
    """The state counts only once its meta is written, which comes last."""
    core = model_file.load(path)
    with closing(Store(deployment, WORKER_TIMEOUT)) as store, closing(Broker(deployment)) as broker:
        refuse_eviction(store)
        if metas.read(store):
            raise ValueError(
                f"Redis already holds a state under {deployment.prefix!r}: import into an empty "
                "STREAM_REC_PREFIX"
            )
        bookmark = _bookmark(broker, core, partitions)
        with whole.drafted(store, broker, core, bookmark) as meta:
            origin.note_import(store, broker, meta, bookmark.applied)
            if metas.create(store, meta).stamp != meta.stamp:
                raise ValueError("a learner began a state under this prefix during the import")
    return core


def _bookmark(broker: Broker, core: Core, partitions: int | None) -> Bookmark:
    """The file's offsets if they are this topic's, and otherwise the topic's start."""
    name, saved = broker.deployment.topic, core.extras.get("progress")
    old = msgspec.convert(saved, Bookmark, str_keys=True) if saved else None
    topic = broker.ensure_topic(name, partitions or (old.shards if old else None))
    if old and topic.id in {position.topic_id for position in old.positions.values()}:
        new = _resharded(old, partitions or old.shards)
    else:
        log.info("the file has no offsets of %s, so learners will read it from the start", name)
        events = sum(at.events for at in old.positions.values()) if old else None
        new = Bookmark(partitions or topic.partitions, "", {}, {})
        first = broker.held(name)[ITEM_SHARD].start
        new.positions[ITEM_SHARD] = Position(topic.id, first, events or core.engine.history.steps)
    if topic.partitions < new.shards:
        broker.add_partitions(name, new.shards)
    for partition, held in broker.held(name).items():
        position = new.positions.setdefault(partition, Position(topic.id, held.start))
        new.applied.setdefault(partition, position.offset)
    return new


def _resharded(old: Bookmark, shards: int) -> Bookmark:
    if shards == old.shards:
        return old
    if not old.is_settled:
        raise ValueError(
            "the file was exported while events were on their way between learners, so its users "
            "cannot be split anew: run `stream-rec consume --until-idle`, then export again"
        )
    positions = {
        partition: msgspec.structs.replace(position, sent={}, received={})
        for partition, position in old.positions.items()
    }
    return Bookmark(shards, "", positions, {p: at.offset for p, at in positions.items()})
