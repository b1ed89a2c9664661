"""What learners and the trainer pass each other: examples one way, and trained models the other."""

from collections.abc import Mapping, Sequence
from itertools import chain

import msgspec

from stream_rec.runtime.status import BlenderVersion
from stream_rec.storage.kafka.producer import ITEM_SHARD
from stream_rec.storage.redis.connection import Store
from stream_rec.storage.redis.keys import ShardKeys
from stream_rec.storage.redis.meta import Meta

PIECE = 200  # examples in one command
REVISION = "trained"  # a field of the item shard's head, which replicas read with every request

# Replaces the parts only if they are still the revision that was read.
_SWAP = """
if (redis.call('HGET', KEYS[1], 'trained') or '0') ~= ARGV[1] then return 0 end
redis.call('HINCRBY', KEYS[1], 'trained', 1)
redis.call('UNLINK', KEYS[2])
redis.call('HSET', KEYS[2], unpack(ARGV, 2))
return 1"""


class Summary(msgspec.Struct):
    """What is known of the training without loading a model."""

    blenders: list[BlenderVersion] = []
    due: int = 0  # the count of events at which the next training is due


class Training:
    def __init__(self, store: Store, meta: Meta) -> None:
        self._store = store
        self._keys: ShardKeys = store.keys.shard(meta, ITEM_SHARD)

    def add_examples(self, examples: Sequence[bytes], window: int) -> None:
        key = self._keys.examples
        for at in range(0, len(examples), PIECE):
            piece = examples[at : at + PIECE]
            self._store.batch([("RPUSH", key, *piece), ("LTRIM", key, -window, -1)])

    def count_examples(self) -> int:
        return self._store.call("LLEN", self._keys.examples)

    def examples(self) -> list[bytes]:
        key, found = self._keys.examples, list[bytes]()
        while piece := self._store.call("LRANGE", key, len(found), len(found) + PIECE - 1):
            found += piece
        return found

    def revision(self) -> int:
        return int(self._store.call("HGET", self._keys.head, REVISION) or 0)

    def summary(self) -> Summary:
        stored = self._store.call("HGET", self._keys.training, "summary")
        return msgspec.json.decode(stored, type=Summary) if stored else Summary()

    def parts(self) -> dict[str, bytes]:
        """Read the revision first: the parts are then of that revision or a later one."""
        stored = self._store.call("HGETALL", self._keys.training)
        return {name.decode(): value for name, value in stored.items()}

    def replace(self, revision: int, parts: Mapping[str, bytes], summary: Summary) -> None:
        fields = chain(("summary", msgspec.json.encode(summary)), *parts.items())
        keys = self._keys.head, self._keys.training
        if not self._store.call("EVAL", _SWAP, 2, *keys, revision, *fields):
            raise ConnectionError("another trainer has changed the blenders meanwhile: try again")
