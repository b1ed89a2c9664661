"""How a deployment is doing, as `status`, the dashboard and the metrics report it."""

from msgspec import Struct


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
    event_to_list_p50: float | None = None
    event_to_list_p99: float | None = None
    blender: int | None = None
    blender_age: float | None = None
    blenders: list[BlenderVersion] = []
    windows: list[Window] = []
