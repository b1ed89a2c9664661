"""The item side of events. Other learners and replicas follow these, so none may name a user."""

from typing import NamedTuple

import msgspec
import numpy as np

from stream_rec.events import Event

#: In place of an event's offset in its log: learn the user side only, as the items have it already.
TAUGHT = -1


class Description(msgspec.Struct, tag=True):
    event: Event


#: What an event other than a step does to the tables of items and of the stream.
Change = Description


class Update(NamedTuple):
    """Steps with their notes, as `Engine.wire` records, or one change."""

    offset: int  # of the last event that it comes from
    content: np.ndarray | Change
