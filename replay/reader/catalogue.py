"""A catalogue file, as the columns that `set_items` takes."""

import json
from collections import Counter
from typing import Any

from stream_rec.events import attributes, limits, names, times
from stream_rec.events.columns import FLAGS, Columns, Roles, is_number, mostly

from . import cells, sources, summary, values
from .cells import Cells
from .columns import Layout
from .ratings import RatingsFile
from .tables import Table

NO_CATEGORY = ("(no genres listed)", "unknown")
# MovieLens 100K's u.item ends in one 0 or 1 for each of these.
GENRES = """unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy
    Film-Noir Horror Musical Mystery Romance Sci-Fi Thriller War Western""".split()  # noqa: SIM905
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
        texts = _parse(table, columns.roles, integer_ids)
        refused = summary.refusal_lines(summary.refusals(table))
        if not texts:
            raise ValueError(f"has no usable row. {'; '.join(refused)}")
        fields = {r: _read(r, texts[at], columns.title(at)) for r, at in columns.roles.items()}
    if "description" in fields:  # some shops have no other title
        fields.setdefault("title", _read("title", fields["description"]))
    header = table.header or []
    others = {header[at]: cells.typed(texts[at]) for at in columns.free if header and header[at]}
    if others or "attributes" in fields:
        given = fields.get("attributes") or [{}] * len(fields["item"])
        rows = zip(given, *others.values(), strict=True)
        fields["attributes"] = [dict(zip(others, row, strict=True)) | own for own, *row in rows]
    frame = _pooled(fields)
    left_out = Counter(
        name for some in frame.get("attributes", ()) for name in attributes.fit(some)
    )
    if not quiet:
        read_as = "MovieLens's item, title and genre flags" if _has_genre_flags(table) else None
        facts = [
            ("columns", read_as or summary.columns(columns, "attributes" if header else "ignored"))
        ]
        facts += summary.float_ids(table, "parsed", "item")
        facts += [("matches", _matches(frame["item"], of.items()))] if of else []
        for name, count in left_out.most_common(8):
            refused += [f"{summary.counted(count, 'value')} of {name!r}: too long or too many"]
        facts += [("refused", line) for line in refused]
        summary.show(table, summary.counted(len(frame["item"]), "item"), facts)
    return frame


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
    return dict(zip(("item", "title", "categories"), filled, strict=False))


def _has_genre_flags(table: Table) -> bool:
    flags = table.sample[_BEFORE_GENRES:]
    return not table.header and len(flags) == len(GENRES) and set().union(*flags) <= {"0", "1"}


def _parse(table: Table, roles: Roles, integer_ids: bool) -> list[Cells]:
    """The columns of the rows that are usable. The others stay in the table `parsed`."""
    sql = [values.present(f"c{at}", "NaN", "nan") for at in range(len(table.sample))]
    if "title" in roles:
        sql[roles["title"]] = f"c{roles['title']}"  # a film may be called None
    if _has_genre_flags(table):
        flags = enumerate(map(values.quoted, GENRES), _BEFORE_GENRES)
        named = ", ".join(f"CASE c{at} WHEN '1' THEN {genre} END" for at, genre in flags)
        sql[_BEFORE_GENRES] = f"concat_ws('|', {named})"
    header = values.quoted(table.header[roles["item"]]) if table.header else "NULL"
    problems = [(f"item = {header}", summary.HEADER), *values.id_problems("item")]
    if "hidden" in roles:
        is_odd = f"lower({sql[roles['hidden']]}) NOT IN {tuple(FLAGS)}"
        problems += [(is_odd, "is neither hidden nor not: write true or false")]
    used = ", ".join(f"c{at}" for at in roles.values())
    table.db.execute(f"""
        CREATE TABLE parsed AS
        SELECT *, {values.identifier(f"c{roles['item']}", integer_ids)} AS item,
            coalesce(overflow, {values.first_problem(problems)}) AS problem,
            left(concat_ws(', ', {used}), 60) AS shown
        FROM cells WHERE coalesce({used}, overflow) IS NOT NULL""")
    sql = ["item" if at == roles["item"] else f"nfc_normalize({c})" for at, c in enumerate(sql)]
    rows = table.rows(f"SELECT {', '.join(sql)} FROM parsed WHERE problem IS NULL")
    return list(map(list, zip(*rows, strict=True)))


def _read(role: str, texts: Cells, title: str = "") -> list[Any]:
    if role == "categories":  # RecBole's `:token_seq` says that spaces part them
        found = cells.lists(texts, " " if title.endswith(":token_seq'") else "|;,")
        return [[n[: limits.ID_LENGTH] for n in some if n not in NO_CATEGORY] for some in found]
    order = times.date_order(filter(None, texts)) if role == "expires" else None
    read: Any = {
        "item": str,
        "title": lambda text: text[: limits.TITLE_LENGTH],
        "description": lambda text: text[: limits.DESCRIPTION_LENGTH],
        "hidden": lambda text: FLAGS[text.lower()],
        "expires": lambda text: attributes.check_expiry(
            times.from_spreadsheet(text) or text, order
        ),
        "attributes": lambda text: json.loads(text) if text[:2] == '{"' else {role: text},
    }[role]
    return [read(text) if text else {} if role == "attributes" else None for text in texts]


def _pooled(fields: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """One entry an item. Several rows of one item pool their categories, as a join lists them."""
    frame = {}
    for role, column in fields.items():
        pool: dict[str, Any] = {}
        for item, value in zip(fields["item"], column, strict=True):
            if role == "categories":
                value = list(dict.fromkeys(pool.get(item, []) + value))[: limits.CATEGORIES]
            elif role == "attributes":
                value = pool.get(item, {}) | {k: v for k, v in value.items() if v is not None}
            pool[item] = pool.get(item) if value is None else value
        frame[role] = list(pool.values())
    return frame
