"""A file's header, and its columns' roles: by `--columns`, by their names, or by their place."""

import re
import statistics

from stream_rec.events import names, times
from stream_rec.events.checks import InvalidField
from stream_rec.events.columns import KIND_ROLES, TIME_ROLES, Ambiguity, Columns, is_number, mostly
from stream_rec.events.names import key

from .delimited import Row, usual_width
from .tables import SourceTable

GivenRoles = dict[str, str]  # role: a column's name, its number from 1, or nothing for "none"
TITLE_ROWS = 50  # how far down the header may be
ROLES = ("user", "item", "rating", "timestamp", "guest", *KIND_ROLES)


def parse_flag(columns: str | None) -> GivenRoles:
    """Read `--columns`: every column in order, or `role=column` for some of them."""
    parts = [part.strip() for part in columns.split(",")] if columns else []
    if in_order := not all("=" in part for part in parts):
        parts = [f"{role}={at}" for at, role in enumerate(parts, 1) if role not in ("-", "_", "")]
    pairs = (part.partition("=") for part in parts)
    given = {role.strip().lower(): name.strip() for role, _, name in pairs}
    if len(given) < len(parts) or not set(given) <= set(ROLES):
        rule = f"must name {', '.join(ROLES[:7])} once at most, and any other column -"
        raise InvalidField("--columns", columns, rule)
    return dict.fromkeys((*ROLES, *TIME_ROLES), "") | given if in_order else given


def find_header(known: names.Names, given: GivenRoles, rows: list[Row]) -> tuple[int, Row | None]:
    """Return how many rows come before the data, and the header among them if there is one."""
    width = usual_width(rows)
    wanted = {key(name) for name in given.values() if name and not name.isdigit()}
    for at, row in enumerate(rows[:TITLE_ROWS]):
        keys = set(map(key, row))
        roles = {role for role, spellings in known.items() if keys.intersection(spellings)}
        enough = len(roles) >= min(2, width) and roles & {"user", "item"}
        has_room = sum(map(_is_value, row)) <= len(row) - len(roles)
        if (wanted <= keys if wanted else enough) and has_room:
            return at + 1, row
    start = next((at for at, row in enumerate(rows) if _fills(row, width)), 0)
    first, body = rows[start], [row for row in rows[start + 1 :] if len(row) == width]
    is_named = bool(body) and key(first[0]) in known["item"]  # such as `sku,brand` over text
    has_values = (mostly(_is_value, list(filter(None, cells))) for cells in zip(*body, strict=True))
    if not any(map(_is_value, first)) and (is_named or any(has_values)):
        return start + 1, first
    return start, None


def interactions(table: SourceTable, given: GivenRoles) -> Columns:
    """Settle the roles, or name the `--columns` that would."""
    try:
        places = {role: _find(table, role, name) if name else None for role, name in given.items()}
        columns = Columns(table.header, table.sample, places)
        if len(set(columns.roles.values())) < len(columns.roles):
            raise ValueError("cannot have one column in two roles; check --columns")
        columns.take_interactions()
        if not table.header:
            _take_by_place(table, columns, skipped=list(given.values()).count(""))
        for role in ("user", "item"):
            if role not in columns.roles:
                raise Ambiguity(f"has no column that is known to be the {role}", role)
        if table.header:
            columns.check_nothing_is_dropped()
    except Ambiguity as error:
        raise ValueError(f"{error}{_advice(table, error)}") from None
    return columns


def _advice(table: SourceTable, error: Ambiguity) -> str:
    flag = f"--columns {error.role}="
    if error.column is not None:
        advice = error.advice or f"pass {flag}{error.column + 1} if it is"
        return f"; {advice}, or pass {flag} to read the file with no {error.role}"
    in_order = "or name all in order, such as --columns user,item,-,rating,timestamp"
    has = f" (it has {', '.join(repr(n[:40]) for n in table.header[:12])})" if table.header else ""
    return f"{has}; pass {flag}NAME or {flag}NUMBER, {in_order}"


def _take_by_place(table: SourceTable, columns: Columns, skipped: int) -> None:
    """With no header, what is left must be the user, the item and perhaps the rating."""
    sample = table.sample
    free = [at for at in columns.free if sample[at]]
    wanted = list(filter(columns.is_open, ("user", "item", "rating")))
    if len(free) == 4 and not columns.roles and len(set(sample[3])) > len(set(sample[2])):
        wanted.append("timestamp")  # MovieLens's order, with a counter for a clock
    if wanted and len(free) > len(wanted) + skipped:
        raise Ambiguity(f"has {len(sample)} columns and no header", wanted[0])
    columns.roles |= zip(wanted, free, strict=False)
    if "rating" in wanted and (at := columns.roles.get("rating")) is not None:
        if not table.rows(f"FROM cells WHERE c{at} <> '0' LIMIT 1"):
            del columns.roles["rating"]  # nobody gives everything the worst rating
        elif _looks_like_counts(sample[at]):
            raise columns.may_be(at, "rating", ", or a count of plays or visits")


def _looks_like_counts(cells: list[str]) -> bool:
    """Most counts are small and a few are large. Ratings gather in the middle or at the top."""
    counts = [int(cell[:18]) for cell in cells if re.fullmatch("[0-9]+", cell)]
    if len(counts) < max(len(cells), 3) or max(counts) == 1:
        return False
    return statistics.median(counts) <= max(counts) / 4


def _find(table: SourceTable, role: str, name: str) -> int:
    header, numbers = table.header or [], [str(at + 1) for at in range(len(table.sample))]
    for spelling, known in ((name, header), (name, numbers), (key(name), list(map(key, header)))):
        if spelling in known:
            return known.index(spelling)
    raise Ambiguity(f"has no column {name!r}", role)


def _fills(row: Row, width: int) -> bool:
    """Whether the row belongs to the table: a spreadsheet pads its title with empty cells."""
    return len(row) >= width and sum(map(bool, row)) >= min(2, width) and row[0][:1] != "#"


def _is_value(cell: str) -> bool:
    return is_number(cell) or times.is_moment(cell)
