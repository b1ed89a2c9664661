"""The name of every key. docs/redis.md says what each holds."""

from typing import NamedTuple

from stream_rec.events.checks import Id


class ShardKeys(NamedTuple):
    """One partition's keys. They share a hash tag, so that a script may use them on a cluster."""

    head: str
    staged: str
    rows: str
    alive: str
    hold: str
    redo: str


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
        self.items_version = f"{prefix}:items-version"
        self.terms = f"{prefix}:terms"
        self.activity = f"{prefix}:activity"
        self.examples = f"{prefix}:examples"
        self.blenders = f"{prefix}:blenders"

    def top(self, user: Id) -> str:
        return f"{self.prefix}:top:{user}"

    def seen(self, user: Id) -> str:
        return f"{self.prefix}:seen:{user}"

    def profile(self, user: Id) -> str:
        return f"{self.prefix}:profile:{user}"

    def similar(self, item: Id) -> str:
        return f"{self.prefix}:similar:{item}"

    def category(self, name: str) -> str:
        return f"{self.prefix}:category:{name}"

    def shard(self, partition: int) -> ShardKeys:
        return ShardKeys(*(f"{self.prefix}:shard:{{{partition}}}:{k}" for k in ShardKeys._fields))
