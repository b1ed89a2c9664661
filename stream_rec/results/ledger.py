"""The tables of results: a row for each user who was shown a list, and one of totals."""

import zlib

import msgspec

from stream_rec.events import Event
from stream_rec.results.attribution import Participant, Touch
from stream_rec.results.totals import Counted, Counts, Totals
from stream_rec.results.variants import variant_of
from stream_rec.settings import Settings
from stream_rec.state.state import State
from stream_rec.state.tables import Objects
from stream_rec.state.vocabulary import UNKNOWN

PURCHASE = "purchase"  # the one kind that counts without a placement

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Participant).decode


class Ledger:
    def __init__(self, state: State, settings: Settings) -> None:
        self._users, self._settings = state.users, settings
        # Rows stay packed between events, as objects would take five times the memory.
        self._participants = state.add("results.users", Objects("user", bytes))
        self._totals = state.add("results.totals", Objects("stream", Totals))

    @property
    def totals(self) -> Totals:
        return self._totals.values[0] or Totals()

    def count(self, event: Event) -> Counted | None:
        """The user side of an event that has a placement or is a purchase."""
        row = self._users.add(event.user) if event.placement else self._users.find(event.user)
        stored = None if row == UNKNOWN else self._participants.values[row]
        if not (stored or event.placement):
            return None
        participant = _unpacked(stored)
        if change := participant.count(self._touch(event)):
            self._participants.put(row, _encode(participant))
            self._participants.mark(row)
        return change if change and (change.increments or change.unmatched) else None

    def add(self, change: Counted) -> None:
        """The item side."""
        self._totals.put(0, self.totals)
        self.totals.add(change)

    def touches(self, row: int) -> list[Touch]:
        participant = _unpacked(self._participants.values[row])
        return [*participant.earlier.values(), *participant.touches]

    def restart(self, row: int, touches: list[Touch]) -> None:
        """Give a cleared row the touches that outlive an erasure. The totals have them already."""
        participant = Participant()
        for touch in touches:
            participant.count(touch)
        self._participants.put(row, _encode(participant) if touches else None)

    def _touch(self, event: Event) -> Touch:
        if event.type == "shown":
            variant = event.variant or variant_of(event.user, self._settings.control)
            digest = zlib.crc32(_encode([event.placement, event.variant]))
            return Touch(event.timestamp, False, digest, event.placement, variant, Counts(shown=1))
        worth, is_purchase = self._settings.worth(event.kind, event.rating), event.kind == PURCHASE
        counts = Counts(0, int(worth > 0 and not is_purchase), int(is_purchase), worth)
        digest = zlib.crc32(_encode([str(event.item), event.rating, event.kind or "view"]))
        variant = event.placement and event.variant
        return Touch(event.timestamp, True, digest, event.placement, variant, counts)


def _unpacked(stored: bytes | None) -> Participant:
    return _decode(stored) if stored else Participant()
