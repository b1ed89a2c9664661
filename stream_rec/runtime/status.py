"""How a deployment is doing, as `status`, the dashboard and the metrics report it."""

import time

from msgspec import Struct
from msgspec.structs import replace

RECALL_SAMPLE = 5_000  # live recall is over the latest windows that hold so many checked events


class Window(Struct):
    """A few seconds of learning. Times are in seconds."""

    time: float
    seconds: float
    events: int = 0
    asked: int = 0  # liked events that were checked against the list published before them
    hits: int = 0
    trending_hits: int = 0
    event_to_list_p50: float | None = None
    event_to_list_p99: float | None = None


class BlenderVersion(Struct):
    """A blender that passed the gate, with its score and its predecessor's on the same examples."""

    version: int
    trained_at: float
    examples: int
    score: float | None
    previous_score: float | None
    live: bool = False


class Status(Struct):
    events: int = 0
    refused: int = 0
    lag: int | None = None
    learners: int = 0
    partitions: int = 0
    recall: float | None = None
    trending_recall: float | None = None
    recall_events: int = 0  # that those two rest on
    event_to_list_p50: float | None = None
    event_to_list_p99: float | None = None
    blender: int | None = None
    blender_age: float | None = None
    unlisted_kinds: list[str] = []  # that count as views, as the setting `kinds` lacks them
    blenders: list[BlenderVersion] = []
    windows: list[Window] = []


def summarise(status: Status) -> Status:
    """Fill in the fields that follow from `blenders` and `windows`."""
    if status.blenders:
        status.blenders[-1] = live = replace(status.blenders[-1], live=True)
        status.blender, status.blender_age = live.version, time.time() - live.trained_at
    asked = hits = trending_hits = 0
    for window in reversed(status.windows):
        if status.event_to_list_p99 is None:
            status.event_to_list_p50 = window.event_to_list_p50
            status.event_to_list_p99 = window.event_to_list_p99
        if asked < RECALL_SAMPLE:
            asked, hits = asked + window.asked, hits + window.hits
            trending_hits += window.trending_hits
    if asked:
        status.recall, status.trending_recall = hits / asked, trending_hits / asked
        status.recall_events = asked
    return status
