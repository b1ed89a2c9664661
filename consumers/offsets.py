"""Where reading resumes, and what to do when the topic no longer has that place."""

import logging
import uuid
from contextlib import closing

from stream_rec.storage.kafka.broker import Broker, Offsets, Topic
from stream_rec.storage.kafka.producer import ITEM_SHARD
from stream_rec.storage.redis import checkpoints
from stream_rec.storage.redis.checkpoints import Checkpoint, Head, Position
from stream_rec.storage.redis.connection import Store
from stream_rec.storage.redis.meta import Meta

from . import origin, saving, whole
from .exchange import Exchange
from .intake import ANY_COPY

WAY_ON = (
    "To keep the stored state and read on from the topic's oldest record, run `stream-rec consume "
    "--skip-gap` once."
)

log = logging.getLogger(__name__)


def starts(name: str, topic: Topic, held: dict[int, range], heads: dict[int, Head]) -> Offsets:
    """Raises `ValueError` rather than pass over a record."""
    for partition, head in heads.items():
        if gap := _gap(head.position, topic, held[partition]):
            raise ValueError(f"partition {partition} of {name} {gap}. {WAY_ON}")
    return {p: head.position.offset if head.position else 0 for p, head in heads.items()}


def caught_up(store: Store, broker: Broker, meta: Meta) -> bool:
    """Whether checkpoints and lists reflect every record in the topic."""
    held = broker.held(meta.topic)
    heads = {p: Checkpoint(store, meta, p).head() for p in held}
    positions = {p: head.position for p, head in heads.items()}
    read = {p: position.offset for p, position in positions.items() if position}
    keeper, ends = positions.get(ITEM_SHARD), {p: held[p].stop for p in held if p < meta.shards}
    return (
        keeper is not None
        and read == {partition: offsets.stop for partition, offsets in held.items()}
        and all(keeper.applied.get(partition, 0) == end for partition, end in ends.items())
        and checkpoints.reflected(store, meta, ends, stored_lists=True)
        and {head.nodes for head in heads.values()}
        <= {0, store.nodes()}  # or there is a repair to do
        and held == broker.held(meta.topic)  # forwarding adds records
    )


def skip_gap(store: Store, broker: Broker, meta: Meta) -> None:
    """Move each position that the topic no longer has to the nearest one that it has."""
    topic = broker.ensure_topic(meta.topic, meta.shards)
    if topic.partitions < meta.shards:
        broker.add_partitions(meta.topic, meta.shards)
    held = broker.held(meta.topic)
    own = {partition: Checkpoint(store, meta, partition) for partition in sorted(held)}
    heads = {partition: each.head().position for partition, each in own.items()}
    gaps = {p: gap for p, at in heads.items() if (gap := _gap(at, topic, held[p]))}
    if not gaps:
        return
    origin.note_gap(store)
    for checkpoint in own.values():
        checkpoint.claim(uuid.uuid4().hex)
    with closing(Exchange(broker, meta)) as exchange:
        shard = saving.restore(store, meta, held.keys(), exchange, topic.id).shard
    for partition, position in shard.positions.items():
        position.received = dict.fromkeys(held, ANY_COPY)
        if partition in gaps:
            log.warning(
                "partition %d of %s %s: passing over it", partition, meta.topic, gaps[partition]
            )
            shard.applied[partition] = _move(position, topic, held[partition])
            own[partition].report({"listed": position.offset})
            own[ITEM_SHARD].report({checkpoints.items_field("listed", partition): position.offset})
    whole.commit(shard, meta, own)


def _gap(position: Position | None, topic: Topic, held: range) -> str | None:
    offset = position.offset if position else 0
    if position and offset and not topic.may_have_id(position.topic_id):
        return f"was deleted and created again after offset {offset}"
    if offset < held.start:
        return f"no longer has offsets {offset} to {held.start - 1}, which were never learned"
    if offset > held.stop:
        return f"ends at offset {held.stop}, though {offset} records were learned from it"
    return None


def _move(position: Position, topic: Topic, held: range) -> int:
    shortened = topic.may_have_id(position.topic_id) and position.offset > held.stop
    position.offset = held.stop if shortened else held.start
    position.topic_id, position.sent = topic.id, {}
    return position.offset
