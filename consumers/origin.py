"""Whether the topic alone can rebuild the state, and the refusal to begin one when it cannot.

A state is replayable if it began at the topic's start and has taken in nothing else. Redis says so
under one key, and the group's marker says it again for when Redis has been emptied. A state of
which neither says so counts as holding more than the topic.
"""

from stream_rec.storage.kafka.broker import Broker, Offsets, Topic
from stream_rec.storage.kafka.marker import Marker
from stream_rec.storage.redis.connection import Store
from stream_rec.storage.redis.meta import Meta


def require_whole_topic(store: Store, broker: Broker, topic: Topic, before: Marker | None) -> None:
    """Raise `ValueError` unless an empty prefix loses nothing by learning from the topic.

    `before` is the marker of the state that this process has been learning, if any.
    """
    if loss := _loss(broker, topic, before):
        raise ValueError(
            f"Redis at {store.address} holds no state under {store.keys.prefix!r}, and the topic "
            f"{broker.deployment.topic} cannot rebuild it: {loss}. Check STREAM_REC_REDIS, restore "
            "Redis, or `stream-rec import` a backup. To accept the loss and learn what the topic "
            "has, run `stream-rec consume --skip-gap` once"
        )


def note_start(store: Store, topic: Topic) -> None:
    """A state is about to begin at the topic's start."""
    store.call("SET", store.keys.replayable, topic.id)


def note_gap(store: Store) -> None:
    store.call("DEL", store.keys.replayable)


def note_import(store: Store, broker: Broker, meta: Meta, offsets: Offsets) -> None:
    """The marker is set at once, as Redis may be emptied before any learner has run."""
    note_gap(store)
    broker.commit(Marker(meta.settings.scale, meta.shards).on(meta.topic, offsets))


def marker(store: Store, meta: Meta) -> Marker:
    began_on = store.call("GET", store.keys.replayable)
    return Marker(meta.settings.scale, meta.shards, began_on and began_on.decode())


def _loss(broker: Broker, topic: Topic, before: Marker | None) -> str | None:
    held, committed = broker.held(broker.deployment.topic), broker.committed()
    for partition, offsets in held.items():
        if offsets.start:
            return f"partition {partition} no longer has offsets 0 to {offsets.start - 1}"
        if partition in committed and (learned := committed[partition].offset) > offsets.stop:
            return (
                f"partition {partition} ends at offset {offsets.stop}, and {learned} were learned"
            )
    markers = [*map(Marker.of, committed.values()), *([before] if before else [])]
    if not all(each and each.is_replayable(topic) for each in markers):
        return (
            f"the group {broker.deployment.group} has served a state that held more, or may have "
            "(one from an import, from before a gap or a new topic, or from release 0.1)"
        )
    return None
