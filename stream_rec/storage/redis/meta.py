"""What the stored state is: written by the first learner, an import, an upgrade or a rebuild."""

from typing import Any

import msgspec

from stream_rec.settings import Settings
from stream_rec.storage.redis.connection import Store

FORMAT = 2


class Meta(msgspec.Struct, frozen=True):
    settings: Settings
    topic: str
    shards: int  # users live in this many partitions, however many the topic gains later
    layouts: dict[str, str]  # of each table's rows
    user_tables: list[str]  # in the order in which a user's row holds them
    lineage: str  # marks the records that this state forwards; an export carries it along
    stamp: str  # marks this state's checkpoints and its records in the steps topic
    first_step: int  # where those records begin
    format: int = FORMAT
    features: list[str] = []  # that its blenders and examples hold
    examples: dict[str, str] = {}  # their layouts

    def header(self) -> dict[str, Any]:
        """As a model file of the same tables has it."""
        shapes = {"tables": self.layouts, "features": self.features, "examples": self.examples}
        settings = msgspec.to_builtins(self.settings)
        return {"format": self.format, "settings": settings, "extras": {}} | shapes


def read(store: Store) -> Meta | None:
    stored = store.call("GET", store.keys.meta)
    if stored is None:
        return None
    try:
        if (version := msgspec.json.decode(stored)["format"]) <= FORMAT:
            return msgspec.json.decode(stored, type=Meta)
    except (msgspec.DecodeError, LookupError, TypeError) as error:
        raise ValueError(f"{store.keys.meta} in Redis is not stream-rec's: {error}") from None
    raise ValueError(
        f"the state under {store.keys.prefix!r} has format {version}, and this release reads up "
        f"to {FORMAT}: upgrade stream-rec"
    )


def require(store: Store) -> Meta:
    if meta := read(store):
        return meta
    raise ValueError(
        f"Redis at {store.address} holds no state under {store.keys.prefix!r}: "
        "start `stream-rec consume`, or check STREAM_REC_REDIS and STREAM_REC_PREFIX"
    )


def create(store: Store, meta: Meta) -> Meta:
    """Store `meta` unless another process was first, and return the one that stands."""
    store.call("SET", store.keys.meta, msgspec.json.encode(meta), "NX")
    return require(store)


def replace(store: Store, old: Meta, new: Meta) -> bool:
    """Switch to another state in one step, if `old` still stands and `new` is still a draft."""
    script = """local stored = redis.call('GET', KEYS[1])
    if not stored or cjson.decode(stored).stamp ~= ARGV[1] then return 0 end
    if redis.call('SISMEMBER', KEYS[2], ARGV[2]) == 0 then return 0 end
    redis.call('SET', KEYS[1], ARGV[3]) return 1"""
    keys, encoded = (store.keys.meta, store.keys.drafts), msgspec.json.encode(new)
    return bool(store.call("EVAL", script, 2, *keys, old.stamp, new.stamp, encoded))
