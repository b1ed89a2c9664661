"""A file of events, checked row by row and sorted by time."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from stream_rec.events import names
from stream_rec.events.checks import Scale
from stream_rec.events.columns import TIME_ROLES

from . import scales, sources, summary, times, values
from .columns import Layout
from .kinds import Kinds
from .options import Reading
from .tables import Table

Batch = dict[str, np.ndarray]
BATCH_ROWS = 100_000
UNDOING = {"unrate": "is an unrate", "forget": "is a forget"}  # by the column `type`
OTHER_TYPES = dict.fromkeys(("item", "remove", "shown"), "is no interaction") | UNDOING
UNDONE = "is undone by a later row"
GUEST = "has no user"


class RatingsFile:
    """The usable rows of a file. They stay in DuckDB, on disk if need be, until asked for."""

    def __init__(self, source: sources.Source, scale: Scale | None, how: Reading) -> None:
        layout = Layout.of(how.columns)
        self.name = os.fsencode(Path(source).absolute().name).decode(errors="replace")
        self.catalogue = source if sources.has_catalogue(source) else None
        self._table = table = Table(source, sources.EVENTS, layout.find_header, how.encoding)
        with table.named_errors():
            self._columns = layout.interactions(table)
            self._kinds = Kinds(self._columns, how.kinds)
            self._dates = self._parse(how)
            if "type" in (table.header or ()):
                _undo(table)
            self._inferred = scale is None
            self.scale = scales.settle(table, scale, how.unrated)
            self._kinds.settle(table)
            self.refused = summary.refusals(table)
            _sort(table)
            [(self.count, ratings, first, last)] = table.rows(
                "SELECT count(*), count(rating), min(timestamp), max(timestamp) FROM events"
            )
            self._check_most_rows_were_read()
        self.rated: bool = ratings > 0
        self.span: tuple[float, float] | None = None if first is None else (first, last)
        self.kinds = dict(self._kinds.counts)  # empty if the file tells none

    def batches(self, size: int = BATCH_ROWS) -> Iterator[Batch]:
        """Columns in time order, then in the file's order, which `row` gives.

        Ids are text. A view's rating is NaN, and so is every timestamp if the file has none.
        A file that tells kinds adds `kind`: text, or None on a row that tells none.
        """
        for start in range(0, self.count, size):
            batch = self._table.db.execute(
                f"""SELECT "user", item, coalesce(rating, 'NaN') AS rating,
                coalesce(timestamp, 'NaN') AS timestamp, row {", kind" if self.kinds else ""}
                FROM events WHERE rowid >= ? AND rowid < ?""",
                [start, start + size],
            ).fetchnumpy()
            yield batch | ({"kind": self._kinds.of(batch["kind"])} if self.kinds else {})

    def frame(self) -> Batch:
        return next(self.batches(self.count))

    def items(self) -> list[str]:
        """The different items, in the order of their first events."""
        query = "SELECT item FROM events GROUP BY item ORDER BY min(rowid)"
        return [item for (item,) in self._table.rows(query)]

    def describe(self) -> None:
        low, high = self.scale
        scale = f"{low:g} to {high:g}" + (", inferred (--scale sets it)" if self._inferred else "")
        unrated = "no ratings" if self.kinds else "no ratings, so every row is a view"
        span = " to ".join(map(summary.day, self.span or ()))
        facts = [
            ("columns", summary.columns(self._columns)),
            ("scale", scale if self.rated else unrated),
            *(("kinds", line) for line in self._kinds.describe()),
            ("time", f"{span} {self._dates}".strip() or "no times, so rows keep the file's order"),
            *summary.float_ids(self._table, "events", "user", "item"),
            *(("refused", line) for line in self._refusals()),
        ]
        summary.show(self._table, summary.counted(self.count, "event"), facts)

    def _refusals(self) -> list[str]:
        lines = summary.refusal_lines(self.refused)
        keys = [names.key(name) for name in self._table.header or ()]
        session = names.best(names.SESSIONS, keys)
        if GUEST in self.refused and session and (at := keys.index(session)) in self._columns.free:
            lines += [f"--columns guest={at + 1} takes {self._columns.title(at)} as a guest's user"]
        return lines

    def _parse(self, how: Reading) -> str:
        """Fill the table `parsed`, and return a few words on how its dates were read."""
        table, roles = self._table, self._columns.roles
        cell = {role: f"c{at}" for role, at in roles.items()}
        user, item, guest = (
            values.identifier(cell.get(role, "(NULL::VARCHAR)"), how.integer_ids)
            for role in ("user", "item", "guest")
        )
        parts = [f"'{before}' || {cell[r]}" for r, before in TIME_ROLES.items() if r in cell]
        parts += ["':00'"] if "hour" in cell and "minute" not in cell else []
        sample = table.filled(roles["timestamp"]) if "timestamp" in roles else []
        when = f"concat({', '.join(parts)})" if parts[1:] else cell["timestamp"] if sample else None
        seconds, dates = times.seconds("written", sample) if when else ("NULL::DOUBLE", "")
        used = ", ".join(cell.values())
        problems = [(f"coalesce({used}) IS NULL", summary.BLANK), *self._problems()]
        table.db.execute(f"""
            CREATE TABLE parsed AS SELECT "user", item, rating, timestamp,
                {self._kinds.sql} AS kind,
                coalesce(overflow, {values.first_problem(problems)}) AS problem,
                CASE WHEN timestamp IS NULL AND problem IS NULL THEN written[:99] END AS spelled,
                CASE WHEN problem IS NOT NULL OR timestamp NOT BETWEEN 1 AND {time.time()}
                    THEN left(concat_ws(', ', {used}), 60) END AS shown
            FROM (
                SELECT *, coalesce({user}, 'guest:' || {guest}) AS "user", {item} AS item,
                    {values.present(cell.get("rating", "(NULL::VARCHAR)"))} AS stars,
                    {values.number("stars")} AS rating, {seconds} AS timestamp
                FROM (SELECT *, {when or "(NULL::VARCHAR)"} AS written FROM cells))""")
        table.close_files()
        if when:
            dates = times.read_the_rest(table, how.date_order) or dates
            summary.refuse(table, times.problems(sample))
        return dates

    def _problems(self) -> Iterator[values.Problem]:
        if header := self._table.header:
            ids = (self._columns.roles[role] for role in ("user", "item"))
            yield " AND ".join(f"c{at} = {values.quoted(header[at])}" for at in ids), summary.HEADER
            if "type" in header:  # as a kind, `remove` may be about a cart
                is_kind = self._columns.roles.get("kind") == header.index("type")
                for name, problem in (UNDOING if is_kind else OTHER_TYPES).items():
                    yield f"c{header.index('type')} = '{name}'", problem
        yield from values.id_problems("user")
        yield from values.id_problems("item")
        yield "rating IS NULL AND stars IS NOT NULL", "has a rating that is not a number"
        yield "contains(written, 'E+') AND length(written) < 14", "has a time that was rounded"

    def _check_most_rows_were_read(self) -> None:
        """Guests may be most of a log. Any other fault on most rows means a misread file."""
        harmless = {GUEST, UNDONE, *OTHER_TYPES.values()}
        faults = {why: found for why, found in self.refused.items() if why not in harmless}
        if not self.count or sum(count for count, _ in faults.values()) > self.count:
            reasons = "; ".join(self._refusals())
            read_as = summary.columns(self._columns)
            raise ValueError(
                f"is mostly unusable when read as {read_as}. {reasons}. Check --columns and --scale"
            )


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
        data.describe()
    return data


def _undo(table: Table) -> None:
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


def _sort(table: Table) -> None:
    table.db.execute("""
        CREATE TABLE events AS
        SELECT "user", item, rating, timestamp, kind, row_number() OVER () - 1 AS row
        FROM parsed WHERE problem IS NULL ORDER BY timestamp, row;
        DROP TABLE parsed""")
