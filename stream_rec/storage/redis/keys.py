"""The name of every key. docs/redis.md says what each holds."""

from typing import TYPE_CHECKING, NamedTuple

from stream_rec.events.checks import Id

if TYPE_CHECKING:
    from stream_rec.storage.redis.meta import Meta


class ShardKeys(NamedTuple):
    """One partition's keys. They share a hash tag, so that a script may use them on a cluster."""

    head: str
    staged: str
    users: str
    items: str
    feed: str
    alive: str
    hold: str
    redo: str
    training: str
    examples: str


class Keys:
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.meta = f"{prefix}:meta"
        self.nodes = f"{prefix}:nodes"
        self.lease = f"{prefix}:lease"
        self.replayable = f"{prefix}:replayable"
        self.trending = f"{prefix}:trending"
        self.hidden = f"{prefix}:hidden"
        self.items = f"{prefix}:items"
        self.activity = f"{prefix}:activity"
        self.states = f"{prefix}:state:"
        self.drafts = f"{self.states}{{{self.meta}}}:drafts"  # on the same node as the meta

    def top(self, user: Id) -> str:
        return f"{self.prefix}:top:{user}"

    def seen(self, user: Id) -> str:
        return f"{self.prefix}:seen:{user}"

    def similar(self, item: Id) -> str:
        return f"{self.prefix}:similar:{item}"

    def category(self, name: str) -> str:
        return f"{self.prefix}:category:{name}"

    def shard(self, meta: "Meta", partition: int) -> ShardKeys:
        """The keys carry the state's stamp, so a new state can be written beside the old one."""
        start, names = f"{self.states}{meta.stamp}", [*ShardKeys._fields]
        if meta.format == 1:  # which an upgrade reads: it had no stamp, and one hash of rows
            start = f"{self.prefix}:shard"
            names = ["rows" if name in ("users", "items") else name for name in names]
        return ShardKeys(*(f"{start}:{{{partition}}}:{name}" for name in names))
