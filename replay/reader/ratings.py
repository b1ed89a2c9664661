"""A file of events, checked row by row and sorted by time."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from stream_rec.events import names
from stream_rec.events.checks import Scale
from stream_rec.events.columns import SAMPLE_ROWS, TIME_ROLES, Columns
from stream_rec.text import counted, day

from . import kinds, scales, sources, summary, times, values
from .columns import find_header, interactions, parse_flag
from .options import Reading
from .tables import SourceTable

Batch = dict[str, np.ndarray]
BATCH_ROWS = 100_000
UNDOING = {"unrate": "is an unrate", "forget": "is a forget"}  # by the column `type`
OTHER_TYPES = dict.fromkeys(("item", "remove", "shown"), "is no interaction") | UNDOING
_IDS = ("user", "item", "guest")
UNDONE = "is undone by a later row"
HARMLESS = (summary.GUEST, UNDONE, *OTHER_TYPES.values())  # guests may be most of a log


class RatingsFile:
    """The usable rows of a file. They stay in DuckDB, on disk if need be, until asked for."""

    def __init__(self, source: sources.Source, scale: Scale | None, how: Reading) -> None:
        given = parse_flag(how.columns)
        self.name = os.fsencode(Path(source).absolute().name).decode(errors="replace")
        self.catalogue = str(source) if sources.has_catalogue(source) else None
        header = partial(find_header, names.INTERACTIONS, given)
        self.table = table = SourceTable(source, sources.EVENTS, header, how.encoding)
        with table.named_errors():
            columns = interactions(table, given)
            table.note("columns", summary.columns(columns))
            _parse(table, columns, how)
            self.scale = scales.resolve(table, scale, how.unrated)
            self._kind_of, self.kinds = kinds.resolve(table, columns, how.kinds)
            self.refused = summary.refusals(table, columns, *HARMLESS)
            self.count, ratings, first, last = _sort(table)
        self.rated: bool = ratings > 0
        self.span: tuple[float, float] | None = None if first is None else (first, last)
        span = " to ".join(map(day, self.span or ()))
        table.note("time", span or "no times, so rows keep the file's order")

    def batches(self, size: int = BATCH_ROWS) -> Iterator[Batch]:
        """Columns in time order, then in the file's order, which `row` gives.

        Ids are text. A view's rating is NaN, and so is every timestamp if the file has none.
        A file that tells kinds adds `kind`: text, or None on a row that tells none.
        """
        for start in range(0, self.count, size):
            batch = self.table.db.execute(
                f"""SELECT "user", item, coalesce(rating, 'NaN') AS rating,
                coalesce(timestamp, 'NaN') AS timestamp, row {", kind" if self.kinds else ""}
                FROM events WHERE rowid >= ? AND rowid < ?""",
                [start, start + size],
            ).fetchnumpy()
            if self.kinds:
                batch["kind"] = np.fromiter(map(self._kind_of.get, batch["kind"]), object)
            yield batch

    def frame(self) -> Batch:
        return next(self.batches(self.count))


def read_ratings(
    source: sources.Source,
    columns: str | None = None,
    scale: Scale | None = None,
    date_order: str | None = None,
    quiet: bool = False,
    **how: Any,
) -> RatingsFile:
    """Read a file, a folder, a zip or a name, and print what was understood.

    The other keywords are the fields of `Reading`, written as on the command line.
    """
    data = RatingsFile(source, scale, Reading(columns=columns, date_order=date_order, **how))
    if not quiet:
        summary.show(data.table, counted(data.count, "event"))
    return data


def _parse(table: SourceTable, columns: Columns, how: Reading) -> None:
    """Fill the table `parsed` with each row's values, or else its `problem`."""
    cell = defaultdict(lambda: "NULL::VARCHAR", {r: f"c{at}" for r, at in columns.roles.items()})
    used = ", ".join(cell.values())
    parts = [f"'{before}' || {cell[role]}" for role, before in TIME_ROLES.items() if role in cell]
    parts += ["':00'"] if "hour" in cell and "minute" not in cell else []
    written = f"concat({', '.join(parts)})" if parts[1:] else cell["timestamp"]
    filled = f"SELECT {written} AS t FROM cells WHERE t IS NOT NULL LIMIT {SAMPLE_ROWS}"
    sample = table.column(filled)  # however far down they are
    seconds, other_types = times.seconds(table, sample), _other_types(columns)
    user, item, guest = (f"identifier({cell[role]}, {how.integer_ids})" for role in _IDS)
    problems = [
        (f"coalesce({used}) IS NULL", values.BLANK),
        *other_types,
        *values.id_problems(columns, "user", "item"),
        ("rating IS NULL AND stars IS NOT NULL", "has a rating that is not a number"),
        ("contains(written, 'E+') AND length(written) < 14", "has a time that was rounded"),
    ]
    table.db.execute(f"""
        CREATE TABLE parsed AS SELECT "user", item, rating, timestamp, {kinds.sql(columns)} AS kind,
            coalesce(overflow, {values.first_problem(problems)}) AS problem,
            CASE WHEN timestamp IS NULL AND problem IS NULL THEN written[:99] END AS spelled,
            CASE WHEN problem IS NOT NULL OR timestamp NOT BETWEEN 1 AND {time.time()}
                THEN left(concat_ws(', ', {used}), 60) END AS shown
        FROM (
            SELECT *, coalesce({user}, 'guest:' || {guest}) AS "user", {item} AS item,
                present({cell["rating"]}) AS stars, number(stars) AS rating, {seconds} AS timestamp
            FROM (SELECT *, {written} AS written FROM cells))""")
    table.close_files()
    if sample:
        times.resolve(table, sample, how.date_order)
    if other_types:
        _undo(table)


def _other_types(columns: Columns) -> list[values.Problem]:
    if not columns.header or "type" not in columns.header:
        return []
    at = columns.header.index("type")
    types = UNDOING if columns.roles.get("kind") == at else OTHER_TYPES  # `remove` may be a kind
    return [(f"c{at} = '{name}'", problem) for name, problem in types.items()]


def _undo(table: SourceTable) -> None:
    """In a dump of events, leave out what was erased or taken back later on."""
    table.db.execute(
        """UPDATE parsed SET problem = $undone, shown = item
        WHERE problem IS NULL AND (
            EXISTS (SELECT 1 FROM parsed later WHERE later.problem = $forget
                AND later."user" = parsed."user"
                AND coalesce(later.timestamp >= parsed.timestamp, later.rowid > parsed.rowid))
            OR rating IS NOT NULL
            AND EXISTS (SELECT 1 FROM parsed later WHERE later.problem = $unrate
                AND later."user" = parsed."user" AND later.item = parsed.item
                AND (coalesce(later.timestamp, parsed.timestamp, 0), later.rowid)
                    > (coalesce(parsed.timestamp, 0), parsed.rowid)))""",
        UNDOING | {"undone": UNDONE},
    )


def _sort(table: SourceTable) -> tuple[Any, ...]:
    return table.rows("""
        CREATE TABLE events AS
        SELECT "user", item, rating, timestamp, kind, row_number() OVER () - 1 AS row
        FROM parsed WHERE problem IS NULL ORDER BY timestamp, row;
        DROP TABLE parsed;
        SELECT count(*), count(rating), min(timestamp), max(timestamp) FROM events""")[0]
