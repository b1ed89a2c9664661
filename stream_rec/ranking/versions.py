"""The blender that serves, the ones before it, and when the next is due."""

import logging
import time
from collections.abc import Iterator, Mapping

import msgspec
import numpy as np

from stream_rec.ranking.blender import Blender
from stream_rec.ranking.training import Outcome, Retrain
from stream_rec.runtime.status import BlenderVersion

KEPT = 5  # blenders, the serving one included
RECORDED = 1_000  # retrains
FIRST_RETRAIN = 1_000  # events
GROWTH = 0.25  # the stream grows by this share between retrains,
LONGEST_WAIT = 100_000  # up to so many events


class Versions:
    def __init__(self, fixed: Blender) -> None:
        self.fixed = fixed
        self.kept: list[Blender] = []
        self.retrains: list[Retrain] = []
        self.due = FIRST_RETRAIN
        self.trained_at: dict[int, float] = {}  # by version; a server calls `date` to fill it in

    @property
    def current(self) -> Blender:
        return self.kept[-1] if self.kept else self.fixed

    @property
    def next_version(self) -> int:
        return 1 + max([self.current.version, *(retrain.version for retrain in self.retrains)])

    def schedule_after(self, events: int) -> None:
        while self.due <= events:
            self.due += min(int(self.due * GROWTH), LONGEST_WAIT)

    def install(self, blender: Blender) -> None:
        self.kept = [*self.kept, blender][-KEPT:]

    def record(self, outcome: Outcome) -> None:
        self.retrains = [*self.retrains, outcome.retrain][-RECORDED:]
        if outcome.retrain.promoted:
            self.install(outcome.blender)

    def date(self) -> None:
        """Note the time for each kept blender that has none."""
        known = self.trained_at
        self.trained_at = {b.version: known.get(b.version, time.time()) for b in self.kept}

    def summary(self) -> list[BlenderVersion]:
        """The dated blenders, each with the verdict that promoted it."""
        promotions = {retrain.version: retrain for retrain in self.retrains if retrain.promoted}
        return [
            BlenderVersion(version, when, made.examples, made.score, made.incumbent)
            if (made := promotions.get(version))
            else BlenderVersion(version, when, 0, None, None)
            for version, when in self.trained_at.items()
        ]

    def rollback(self) -> None:
        if not self.kept:
            raise ValueError("there is no blender to roll back: the fixed formula is serving")
        self.kept.pop()

    def dump(self) -> Iterator[tuple[str, np.ndarray]]:
        log = msgspec.json.encode((self.due, len(self.kept), self.retrains))
        yield "blenders/log", np.frombuffer(log, np.uint8)
        yield "blenders/dates", np.frombuffer(msgspec.json.encode(self.trained_at), np.uint8)
        for number, blender in enumerate(self.kept):
            yield f"blenders/{number}", np.frombuffer(blender.to_bytes(), np.uint8)

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """A damaged blender is passed over, so that the one before it serves."""
        log = arrays["blenders/log"].tobytes()
        self.due, kept, self.retrains = msgspec.json.decode(
            log, type=tuple[int, int, list[Retrain]]
        )
        dates = arrays["blenders/dates"].tobytes()
        self.trained_at = msgspec.json.decode(dates, type=dict[int, float])
        self.kept = []
        for stored in [arrays[f"blenders/{number}"].tobytes() for number in range(kept)]:
            try:
                self.kept.append(Blender.from_bytes(stored, len(self.fixed.importance)))
            except ValueError as error:
                logging.getLogger(__name__).warning("passing over a blender: %s", error)
