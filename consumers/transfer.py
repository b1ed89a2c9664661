"""Between the state in Redis and a model file."""

import logging
import uuid
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np

from stream_rec.ranking.examples import WINDOW
from stream_rec.recommender import Recommender
from stream_rec.runtime.core import Core
from stream_rec.storage import model_file
from stream_rec.storage.deployment import Deployment
from stream_rec.storage.kafka.broker import Broker, Offsets
from stream_rec.storage.kafka.producer import ITEM_SHARD
from stream_rec.storage.outages import WORKER_TIMEOUT
from stream_rec.storage.redis import lists, training
from stream_rec.storage.redis import meta as metas
from stream_rec.storage.redis.checkpoints import Checkpoint, Fenced, Position
from stream_rec.storage.redis.connection import Store

from . import blenders, origin, saving
from .exchange import Exchange
from .learner import refuse_eviction
from .publisher import Publisher
from .shard import Shard

ATTEMPTS = 10  # at reading a partition between two of its commits

log = logging.getLogger(__name__)


class Progress(msgspec.Struct):
    """Where in Kafka an exported model stands."""

    shards: int
    lineage: str
    positions: dict[int, Position]
    applied: Offsets

    @property
    def is_settled(self) -> bool:
        """No event is half learned, or on its way to another partition."""
        positions = self.positions
        return all(
            (source >= self.shards or self.applied.get(source, 0) == position.offset)
            and all(positions[to].received.get(source) == at for to, at in position.sent.items())
            for source, position in positions.items()
        )


def exported(deployment: Deployment) -> Recommender:
    """Every partition's checkpoint as one model. Learners may go on running."""
    with closing(Store(deployment, WORKER_TIMEOUT)) as store, closing(Broker(deployment)) as broker:
        meta = metas.require(store)
        shard = _read(store, broker, meta)
        blenders.Follower(shard.model, store)
    progress = Progress(meta.shards, meta.lineage, shard.positions, shard.applied)
    shard.model.extras = {
        "offsets": {str(p): position.offset for p, position in sorted(shard.positions.items())},
        "progress": msgspec.to_builtins(progress, str_keys=True),
    }
    return Recommender.of(shard.model)


def import_file(deployment: Deployment, path: Path, partitions: int | None = None) -> Core:
    """The state counts only once its meta is written, which comes last."""
    model = model_file.load(path)
    with closing(Store(deployment, WORKER_TIMEOUT)) as store, closing(Broker(deployment)) as broker:
        refuse_eviction(store)
        if metas.read(store):
            raise ValueError(
                f"Redis already holds a state under {deployment.prefix!r}: import into an empty "
                "STREAM_REC_PREFIX"
            )
        progress = _progress(broker, model, partitions)
        meta = saving.new_meta(broker, model, progress.shards, progress.lineage)
        for position in progress.positions.values():
            position.stamp = meta.stamp
        with closing(Exchange(broker, meta)) as exchange:
            exchange.offset = meta.first_step
            _write(store, meta, Shard(model, progress.positions, progress.applied, exchange))
        origin.note_import(store, broker, meta, progress.applied)
        if metas.create(store, meta).stamp != meta.stamp:
            raise ValueError("a learner began a state under this prefix during the import")
    return model


def _read(store: Store, broker: Broker, meta: metas.Meta) -> Shard:
    partitions = meta.shards
    while Checkpoint(store, partitions).head().position:  # those that the topic has gained
        partitions += 1
    for _ in range(ATTEMPTS):
        with closing(Exchange(broker, meta)) as exchange:
            try:
                return saving.restore(store, meta, range(partitions), exchange, "").shard
            except Fenced as error:
                log.info("reading again: %s", error)
    raise ConnectionError("the state keeps changing while it is read: try again")


def _progress(broker: Broker, model: Core, partitions: int | None) -> Progress:
    """The file's offsets if they are this topic's, and otherwise the topic's start."""
    name, saved = broker.deployment.topic, model.extras.get("progress")
    old = msgspec.convert(saved, Progress, str_keys=True) if saved else None
    topic = broker.ensure_topic(name, partitions or (old.shards if old else None))
    if old and topic.id in {position.topic_id for position in old.positions.values()}:
        new = _resharded(old, partitions or old.shards)
    else:
        log.info("the file has no offsets of %s, so learners will read it from the start", name)
        events = (
            sum(at.events for at in old.positions.values()) if old else model.engine.history.steps
        )
        new = Progress(partitions or topic.partitions, "", {}, {})
        new.positions[ITEM_SHARD] = Position("", topic.id, broker.held(name)[0].start, events)
    if topic.partitions < new.shards:
        broker.add_partitions(name, new.shards)
    for partition, held in broker.held(name).items():
        position = new.positions.setdefault(partition, Position("", topic.id, held.start))
        new.applied.setdefault(partition, position.offset)
    return new


def _resharded(old: Progress, shards: int) -> Progress:
    if shards == old.shards:
        return old
    if not old.is_settled:
        raise ValueError(
            "the file was exported while events were on their way between learners, so its users "
            "cannot be split anew: run `stream-rec consume --until-idle`, then export again"
        )
    positions = {
        partition: Position("", at.topic_id, at.offset, at.events, at.refused)
        for partition, at in old.positions.items()
    }
    return Progress(shards, "", positions, {p: at.offset for p, at in positions.items()})


def _write(store: Store, meta: metas.Meta, shard: Shard) -> None:
    state, own = shard.state, {p: Checkpoint(store, p) for p in shard.positions}
    state.track_changes()
    for table in state.tables.values():
        table.mark(np.arange(state.count(table.owner)))
    for partition, (rows, position) in saving.changed_rows(shard, meta).items():
        own[partition].clear()
        own[partition].claim(uuid.uuid4().hex)
        own[partition].save(rows, position)
    _write_training(store, shard.model)
    publisher = Publisher(shard, store, own, meta.shards)
    publisher.owe(range(state.users.count), range(state.items.count))
    publisher.publish()
    while publisher.owes:
        publisher.publish()
    store.batch(lists.expire_listings(store.keys))
    publisher.check_in(leaving=True)


def _write_training(store: Store, model: Core) -> None:
    store.batch([("DEL", store.keys.examples), ("DEL", store.keys.blenders)])
    training.add_examples(store, [each.tobytes() for each in model.examples.latest()], WINDOW)
    stored, gates = (
        training.BlenderLog(),
        {r.version: r for r in model.ranker.versions.retrains if r.promoted},
    )
    for blender in model.ranker.versions.kept:
        stored = blenders.promote(store, stored, blender, gates.get(blender.version))
