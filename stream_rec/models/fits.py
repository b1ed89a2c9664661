"""Batch fits: tables that a job computes from the window, apart from the learning of events."""

import io
import zipfile
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_rec.kernels.jit import one_thread
from stream_rec.state.state import State
from stream_rec.state.steps import CHUNK
from stream_rec.state.tables import Fixed

GROWTH = 0.2  # of the stream between two fits,
USUAL_WAIT = 50_000  # up to so many events,
SLOW_GROWTH, LONGEST_WAIT = 0.05, 250_000  # and the same again for a long stream

DUE = "fits.due"  # the table that holds the count of steps from which the next fit is due
SCHEDULE = np.dtype([("steps", "i8")])

#: Gives some fitted tables' rows from the first on, by name. It must be picklable.
Job = Callable[[], dict[str, np.ndarray]]


class Fits(NamedTuple):
    tables: dict[str, np.ndarray]

    @classmethod
    def of(cls, state: State) -> "Fits":
        tables = _fitted(state).items()
        return cls({name: table.rows[: state.count(table.owner)].copy() for name, table in tables})

    def install(self, state: State) -> None:
        """Items that the fit did not know start afresh. Tables that do not match stay."""
        for name, table in _fitted(state).items():
            if (rows := self.tables.get(name)) is not None and rows.dtype == table.rows.dtype:
                count = state.count(table.owner)
                known = min(len(rows), count)
                table.rows[:known] = rows[:known]
                table.clear(np.arange(known, count))
                table.mark(slice(count))

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, allow_pickle=False, **self.tables)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Fits":
        try:
            with np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False) as archive:
                return cls(dict(archive))
        except (zipfile.BadZipFile, EOFError, RuntimeError, ValueError) as error:
            raise ValueError(f"the fitted tables cannot be used: {error}") from error


def run(jobs: dict[str, Job], steps: int) -> Fits:
    """`jobs` are by model, and read the window as it was after so many steps."""
    due = steps + int(min(GROWTH * steps, max(USUAL_WAIT, SLOW_GROWTH * steps), LONGEST_WAIT))
    tables = {DUE: np.array([(max(due, CHUNK),)], SCHEDULE)}
    with one_thread():  # or the sums would depend on the number of cores
        for model, job in jobs.items():
            tables |= {f"{model}.{name}": rows for name, rows in job().items()}
    return Fits(tables)


def _fitted(state: State) -> dict[str, Fixed]:
    return {name: t for name, t in state.tables.items() if t.fitted and isinstance(t, Fixed)}
