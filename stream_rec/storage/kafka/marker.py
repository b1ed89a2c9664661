"""What Kafka remembers of the state in Redis, for when Redis is down or has been emptied.

The marker is the metadata of the group's committed offsets, so it needs no topic and no new right.
"""

import msgspec
from kafka import OffsetAndMetadata, TopicPartition

from stream_rec.events.checks import Scale
from stream_rec.storage.kafka.broker import Broker, Offsets, Topic
from stream_rec.storage.kafka.producer import ITEM_SHARD


class Marker(msgspec.Struct, frozen=True):
    scale: Scale
    shards: int
    #: The id of the topic from whose start the state was learned, if it holds nothing else.
    replayable_from: str | None = None

    @classmethod
    def read(cls, broker: Broker) -> "Marker | None":
        committed = broker.committed().get(ITEM_SHARD)
        return cls.of(committed) if committed else None

    @classmethod
    def of(cls, committed: OffsetAndMetadata) -> "Marker | None":
        try:
            return msgspec.json.decode(committed.metadata or "", type=cls)
        except msgspec.DecodeError:
            return None

    def is_replayable(self, topic: Topic) -> bool:
        return self.replayable_from is not None and topic.may_have_id(self.replayable_from)

    def on(self, topic: str, offsets: Offsets) -> dict[TopicPartition, OffsetAndMetadata]:
        text = msgspec.json.encode(self).decode()
        return {TopicPartition(topic, p): OffsetAndMetadata(at, text) for p, at in offsets.items()}
