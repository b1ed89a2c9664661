"""Which column is which: by `--columns`, by the header's names, or by what the cells hold."""

import re
from dataclasses import dataclass

from stream_rec.events.checks import InvalidField

from . import times
from .delimited import Row, usual_width
from .tables import Table
from .values import is_number, mostly

Roles = dict[str, int]
TITLE_ROWS = 50  # how far down the header may be


def _ids(nouns: str) -> list[str]:
    """Any noun's id goes before a bare noun: `movie_id` is the item, and `movie` its title."""
    endings = ("id", "ids", "uuid", "idx", "key", "no", "nr", "number", "code", "")
    names = [noun + ending for ending in endings for noun in nouns.split()]
    return [*(f"id{noun}" for noun in nouns.split()), *names]


USERS = _ids(
    "user customer cust visitor member client reviewer buyer shopper account person profile "
    "viewer reader listener player subscriber rater"
)
ITEMS = _ids(
    "item movie product film book article sku asin isbn stock track song video game anime "
    "recipe business content show listing course app beer wine joke restaurant hotel artist"
)
# For each role the names that a column may have, the likeliest first.
RATINGS_NAMES = {
    "user": [*USERS, "uid", "username", "customername", "email", "sessionid", "session"],
    "item": [
        *ITEMS,
        "iid",
        "parentasin",
        "productsku",
        "movietitle",
        "productname",
        "itemname",
        "title",
    ],
    "rating": re.findall(
        r"\w+",
        """rating ratings stars star starrating userrating myrating yourrating bookrating
        movierating productrating ratingvalue reviewrating overall overallrating score userscore
        reviewscore rate grade vote""",
    ),
    "timestamp": re.findall(
        r"\w+",
        """timestamp ts datetime eventtime eventtimestamp unixtime unixreviewtime ratedat
        ratingdate daterated date time createdat created when day epoch timestampms""",
    ),
}
_AN_ID = re.compile("(id|no|nr|number|code|sku|ean|upc|isbn|phone|key|hash|order|invoice)$")
_A_TIME = re.compile(r"(?i)time|date|(ed|_)_?(at|on)$|_ts$|epoch|^t$")
_A_DURATION = re.compile("(?i)duration|length|spent|watch|play|run")
_A_RATING = re.compile(
    "rating|stars|score|points|^value|^weight$|^label$|^liked?$|bewertung|sterne|^not[ea]$|^r$"
)


@dataclass(frozen=True)
class Layout:
    """The names that one kind of file may use, and what the user has said of this one."""

    names: dict[str, list[str]]
    required: tuple[str, ...]
    told: dict[str, str]  # role: a column's name, its number from 1, or nothing for "none"
    complete: bool = False  # the roles that were not told are absent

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

    def roles(self, table: Table) -> Roles:
        """The roles that the user or the header gives."""
        roles = {role: _find(table, name) for role, name in self.told.items() if name}
        keys = [key(name) for name in table.header or ()]
        for role in () if self.complete else self.names:
            free = [k for at, k in enumerate(keys) if at not in roles.values()]
            name = _best_name(self.names[role], free)
            if name and role not in self.told:
                if free.count(name) > 1:
                    raise doubt(table, f"has two columns named {name!r}", role)
                roles[role] = keys.index(name)
        return roles

    def _is_header(self, row: Row, width: int) -> bool:
        keys = set(map(key, row))
        told = {key(name) for name in self.told.values() if name and not name.isdigit()}
        known = [role for role, names in self.names.items() if keys.intersection(names)]
        enough = len(known) >= min(2, width) and not keys.isdisjoint(self.names["item"] + USERS)
        return (told <= keys if told else enough) and sum(map(_is_value, row)) <= len(row) - len(
            known
        )


def ratings_layout(columns: str | None) -> Layout:
    """Read `--columns`: every column in order, or `role=column` for some of them."""
    parts = [part.strip() for part in columns.split(",")] if columns else []
    by_name = all("=" in part for part in parts)
    pairs = [
        part.split("=", 1) if by_name else [part, str(at + 1)]
        for at, part in enumerate(parts)
        if part not in ("-", "_", "")
    ]
    told = {role.strip().lower(): name.strip() for role, name in pairs}
    if len(told) < len(pairs) or not set(told) <= set(RATINGS_NAMES):
        rule = "must name user, item, rating and timestamp once at most, and any other column -"
        raise InvalidField("--columns", columns, rule)
    return Layout(RATINGS_NAMES, ("user", "item"), told, complete=not by_name)


def ratings_roles(table: Table, layout: Layout) -> Roles:
    roles = layout.roles(table)
    if not layout.complete:
        roles |= _timestamp(table, roles) if "timestamp" not in layout.told else {}
        roles |= _clock(table, roles)
        roles |= {} if table.header else _by_place(table, roles, layout)
    for role in layout.required:
        if role not in roles:
            raise doubt(table, f"has no column that is known to be the {role}", role)
    if not (layout.complete or "rating" in roles or "rating" in layout.told):
        _check_no_rating(table, roles)
    if len(set(roles.values())) < len(roles):
        raise ValueError("cannot have one column in two roles; check --columns")
    return roles


