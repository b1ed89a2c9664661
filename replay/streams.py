"""A file or a frame as moments: the events of one timestamp, in a shuffled order."""

import itertools
import math
import random
from array import array
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from stream_rec.events import frame_columns, frames
from stream_rec.events.checks import Id, Scale

from .reader import RatingsFile, scales
from .reader.ratings import BATCH_ROWS, Batch

SHUFFLE_SEED = 0


class Row(NamedTuple):
    """What `learn_one` takes."""

    user: Id
    item: Id
    rating: float | None
    timestamp: float
    kind: str | None


class RatingsFrame:
    """A frame behind the interface of a `RatingsFile`. A bad row raises, as in `learn_many`."""

    name = "a frame"

    def __init__(self, frame: Any, scale: Scale | None) -> None:
        self.scale = scale or _scale(frames.ratings(frame, (-math.inf, math.inf)).ratings)
        self._columns = frames.ratings(frame, self.scale)
        times = self._columns.times
        self.count = len(times)
        self.rated = not np.isnan(self._columns.ratings).all()
        timed = self.count and "timestamp" in frame_columns.interactions(frame)
        self.span = (float(times[0]), float(times[-1])) if timed else None

    def batches(self) -> Iterator[Batch]:
        users, items, ratings, times, kinds = self._columns
        coded = {"user": users, "item": items} | ({"kind": kinds} if kinds else {})
        distinct = {name: np.array(column.distinct, object) for name, column in coded.items()}
        for start in range(0, self.count, BATCH_ROWS):
            rows = np.arange(start, min(start + BATCH_ROWS, self.count))
            names = {name: distinct[name][column.codes[rows]] for name, column in coded.items()}
            yield names | {"rating": ratings[rows], "timestamp": times[rows], "row": rows}


Stream = RatingsFile | RatingsFrame


def moments(stream: Stream) -> Iterator[list[Row]]:
    """Files list a moment's events in an order that can give the answer away, so shuffle them."""
    for _, group in itertools.groupby(_rows(stream), key=itemgetter(1)):
        yield [row for _, _, row in sorted(group)]


def _rows(stream: Stream) -> Iterator[tuple[int, float, Row]]:
    """Each row after its place in the shuffle and its time. With no times, a row is a second."""
    places = _shuffled_places(stream.count)
    shared: dict[Id, Id] = {}  # so that histories hold one copy of an id
    for batch in stream.batches():
        times = (batch["timestamp"] if stream.span else batch["row"]).tolist()
        ratings = [None if rating != rating else rating for rating in batch["rating"].tolist()]
        kinds = batch["kind"].tolist() if "kind" in batch else itertools.repeat(None)
        items = [shared.setdefault(item, item) for item in batch["item"].tolist()]
        rows = map(Row, batch["user"].tolist(), items, ratings, times, kinds)
        yield from zip(places[batch["row"]].tolist(), times, rows, strict=True)


def _shuffled_places(count: int) -> np.ndarray:
    """Where `random.shuffle` puts each row: a few lines of plain Python can check a replay."""
    order = array("I", range(count))
    random.Random(SHUFFLE_SEED).shuffle(order)
    places = np.empty(count, np.uint32)
    places[np.asarray(order)] = np.arange(count, dtype=np.uint32)
    return places


def _scale(ratings: np.ndarray) -> Scale:
    try:
        return scales.infer(*np.unique(ratings[~np.isnan(ratings)], return_counts=True))
    except ValueError as error:
        raise ValueError(f"the frame {error}") from None


class PendingItems:
    """Hands out each item's description once, so that it can come just before its first event."""

    def __init__(self, frame: Any) -> None:
        list(frames.item_events(frame))  # refuses a bad frame now, not in mid-stream
        fields, others = frame_columns.catalogue(frame)
        self.columns = {field: column.tolist() for field, column in fields.items()} | others
        self._rows: dict[str, list[int]] = {}
        for at, item in enumerate(self.columns["item"]):
            self._rows.setdefault(str(item), []).append(at)

    def take(self, items: Iterable[Id] | None = None) -> dict[str, list[Any]] | None:
        """A frame of those that are still to be described; by default, of all that are."""
        names = list(self._rows) if items is None else map(str, items)
        if rows := [at for name in names for at in self._rows.pop(name, ())]:
            return {name: [cells[at] for at in rows] for name, cells in self.columns.items()}
        return None
