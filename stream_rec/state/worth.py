"""The kinds of event that a stream has shown, and what an event is worth under the settings."""

import numpy as np

from stream_rec.events import limits
from stream_rec.events.kinds import (
    BUILT_IN,
    DISLIKED,
    HATED_BELOW,
    LIKED,
    LOW_BELOW,
    LUKEWARM,
    RATED,
    SKIPPED,
    VIEWED,
    code_of,
)
from stream_rec.kernels.jit import Record, f32, inner
from stream_rec.settings import Settings
from stream_rec.state.cells import STARS, to_stars
from stream_rec.state.tables import Objects

UNNAMED = "other"  # a kind that came when the names were full

#: The settings as kernels see them. Built-in kinds come first, each at the index of its code.
TARIFF = np.dtype(
    [
        ("liked_from", "f4"),
        ("low_below", "f4"),
        ("count", "i4"),
        ("kinds", "u4", limits.KINDS + 1),
        ("worths", "f4", limits.KINDS + 1),
    ]
)


class KindNames(Objects):
    """The names of the kinds that are not built in, in one row. Histories hold only codes."""

    def __init__(self) -> None:
        super().__init__("stream", dict[int, str])

    @property
    def names(self) -> dict[int, str]:
        return self.values[0] or {}

    def add(self, kind: str | None) -> int:
        """The kind's code, which is RATED for no kind."""
        if kind is None:
            return RATED
        code = code_of(kind)
        if code >= len(BUILT_IN) and code not in self.names and len(self.names) < limits.KINDS:
            self.put(0, self.names | {code: kind})
        return code

    def name(self, code: int) -> str:
        return BUILT_IN[code] if code < len(BUILT_IN) else self.names.get(code, UNNAMED)


def tariff_of(settings: Settings) -> np.ndarray:
    worths = dict.fromkeys(BUILT_IN, 0.0) | settings.kinds
    tariff = np.zeros(1, TARIFF)
    tariff["liked_from"] = to_stars(settings.liked_from, settings.scale)
    tariff["low_below"] = np.minimum(tariff["liked_from"], LOW_BELOW * STARS)
    tariff["count"] = len(worths)
    tariff["kinds"][0, : len(worths)] = list(map(code_of, worths))
    tariff["worths"][0, : len(worths)] = list(worths.values())
    return tariff


@inner
def worth_of(tariff: Record, kind: int, stars: float) -> float:
    """`Settings.worth` of a kind or a rating, for kernels."""
    if kind == RATED:
        if stars >= tariff.liked_from:
            return tariff.worths[LIKED]
        if stars < f32(HATED_BELOW * STARS):
            return tariff.worths[DISLIKED]
        return f32(LUKEWARM) * tariff.worths[LIKED] if stars >= tariff.low_below else f32(0)
    for at in range(tariff.count):
        if tariff.kinds[at] == kind:
            return tariff.worths[at]
    return tariff.worths[VIEWED]


@inner
def counts_for(tariff: Record, event: Record, least_stars: float) -> bool:
    """Whether a cell or an entry of a log speaks for its item."""
    if event.kind == SKIPPED or event.stars < least_stars:
        return False
    return worth_of(tariff, event.kind, event.stars) >= 0
