"""A ratings file, checked row by row and sorted by time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from stream_rec.events.checks import Scale

from . import scales, sources, summary, times, values
from .columns import Roles, ratings_layout, ratings_roles
from .tables import Table

Batch = dict[str, np.ndarray]
BATCH_ROWS = 100_000
UNDOING = {"unrate": "is an unrate", "forget": "is a forget"}  # by the column `type`
UNDONE = "is undone by a later row"


class RatingsFile:
    """The usable rows of a file. They stay in DuckDB, on disk if need be, until asked for."""

    def __init__(
        self,
        source: sources.Source,
        table: Table,
        roles: Roles,
        scale: Scale | None,
        date_order: str | None,
    ) -> None:
        self._table, self._roles = table, roles
        self.name = Path(source).absolute().name
        self.catalogue = source if sources.has_catalogue(source) else None
        self._dates = _parse(table, roles, date_order)
        if "type" in (table.header or ()):
            _undo(table)
        self._inferred = scale is None
        self.scale = scale or _scale(table)
        _refuse_off_scale(table, self.scale)
        self.refused = summary.refusals(table)
        _sort(table)
        [(self.count, ratings, first, last)] = table.rows(
            "SELECT count(*), count(rating), min(timestamp), max(timestamp) FROM events"
        )
        self.rated: bool = ratings > 0
        self.span: tuple[float, float] | None = None if first is None else (first, last)
        self._check_most_rows_were_read()

    def batches(self, size: int = BATCH_ROWS) -> Iterator[Batch]:
        """Columns in time order, then in the file's order, which `row` gives.

        Ids are text. A view's rating is NaN, and so is every timestamp if the file has none.
        """
        for start in range(0, self.count, size):
            yield self._table.db.execute(
                """SELECT "user", item, coalesce(rating, 'NaN') AS rating,
                coalesce(timestamp, 'NaN') AS timestamp, row
                FROM events WHERE rowid >= ? AND rowid < ?""",
                [start, start + size],
            ).fetchnumpy()

    def frame(self) -> Batch:
        return next(self.batches(self.count))

    def describe(self) -> None:
        low, high = self.scale
        scale = f"{low:g} to {high:g}" + (", inferred (--scale sets it)" if self._inferred else "")
        span = " to ".join(map(summary.day, self.span or ()))
        facts = [
            ("columns", summary.columns(self._table, self._roles)),
            ("scale", scale if self.rated else "no ratings, so every row is a view"),
            ("time", f"{span} {self._dates}".strip() or "no times, so rows keep the file's order"),
            *(("refused", line) for line in summary.refusal_lines(self.refused)),
        ]
        summary.show(self._table, summary.counted(self.count, "event"), facts)

    def _check_most_rows_were_read(self) -> None:
        """Guests may be most of a log. Any other fault on most rows means a misread file."""
        harmless = {"has no user", UNDONE, *UNDOING.values()}
        faults = {why: found for why, found in self.refused.items() if why not in harmless}
        if not self.count or sum(count for count, _ in faults.values()) > self.count:
            reasons = "; ".join(summary.refusal_lines(self.refused))
            read_as = summary.columns(self._table, self._roles)
            raise ValueError(
                f"is mostly unusable when read as {read_as}. {reasons}. Check --columns and --scale"
            )


def read_ratings(
    source: sources.Source,
    columns: str | None = None,
    scale: Scale | None = None,
    date_order: str | None = None,
    quiet: bool = False,
) -> RatingsFile:
    """Read a file, a MovieLens folder or zip, or a name, and print what was understood."""
    layout = ratings_layout(columns)
    table = Table(sources.locate(source, sources.RATINGS_NAMES), layout.find_header)
    with table.named_errors():
        data = RatingsFile(source, table, ratings_roles(table, layout), scale, date_order)
    if not quiet:
        data.describe()
    return data


def _parse(table: Table, roles: Roles, date_order: str | None) -> str:
    """Fill the table `parsed`, and return a few words on how its dates were read."""
    cell = {role: f"c{at}" for role, at in roles.items()}
    used = ", ".join(cell.values())
    problems = [(f"coalesce({used}) IS NULL", summary.BLANK), *_problems(table, roles)]
    seconds, dates = "NULL::DOUBLE", ""
    if "timestamp" in roles and (sample := table.filled(roles["timestamp"])):
        when = cell["timestamp"]
        if "clock" in cell:
            when = f"concat_ws(' ', {when}, {cell['clock']})"
        seconds, dates = times.seconds(table, when, sample, date_order)
        problems += times.problems(when, sample)
    table.db.execute(f"""
        CREATE TABLE parsed AS SELECT "user", item, rating, timestamp,
            {values.first_problem(problems)} AS problem,
            CASE WHEN problem IS NOT NULL THEN left(concat_ws(', ', {used}), 60) END AS shown
        FROM (
            SELECT *, {values.identifier(cell["user"])} AS "user",
                {values.identifier(cell["item"])} AS item,
                {values.present(cell.get("rating", "NULL::VARCHAR"))} AS stars,
                {values.number("stars")} AS rating, {seconds} AS timestamp
            FROM cells)""")
    table.path.unlink()
    return dates


def _problems(table: Table, roles: Roles) -> Iterator[values.Problem]:
    if header := table.header:
        same = [f"c{at} = {values.quoted(header[at])}" for at in (roles["user"], roles["item"])]
        yield " AND ".join(same), "repeats the header"
        if "type" in header:
            for kind, problem in UNDOING.items():
                yield f"c{header.index('type')} = '{kind}'", problem
    yield from values.id_problems("user")
    yield from values.id_problems("item")
    yield "rating IS NULL AND stars IS NOT NULL", "has a rating that is not a number"


def _undo(table: Table) -> None:
    """In a dump of events, leave out what was erased or taken back later on."""
    table.db.execute(
        """UPDATE parsed SET problem = $undone, shown = item
        WHERE problem IS NULL AND (
            EXISTS (SELECT 1 FROM parsed later WHERE later.problem = $forget
                AND later."user" = parsed."user" AND later.rowid > parsed.rowid)
            OR rating IS NOT NULL
            AND EXISTS (SELECT 1 FROM parsed later WHERE later.problem = $unrate
                AND later."user" = parsed."user" AND later.item = parsed.item
                AND (coalesce(later.timestamp, parsed.timestamp, 0), later.rowid)
                    > (coalesce(parsed.timestamp, 0), parsed.rowid)))""",
        UNDOING | {"undone": UNDONE},
    )


def _scale(table: Table) -> Scale:
    found = table.rows(
        "SELECT round(rating, 2), count(*) FROM parsed "
        "WHERE problem IS NULL AND rating IS NOT NULL GROUP BY 1 ORDER BY 1"
    )
    return scales.infer(*np.array(found).reshape(-1, 2).T)


def _refuse_off_scale(table: Table, scale: Scale) -> None:
    table.db.execute(
        """UPDATE parsed SET problem = ?, shown = left(concat_ws(', ', "user", item, rating), 60)
        WHERE problem IS NULL AND rating NOT BETWEEN ? AND ?""",
        ["has a rating off the scale {:g} to {:g}".format(*scale), *scale],
    )


def _sort(table: Table) -> None:
    table.db.execute("""
        CREATE TABLE events AS
        SELECT "user", item, rating, timestamp, row_number() OVER () - 1 AS row
        FROM parsed WHERE problem IS NULL ORDER BY timestamp, row;
        DROP TABLE parsed""")
