"""What the stored state is: written once, by the first learner or by `import`."""

import msgspec

from stream_rec.settings import Settings
from stream_rec.storage.redis.connection import Store

FORMAT = 1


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
