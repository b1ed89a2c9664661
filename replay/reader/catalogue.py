"""A catalogue file, as the columns that `set_items` takes."""

import json
import re
from typing import Any

from stream_rec.events import limits, names
from stream_rec.events.columns import FLAGS, Columns, Roles, is_number, mostly

from . import sources, summary, values
from .columns import Layout
from .ratings import RatingsFile
from .tables import Table

NO_CATEGORY = ("(no genres listed)", "unknown")
# MovieLens 100K's u.item ends in one 0 or 1 for each of these.
GENRES = re.findall(
    r"\S+",
    """unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy
    Film-Noir Horror Musical Mystery Romance Sci-Fi Thriller War Western""",
)
_BEFORE_GENRES = 5


def read_items(
    source: sources.Source,
    quiet: bool = False,
    encoding: str | None = None,
    integer_ids: bool = False,
    of: RatingsFile | None = None,
) -> dict[str, list[Any]]:
    """Read a catalogue, and print what was understood and how well it fits the events `of`."""
    table = Table(source, sources.CATALOGUE, Layout(names.CATALOGUE, {}).find_header, encoding)
    with table.named_errors():
        columns = Columns(table.header, table.sample, {} if table.header else _by_place(table))
        columns.take_named(names.CATALOGUE)
        if "item" not in columns.roles:
            titles = ", ".join(map(columns.title, range(len(table.sample))[:12]))
            raise ValueError(f"has no column of item ids (it has {titles}); name one 'item'")
        _parse(table, columns.roles, integer_ids)
        refused = summary.refusal_lines(summary.refusals(table))
        rows = table.rows(
            "SELECT item, title, categories, hidden FROM parsed WHERE problem IS NULL"
        )
        if not rows:
            raise ValueError(f"has no usable row. {'; '.join(refused)}")
    frame = _frame(rows, _separator(table, columns.roles, rows))
    if not quiet:
        read_as = "MovieLens's item, title and genre flags" if _has_genre_flags(table) else None
        facts = [("columns", read_as or summary.columns(columns))]
        facts += summary.float_ids(table, "parsed", "item")
        facts += [("matches", _matches(frame["item"], of.items()))] if of else []
        facts += [("refused", line) for line in refused]
        summary.show(table, summary.counted(len(frame["item"]), "item"), facts)
    return {role: cells for role, cells in frame.items() if role in columns.roles}


def _matches(described: list[str], used: list[str]) -> str:
    if shared := len(set(described).intersection(used)):
        return f"{shared:,} of the {summary.counted(len(used), 'item')} in the events"
    return f"none of the events' items: they have ids such as {used[0]!r}, not {described[0]!r}"


def _by_place(table: Table) -> Roles:
    if _has_genre_flags(table):
        return {"item": 0, "title": 1, "categories": _BEFORE_GENRES}
    filled = [at for at, cells in enumerate(table.sample) if cells]
    if len(filled) > 3 or any(mostly(is_number, table.sample[at]) for at in filled[1:2]):
        raise ValueError("needs a header that names its columns: item, title, categories, hidden")
    return dict(zip(names.CATALOGUE, filled, strict=False))


def _has_genre_flags(table: Table) -> bool:
    flags = table.sample[_BEFORE_GENRES:]
    return not table.header and len(flags) == len(GENRES) and set().union(*flags) <= {"0", "1"}


def _parse(table: Table, roles: Roles, integer_ids: bool) -> None:
    cell = dict.fromkeys(names.CATALOGUE, "NULL::VARCHAR") | {
        role: f"c{at}" for role, at in roles.items()
    }
    if _has_genre_flags(table):
        flags = enumerate(map(values.quoted, GENRES), _BEFORE_GENRES)
        named = ", ".join(f"CASE c{at} WHEN '1' THEN {genre} END" for at, genre in flags)
        cell["categories"] = f"concat_ws('|', {named})"
    header = values.quoted(table.header[roles["item"]]) if table.header else "NULL"
    problems = [
        (f"item = {header}", summary.HEADER),
        *values.id_problems("item"),
        (f"hidden NOT IN {tuple(FLAGS)}", "is neither hidden nor not: write true or false"),
    ]
    table.db.execute(f"""
        CREATE TABLE parsed AS SELECT *,
            coalesce(overflow, {values.first_problem(problems)}) AS problem,
            left(concat_ws(', ', item, title), 60) AS shown
        FROM (
            SELECT overflow, {values.identifier(cell["item"], integer_ids)} AS item,
                left({cell["title"]}, {limits.TITLE_LENGTH}) AS title,
                {values.present(cell["categories"])} AS categories,
                lower({values.present(cell["hidden"])}) AS hidden
            FROM cells WHERE coalesce({", ".join(cell.values())}, overflow) IS NOT NULL)""")


def _separator(table: Table, roles: Roles, rows: list[tuple[Any, ...]]) -> str:
    """What parts a cell's categories. RecBole marks lists that are cut at spaces `:token_seq`."""
    cells = [categories for _, _, categories, _ in rows if categories]
    if cells and table.header and table.header[roles["categories"]].endswith("_seq"):
        return " "
    return next((s for s in "|;," if any(s in c and c[0] != "[" for c in cells)), "|")


def _frame(rows: list[tuple[Any, ...]], separator: str) -> dict[str, list[Any]]:
    """One entry an item. Several rows of one item pool their categories, as a join lists them."""
    titles: dict[str, str] = {}
    hidden: dict[str, bool] = {}
    names: dict[str, list[str]] = {}
    for item, title, categories, flag in rows:
        names.setdefault(item, []).extend(_categories(categories or "", separator))
        titles |= {item: title} if title else {}
        hidden |= {item: FLAGS[flag]} if flag else {}
    return {
        "item": list(names),
        "title": [titles.get(item) for item in names],
        "categories": [list(dict.fromkeys(some))[: limits.CATEGORIES] for some in names.values()],
        "hidden": [hidden.get(item) for item in names],
    }


def _categories(cell: str, separator: str) -> list[str]:
    names = _listed(cell) if cell[:1] + cell[-1:] in ("[]", "{}") else cell.split(separator)
    tidy = (name.strip()[: limits.ID_LENGTH] for name in names)
    return [name for name in tidy if name and name not in NO_CATEGORY]


def _listed(cell: str) -> list[str]:
    """A list as JSON, Python or PostgreSQL prints it."""
    try:
        entries = [e.get("name") if isinstance(e, dict) else e for e in json.loads(cell)]
        return [str(entry) for entry in entries if entry is not None]
    except (ValueError, RecursionError):
        parts = re.findall(r"""\s*(?:'([^']*)'|"([^"]*)"|([^,]+))""", cell[1:-1])
        return ["".join(part) for part in parts]
