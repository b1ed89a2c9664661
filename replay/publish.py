"""`stream-rec publish`."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from stream_rec import settings
from stream_rec.commands.options import Partitions
from stream_rec.events import frames
from stream_rec.events.checks import InvalidField, check_time
from stream_rec.events.schema import Event, checked
from stream_rec.settings import Settings
from stream_rec.storage.deployment import Deployment
from stream_rec.storage.outages import WORKER_TIMEOUT

from .reader import options

if TYPE_CHECKING:
    from stream_rec.storage.kafka.broker import Broker
    from stream_rec.storage.redis.meta import Meta

    from .reader import RatingsFile

TICK = 0.002  # events that are due within so many seconds go together
LARGEST_GROUP = 20_000
ROW_STEP = 1e-6  # seconds between the rows of a file with no times, which keeps their order


@options.with_reading
def publish(
    source: options.Source,
    reading: options.Reading,
    rate: Annotated[float | None, typer.Option(help="Events a second.")] = None,
    speedup: Annotated[
        float | None, typer.Option(help="Keep the file's own pace, so many times faster.")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Stop after N events.")
    ] = None,
    partitions: Partitions = None,
    scale: Annotated[
        str | None, typer.Option(help="Lowest and highest rating, until a learner has stored it.")
    ] = None,
    dated: Annotated[
        str | None, typer.Option(metavar="TIME", help="The time of a file that has no times.")
    ] = None,
    items: options.Items = None,
) -> None:
    """Send events to Kafka in time order: at full speed, or at the pace of --rate or --speedup."""
    from stream_rec.storage.kafka.broker import Broker
    from stream_rec.storage.kafka.producer import produce

    if (rate and speedup) or any(pace is not None and not pace > 0 for pace in (rate, speedup)):
        raise ValueError("pass --rate or --speedup, not both, and a number above 0")
    deployment = Deployment.of()
    stored = _stored(deployment)
    data = _read(source, reading, scale, stored.settings if stored else None)
    if dated and data.span:
        raise ValueError(f"{data.name} has times of its own, so leave out --dated")
    described = frames.item_events(reading.items(items, data)) if items else ()
    catalogue = [checked(event, data.scale) for event in described]

    with closing(Broker(deployment, WORKER_TIMEOUT)) as broker:
        batches = data.batches()
        if not data.span:  # the same file and the same start always give the same events
            first = _past(dated) if dated else _first_time(data.name, broker, bool(stored))
            batches = (batch | {"timestamp": first + ROW_STEP * batch["row"]} for batch in batches)
        events = (e for batch in batches for e in frames.ratings(batch, data.scale).events())
        topic = broker.ensure_topic(deployment.topic, stored.shards if stored else partitions)
        shards, start = stored.shards if stored else topic.partitions, time.monotonic()
        produce(broker, catalogue, shards)
        for due in _paced(islice(events, limit), rate, speedup):
            produce(broker, due, shards)
    sent = data.count if limit is None else min(limit, data.count)
    also = f" and {len(catalogue):,} items" if catalogue else ""
    print(f"Sent {sent:,} events{also} to {deployment.topic} in {time.monotonic() - start:.1f} s")


def _stored(deployment: Deployment) -> "Meta | None":
    """What a learner has stored. Publishing needs only Kafka, so Redis may be down."""
    from stream_rec.storage.redis import meta
    from stream_rec.storage.redis.connection import Store

    with closing(Store(deployment)) as store, suppress(ConnectionError):
        return meta.read(store)
    return None


def _read(
    source: str, reading: options.Reading, scale: str | None, learner: Settings | None
) -> "RatingsFile":
    """Read the file under the learner's settings, or else under those that it would start with."""
    given = settings.parse("scale", scale) if scale else settings.from_environment().get("scale")
    expected = learner or Settings.of()
    data = reading.ratings(
        source, {"scale": given or (learner and learner.scale), "kinds": expected.kinds}
    )
    if data.scale[0] < expected.scale[0] or data.scale[1] > expected.scale[1]:
        if learner:
            raise ValueError(f"the learner's scale is {learner.scale}, not {data.scale}")
        print("Start the learner with --scale {:g},{:g}".format(*data.scale), file=sys.stderr)
    return data


def _past(dated: str) -> float:
    if (seconds := check_time(dated)) > time.time():
        raise InvalidField("--dated", dated, "must not be in the future; with no zone it is UTC")
    return seconds


def _first_time(name: str, broker: "Broker", has_state: bool) -> float:
    """Now, for a file with no times. That is safe only while the deployment has had no events."""
    from stream_rec.client import Client

    used = any(offsets.stop for offsets in broker.held(broker.deployment.topic).values())
    if has_state and not used:  # the state may have been imported
        with Client() as client:
            used = client.status().events > 0
    if used:
        raise ValueError(
            f"{name} has no times, and this deployment has had events. Dated now, its rows would "
            "undo later ratings, bring erased users back, and count twice if they were sent "
            "before. Pass --dated TIME: the time that its first publish printed, or else when it "
            "was exported"
        )
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    print(f"Dating the rows now. To send them again, pass --dated {now}", file=sys.stderr)
    return check_time(now)


def _paced(
    events: Iterable[Event], rate: float | None, speedup: float | None
) -> Iterator[Iterable[Event]]:
    """Groups of events, each yielded when it is due."""
    if not (rate or speedup):
        yield events
        return
    group: list[Event] = []
    for count, event in enumerate(events):
        if not count:
            start, first = time.monotonic(), event.timestamp
        due = start + (count / rate if rate else (event.timestamp - first) / speedup)
        if due > time.monotonic() + TICK or len(group) >= LARGEST_GROUP:
            yield group
            group = []
            time.sleep(max(due - time.monotonic(), 0))
        group.append(event)
    yield group