def doubt(table: Table, what: str, role: str) -> ValueError:
    titles = ", ".join(table.title(at) for at in range(len(table.sample))[:12])
    return ValueError(
        f"{what} (it has {titles}); pass --columns {role}=NAME or {role}=NUMBER, "
        "or name all in order, such as --columns user,item,-,rating,timestamp"
    )


def key(name: str) -> str:
    """`User-ID`, `userId`, `user_id:token` and `User ID (hashed)` are one name."""
    return re.sub(r"[\W_]", "", re.sub(r"(?<=.)(:.*|\(.*\)|\[.*\])$", "", name)).casefold()


def _best_name(names: list[str], keys: list[str]) -> str | None:
    """A known name, or else the only one that ends in a known id: `hashed_user_id`."""
    ids = tuple(name for name in names if name.endswith(("id", "sku")) and len(name) > 5)
    ending = [key for key in keys if key.endswith(ids)]
    return next((name for name in names if name in keys), ending[0] if len(ending) == 1 else None)


def _timestamp(table: Table, roles: Roles) -> Roles:
    """Find the times by their look, unless the header names a column that looks right."""
    named = table.sample[roles["timestamp"]] if "timestamp" in roles else []
    if mostly(times.looks_like_time, named):
        return {}
    free = [at for at in range(len(table.sample)) if at not in roles.values()]
    dates = [at for at in free if mostly(times.looks_like_time, table.sample[at])]
    numbers = [at for at in dates if mostly(is_number, table.sample[at])]  # these may be ids
    if names := table.header:
        dates = [at for at in dates if at not in numbers or not _AN_ID.search(key(names[at]))]
        if len(dates) == 1 and dates[0] in numbers and not _A_TIME.search(names[dates[0]]):
            raise _perhaps(table, dates[0], "timestamp")
    elif len(table.sample) < 4 or len(dates) > 1:
        dates = [at for at in dates if at not in numbers or at >= 2]
    if len(dates) + mostly(is_number, named) > 1:
        raise doubt(table, "has several columns of times", "timestamp")
    return {"timestamp": dates[0]} if dates else {}


def _clock(table: Table, roles: Roles) -> Roles:
    """The time of day, where it has a column of its own beside the date."""
    if "timestamp" not in roles or any(":" in cell for cell in table.sample[roles["timestamp"]]):
        return {}
    free = [at for at in range(len(table.sample)) if at not in roles.values()]
    clocks = [at for at in free if mostly(times.is_clock, table.sample[at])]
    clocks = [at for at in clocks if not _A_DURATION.search(table.title(at))]
    return {"clock": clocks[0]} if len(clocks) == 1 else {}


def _by_place(table: Table, roles: Roles, layout: Layout) -> Roles:
    """With no header, what is left must be the user, the item and perhaps the rating."""
    free = [at for at, cells in enumerate(table.sample) if cells and at not in roles.values()]
    wanted = [role for role in ("user", "item", "rating") if role not in layout.told]
    if len(free) == 4 and not roles and len(set(table.sample[3])) > len(set(table.sample[2])):
        wanted.append("timestamp")  # MovieLens's order, with a counter for a clock
    if len(free) > len(wanted) + list(layout.told.values()).count("") and wanted:
        raise doubt(table, f"has {len(table.sample)} columns and no header", wanted[0])
    return dict(zip(wanted, free, strict=False))


def _check_no_rating(table: Table, roles: Roles) -> None:
    """Ratings that were taken for views would count every dislike as a like."""
    for at, name in enumerate(table.header or ()):
        numeric = mostly(is_number, table.sample[at])
        if numeric and at not in roles.values() and _A_RATING.search(key(name)):
            raise _perhaps(table, at, "rating")


def _perhaps(table: Table, column: int, role: str) -> ValueError:
    return ValueError(
        f"has a column {table.title(column)} that may be the {role}; pass "
        f"--columns {role}={column + 1} if it is, or --columns {role}= if there is none"
    )


def _find(table: Table, name: str) -> int:
    keys = [key(title) for title in table.header or ()]
    if name in (table.header or ()):
        return (table.header or []).index(name)
    if name.isdecimal() and 1 <= int(name) <= len(table.sample):
        return int(name) - 1
    if key(name) in keys:
        return keys.index(key(name))
    raise doubt(table, f"has no column {name!r}", "user")


def _fills(row: Row, width: int) -> bool:
    """Whether the row belongs to the table: a spreadsheet pads its title with empty cells."""
    return len(row) >= width and sum(map(bool, row)) >= min(2, width) and row[0][:1] != "#"


def _is_value(cell: str) -> bool:
    return is_number(cell) or times.looks_like_time(cell)
