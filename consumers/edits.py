"""Keeps the edits of an item in order when their records lie in different partitions.

All edits are forwarded to one partition, so one may arrive after an edit that was made later. It
then loses the fields which that edit has set. Edits from one partition keep the log's order, and
the others go by their records' times. Where those cannot tell, hiding counts as later than showing.

Nothing here is stored. After a restart, the earlier edits are read from the log again.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import msgspec

from stream_rec.events import Event

LOOK_BACK_MS = 60_000  # beyond an edit's own time, so that its neighbours need no reading
SPARE_ITEMS = 100_000  # that are noted before the notes are dropped, and read again on demand

_DESCRIBED, _REMOVED = ("described",), ("removed",)


class Stamp(NamedTuple):
    time_ms: int
    hides: bool
    source: int  # the partition that the producer chose

    def follows(self, other: "Stamp") -> bool:
        return self.source != other.source and self[:2] > other[:2]


class Edit(NamedTuple):
    event: Event
    time_ms: int
    source: int
    doubt_ms: int = 0  # by which its record may be dated after that of a later edit

    def stamp(self, field: tuple) -> Stamp:
        hides = self.event.type != "item" or bool(self.event.hidden)
        lead = self.doubt_ms if hides and field == ("hidden",) else 0
        return Stamp(self.time_ms + lead, hides, self.source)


class EditOrder:
    def __init__(self, read: Callable[[int, int], tuple[int, Iterable[Edit]]]) -> None:
        """`read(time_ms, stop)` gives an offset, and the edits from there up to the offset `stop`.

        No edit before that offset is as recent as `time_ms`.
        """
        self._read = read
        self._stamps: defaultdict[str, dict[tuple, Stamp]] = defaultdict(dict)  # by item and field
        self._since_ms, self._limit = math.inf, 0
        self._since_offset: int | None = None

    def in_order(self, edit: Edit, offset: int) -> Event:
        """The event to apply in place of the edit at this offset."""
        if len(self._stamps) > self._limit:
            self._stamps.clear()
            self._since_ms, self._since_offset = math.inf, None
        if edit.time_ms - edit.doubt_ms < self._since_ms:
            self._look_back(max(edit.time_ms - LOOK_BACK_MS, 0), offset)
        stamps = self._note(edit)
        later = {field for field, stamp in stamps.items() if stamp.follows(edit.stamp(field))}
        if not later:
            return edit.event
        if _REMOVED in later or edit.event.type != "item":
            gone = stamps[_REMOVED] >= stamps.get(_DESCRIBED, stamps[_REMOVED])
            return Event(item=edit.event.item, type="remove" if gone else "item")
        return _without(edit.event, later)

    def _look_back(self, time_ms: int, offset: int) -> None:
        stop = offset if self._since_offset is None else self._since_offset
        self._since_offset, edits = self._read(time_ms, stop)
        for edit in edits:
            self._note(edit)
        self._since_ms, self._limit = time_ms, 2 * len(self._stamps) + SPARE_ITEMS

    def _note(self, edit: Edit) -> dict[tuple, Stamp]:
        stamps = self._stamps[str(edit.event.item)]
        for field in _fields(edit.event):
            stamp = edit.stamp(field)
            stamps[field] = max(stamps.get(field, stamp), stamp)
        return stamps


def _fields(event: Event) -> list[tuple]:
    """What an edit sets. Each attribute is a field of its own."""
    fields: list[tuple] = [_DESCRIBED if event.type == "item" else _REMOVED]
    for name, value in _content(event).items():
        fields += [(name, key) for key in value] if isinstance(value, dict) else [(name,)]
    return fields


def _without(event: Event, fields: set[tuple]) -> Event:
    kept = {name: value for name, value in _content(event).items() if (name,) not in fields}
    for name, value in kept.items():
        if isinstance(value, dict):
            kept[name] = {key: each for key, each in value.items() if (name, key) not in fields}
    return Event(item=event.item, type=event.type, **kept)


def _content(event: Event) -> dict[str, Any]:
    named = msgspec.structs.asdict(event).items()
    return {k: v for k, v in named if v is not None and k not in ("item", "type")}
