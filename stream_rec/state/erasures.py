"""Up to when each erased user's events are void. It holds pseudonyms, and no ids."""

import numpy as np

from stream_rec.events.checks import Id
from stream_rec.state.state import State
from stream_rec.state.tables import Fixed, Packed
from stream_rec.state.vocabulary import UNKNOWN, pseudonym

UNTIL = np.dtype([("time", "f8")])
NEVER = -1.0


class Erasures(Fixed):
    """They are on the item side, which every learner has, so no split of the users loses one."""

    def __init__(self, state: State) -> None:
        super().__init__("erasure", UNTIL)
        self.latest = NEVER  # an event after this needs no look-up
        self.is_needed = True  # false where no event is ever learned
        self._pseudonyms = state.erased
        state.add("erasures.until", self)

    def add(self, pseudonym: int, time: float) -> None:
        if not self.is_needed:
            return
        row = self._pseudonyms.add(pseudonym)
        self.rows["time"][row] = max(self.rows["time"][row], time)
        self.latest = max(self.latest, time)
        self.mark(row)

    def until(self, user: Id) -> float:
        row = self._pseudonyms.find(pseudonym(user))
        return NEVER if row == UNKNOWN else self.rows["time"].item(row)

    def restore(self, rows: np.ndarray, packed: Packed) -> None:
        super().restore(rows, packed)
        self.latest = float(self.rows["time"][rows].max(initial=self.latest))
