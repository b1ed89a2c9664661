"""The item side of events. Other learners and replicas follow these, so none may name a user."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_rec.events import Event
from stream_rec.events.checks import Id
from stream_rec.results.totals import Counted

#: In place of an event's offset in its log: learn the user side only, as the items have it already.
TAUGHT = -1


class Description(msgspec.Struct, tag=True):
    event: Event


class Erasure(msgspec.Struct, tag=True):
    """Takes a user's visits out of the window, up to a time. None stands for all of them."""

    pseudonym: int
    time: float | None  # JSON writes infinity as null


class NewItems(msgspec.Struct, tag=True):
    """Ids that get the next free rows."""

    items: list[Id]


class Removal(msgspec.Struct, tag=True):
    """Takes ids from their rows, and may free rows. So all learners must make it at one point."""

    items: list[Id]
    expired: bool = False


class Idle(msgspec.Struct, tag=True):
    """Takes the users who have done nothing since this time out of the window."""

    since: float


#: What an event other than a step does to the tables of items and of the stream.
Change = NewItems | Description | Counted | Erasure | Removal | Idle


class Update(NamedTuple):
    """Steps with their notes, as `Engine.wire` records, or one change."""

    offset: int  # of the last event that it comes from
    content: np.ndarray | Change


_STEPS, _decode = b"#", msgspec.json.Decoder(Change).decode


def pack(content: np.ndarray | Change) -> bytes:
    if isinstance(content, np.ndarray):
        return _STEPS + content.tobytes()
    return msgspec.json.encode(content)


def unpack(packed: bytes, wire: np.dtype) -> np.ndarray | Change:
    return np.frombuffer(packed, wire, offset=1) if packed[:1] == _STEPS else _decode(packed)


def in_log_order(updates: list[Update]) -> Iterator[tuple[int, np.ndarray | None, Any]]:
    """The same updates as parts that share no offset: the last offset, steps, and then a change.

    A click is both a step and a change, and a follower must get both or neither.
    """
    changes = [update for update in updates if not isinstance(update.content, np.ndarray)]
    changes.sort(key=lambda update: -update.offset)
    for last, steps in updates:
        if isinstance(steps, np.ndarray):
            while changes and changes[-1].offset <= last:
                offset, change = changes.pop()
                earlier = steps["step"]["offset"].searchsorted(offset, "right")
                yield offset, steps[:earlier] if earlier else None, change
                steps = steps[earlier:]
            if len(steps):
                yield last, steps, None
    for offset, change in reversed(changes):
        yield offset, None, change
