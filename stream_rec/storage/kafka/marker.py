"""What Kafka remembers of the state in Redis, for when Redis is down or has been emptied.

The marker is the metadata of the group's committed offsets, so it needs no topic and no new right.
"""

import msgspec
from kafka import OffsetAndMetadata, TopicPartition

from stream_rec.events.checks import Scale
from stream_rec.storage.kafka.broker import Offsets


class Marker(msgspec.Struct, frozen=True):
    scale: Scale
    shards: int
    replayable: bool  # the state holds nothing but what it learned from the topic's start on

    @classmethod
    def of(cls, committed: OffsetAndMetadata) -> "Marker | None":
        try:
            return msgspec.json.decode(committed.metadata or "", type=cls)
        except msgspec.DecodeError:
            return None

    def on(self, topic: str, offsets: Offsets) -> dict[TopicPartition, OffsetAndMetadata]:
        text = msgspec.json.encode(self).decode()
        return {TopicPartition(topic, p): OffsetAndMetadata(at, text) for p, at in offsets.items()}
