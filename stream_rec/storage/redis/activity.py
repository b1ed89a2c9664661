"""The learners' measurements, and the status that sums them up."""

from collections.abc import Iterable
from itertools import groupby

import msgspec
from msgspec.structs import replace

from stream_rec.runtime.status import Status, Window, summarise
from stream_rec.storage.redis.checkpoints import Checkpoint
from stream_rec.storage.redis.connection import Store
from stream_rec.storage.redis.meta import Meta
from stream_rec.storage.redis.training import Training

KEPT = 2_000  # windows, of all learners together


def add_window(store: Store, window: Window) -> None:
    key = store.keys.activity
    store.batch([("RPUSH", key, msgspec.json.encode(window)), ("LTRIM", key, -KEPT, -1)])


def windows(store: Store, latest: int = KEPT) -> list[Window]:
    """Oldest first, with those of one time merged."""
    stored = store.call("LRANGE", store.keys.activity, -latest, -1)
    found = sorted((msgspec.json.decode(w, type=Window) for w in stored), key=lambda w: w.time)
    return [_merged(list(same)) for _, same in groupby(found, lambda w: w.time)]


def status(store: Store, meta: Meta | None, held: dict[int, range] | None) -> Status:
    """`held` holds each partition's offsets in Kafka, if Kafka answers."""
    partitions = range(max(meta.shards if meta else 0, len(held or ())))
    shards = [Checkpoint(store, meta, partition) for partition in partitions] if meta else []
    positions = {each.partition: found for each in shards if (found := each.head().position)}
    owners = store.batch(("GET", each.keys.alive) for each in shards)
    summary = Status(
        events=sum(position.events for position in positions.values()),
        refused=sum(position.refused for position in positions.values()),
        learners=len(set(owners) - {None}),
        partitions=len(partitions),
        blenders=Training(store, meta).summary().blenders if meta else [],
        windows=windows(store),
        unlisted_kinds=[kind for at in positions.values() for kind in at.unlisted_kinds],
    )
    if held is not None:
        read = {p: positions[p].offset if p in positions else held[p].start for p in held}
        summary.lag = sum(max(held[p].stop - read[p], 0) for p in held)
    return summarise(summary)


def _merged(same: list[Window]) -> Window:
    """Counts add up; of the delays, the slowest learner's stand."""
    counts = ("events", "asked", "hits", "trending_hits")
    delays = ("event_to_list_p50", "event_to_list_p99")
    return replace(
        same[0],
        **{name: sum(getattr(window, name) for window in same) for name in counts},
        **{name: _most(getattr(window, name) for window in same) for name in delays},
    )


def _most(values: Iterable[float | None]) -> float | None:
    return max((value for value in values if value is not None), default=None)
