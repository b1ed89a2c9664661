"""`stream-rec status`."""

from collections.abc import Iterator

import msgspec

from stream_rec.client import Client
from stream_rec.commands.options import Json
from stream_rec.runtime.status import Status
from stream_rec.text import printable


def status(as_json: Json = False) -> None:
    """Show how far the learners are, how good and fresh the lists are, and the live blender."""
    with Client() as client:
        found = client.status()
    if as_json:
        print(msgspec.json.encode(found).decode())
    else:
        for name, value in _lines(found):
            print(f"{name:<15}{value}")


def _lines(found: Status) -> Iterator[tuple[str, str]]:
    yield "events", f"{found.events:,} learned, {found.refused:,} refused"
    yield "lag", "unknown: Kafka does not answer" if found.lag is None else f"{found.lag:,} records"
    yield "learners", f"{found.learners} running, partitions: {found.partitions}"
    if found.recall is None:
        yield "live recall", "not measured yet"
    else:
        sample = f"trending: {found.trending_recall:.3f}; events checked: {found.recall_events:,}"
        yield "live recall", f"{found.recall:.3f} at 10 ({sample})"
    if found.event_to_list_p50 is not None and found.event_to_list_p99 is not None:
        p50, p99 = 1000 * found.event_to_list_p50, 1000 * found.event_to_list_p99
        yield "event to list", f"{p50:,.0f} ms (p99: {p99:,.0f} ms)"
    if found.unlisted_kinds:
        names = printable(", ".join(found.unlisted_kinds))
        yield "other kinds", f"{names}: they count as views until the setting `kinds` lists them"
    if found.blender is None:
        yield "blender", "none yet: the fixed formula ranks"
    else:
        yield "blender", f"version {found.blender}, trained {found.blender_age:,.0f} s ago"
