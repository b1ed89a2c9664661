"""A file's header, and its columns' roles: by `--columns`, by their names, or by their place."""

import re
import statistics
from dataclasses import dataclass

from stream_rec.events import names, times
from stream_rec.events.checks import InvalidField
from stream_rec.events.columns import KIND_ROLES, Columns, Doubt, is_number, mostly
from stream_rec.events.names import key

from .delimited import Row, usual_width
from .tables import Table

TITLE_ROWS = 50  # how far down the header may be
ROLES = ("user", "item", "rating", "timestamp", "guest", *KIND_ROLES)


@dataclass(frozen=True)
class Layout:
    """The names that one kind of file may use, and what the user has said of this one."""

    known: names.Names
    told: dict[str, str]  # role: a column's name, its number from 1, or nothing for "none"
    complete: bool = False  # the roles that were not told are absent

    @classmethod
    def of(cls, columns: str | None) -> "Layout":
        """Read `--columns`: every column in order, or `role=column` for some of them."""
        parts = [part.strip() for part in columns.split(",")] if columns else []
        by_name = all("=" in part for part in parts)
        pairs = [
            part.split("=", 1) if by_name else [part, str(at + 1)]
            for at, part in enumerate(parts)
            if part not in ("-", "_", "")
        ]
        told = {role.strip().lower(): name.strip() for role, name in pairs}
        if len(told) < len(pairs) or not set(told) <= set(ROLES):
            rule = f"must name {', '.join(ROLES[:7])} once at most, and any other column -"
            raise InvalidField("--columns", columns, rule)
        return cls(names.INTERACTIONS, told, complete=not by_name)

    def find_header(self, rows: list[Row]) -> tuple[int, Row | None]:
        """Return how many rows come before the data, and the header among them if there is one."""
        width = usual_width(rows)
        for at, row in enumerate(rows[:TITLE_ROWS]):
            if self._is_header(row, width):
                return at + 1, row
        start = next((at for at, row in enumerate(rows) if _fills(row, width)), 0)
        first, body = rows[start], [row for row in rows[start + 1 :] if len(row) == width]
        if body and not any(map(_is_value, first)):
            columns = ([cell for cell in column if cell] for column in zip(*body, strict=True))
            if any(mostly(_is_value, column) for column in columns):
                return start + 1, first
        return start, None

    def interactions(self, table: Table) -> Columns:
        told = {role: _find(table, role, name) for role, name in self.told.items()}
        columns = Columns(table.header, table.sample, told)
        if len(set(columns.roles.values())) < len(columns.roles):
            raise ValueError("cannot have one column in two roles; check --columns")
        if not self.complete:
            columns.take_interactions()
            if not table.header:
                self._take_by_place(table, columns)
        for role in ("user", "item"):
            if role not in columns.roles:
                raise Doubt(f"has no column that is known to be the {role}", role)
        if table.header and not self.complete:
            columns.check_nothing_is_dropped()
        return columns

    def _is_header(self, row: Row, width: int) -> bool:
        keys = set(map(key, row))
        told = {key(name) for name in self.told.values() if name and not name.isdigit()}
        known = {role for role, spellings in self.known.items() if keys.intersection(spellings)}
        enough = len(known) >= min(2, width) and bool(known & {"user", "item"})
        has_room = sum(map(_is_value, row)) <= len(row) - len(known)
        return (told <= keys if told else enough) and has_room

    def _take_by_place(self, table: Table, columns: Columns) -> None:
        """With no header, what is left must be the user, the item and perhaps the rating."""
        sample = table.sample
        free = [at for at in columns.free if sample[at]]
        wanted = list(filter(columns.is_open, ("user", "item", "rating")))
        if len(free) == 4 and not columns.roles and len(set(sample[3])) > len(set(sample[2])):
            wanted.append("timestamp")  # MovieLens's order, with a counter for a clock
        if wanted and len(free) > len(wanted) + list(self.told.values()).count(""):
            raise Doubt(f"has {len(sample)} columns and no header", wanted[0])
        placed = dict(zip(wanted, free, strict=False))
        if (at := placed.get("rating")) is not None:
            if not table.rows(f"FROM cells WHERE c{at} <> '0' LIMIT 1"):
                del placed["rating"]  # nobody gives everything the worst rating
            elif _looks_like_counts(sample[at]):
                raise columns.perhaps(at, "rating", ", or a count of plays or visits")
        columns.roles |= placed


def _looks_like_counts(cells: list[str]) -> bool:
    """Most counts are small and a few are large. Ratings gather in the middle or at the top."""
    counts = [int(cell[:18]) for cell in cells if re.fullmatch("[0-9]+", cell)]
    if len(counts) < max(len(cells), 3) or max(counts) == 1:
        return False
    return statistics.median(counts) <= max(counts) / 4


def _find(table: Table, role: str, name: str) -> int | None:
    header = table.header or []
    if not name:
        return None
    if name in header:
        return header.index(name)
    if name.isdecimal() and 1 <= int(name) <= len(table.sample):
        return int(name) - 1
    if key(name) in (keys := list(map(key, header))):
        return keys.index(key(name))
    raise Doubt(f"has no column {name!r}", role)


def _fills(row: Row, width: int) -> bool:
    """Whether the row belongs to the table: a spreadsheet pads its title with empty cells."""
    return len(row) >= width and sum(map(bool, row)) >= min(2, width) and row[0][:1] != "#"


def _is_value(cell: str) -> bool:
    return is_number(cell) or times.is_moment(cell)
