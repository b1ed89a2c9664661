"""A catalogue file, as the columns that `set_items` takes."""

import json
import re
from collections import Counter
from functools import partial
from itertools import chain, compress
from typing import Any

from stream_rec.events import attributes, limits, names
from stream_rec.events.columns import FLAGS, Columns, is_number, mostly
from stream_rec.events.times import from_spreadsheet
from stream_rec.text import counted

from . import sources, summary, times, values
from .columns import find_header
from .ratings import RatingsFile
from .tables import SourceTable

NO_CATEGORY = ("(no genres listed)", "unknown")
# MovieLens 100K's u.item ends in one 0 or 1 for each of these.
GENRES = """unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy
    Film-Noir Horror Musical Mystery Romance Sci-Fi Thriller War Western""".split()  # noqa: SIM905
_BEFORE_GENRES = 5
_LONGEST = {"title": limits.TITLE_LENGTH, "description": limits.DESCRIPTION_LENGTH}
_SPACES = re.compile(r"[\s'’$€£¥₹￥￡円元]")  # and signs of currency
_NARROW = str.maketrans("，．＋－−０１２３４５６７８９", ",.+--0123456789")
_WITH_POINT = re.compile(r"[-+]?(\d{1,3}(,\d{3})+|\d*)(\.\d+)?(?<=\d)([eE][-+]\d\d?)?")
_WITH_COMMA = re.compile(r"[-+]?(\d{1,3}(\.\d{3})+|\d+)(,\d+)?")
_A_CODE = re.compile(r"0\d|\d{16}")  # as a number it would lose digits


def read_items(
    source: sources.Source,
    quiet: bool = False,
    encoding: str | None = None,
    integer_ids: bool = False,
    date_order: str | None = None,
    of: RatingsFile | None = None,
) -> dict[str, list[Any]]:
    """Read a catalogue, and print what was understood and how well it fits the events `of`."""
    header = partial(find_header, names.CATALOGUE, {})
    table = SourceTable(source, sources.CATALOGUE, header, encoding)
    with table.named_errors():
        columns = Columns(table.header, table.sample, {})
        texts = _parse(table, columns, integer_ids)
        fields = {
            role: _read(role, texts[at], columns.title(at), date_order)
            for role, at in columns.roles.items()
        }
    if "description" in fields:  # some shops have no other title
        fields.setdefault("title", _read("title", texts[columns.roles["description"]]))
    named = {table.header[at]: at for at in columns.free if table.header and table.header[at]}
    if others := {name: _typed(texts[at]) for name, at in named.items()}:
        given = fields.get("attributes") or [{}] * len(fields["item"])
        rows = zip(given, *others.values(), strict=True)
        fields["attributes"] = [dict(zip(others, row, strict=True)) | own for own, *row in rows]
    frame = {role: _pooled(role, fields["item"], column) for role, column in fields.items()}
    dropped = Counter(chain(*map(attributes.drop_invalid, frame.get("attributes", ()))))
    for name, count in dropped.most_common(8):
        table.note("refused", f"{counted(count, 'value')} of {name!r}: too long or too many")
    if of:
        table.note("matches", _matches(frame["item"], of))
    if not quiet:
        summary.show(table, counted(len(frame["item"]), "item"))
    return frame


def _matches(described: list[str], events: RatingsFile) -> str:
    used = events.table.column("SELECT item FROM events GROUP BY item ORDER BY min(rowid)")
    if shared := len(set(described).intersection(used)):
        return f"{shared:,} of the {counted(len(used), 'item')} in the events"
    return f"none of the events' items: they have ids such as {used[0]!r}, not {described[0]!r}"


def _parse(table: SourceTable, columns: Columns, integer_ids: bool) -> list[list[str]]:
    """Give the columns their roles, and return their cells in the rows that are usable."""
    flags = table.sample[_BEFORE_GENRES:]
    if not table.header and len(flags) == len(GENRES) and set().union(*flags) <= {"0", "1"}:
        columns.roles |= {"item": 0, "title": 1, "categories": _BEFORE_GENRES}
        table.note("columns", "MovieLens's item, title and genre flags")
        texts = _usable(table, columns, integer_ids)
        rows = zip(*texts[_BEFORE_GENRES:], strict=True)
        genres = ["|".join(compress(GENRES, map("1".__eq__, row))) for row in rows]
        return [*texts[:_BEFORE_GENRES], genres]
    columns.take_named(names.CATALOGUE)
    if not table.header:
        filled = [at for at in columns.free if table.sample[at]]
        if len(filled) > 3 or any(columns.holds(at, is_number) for at in filled[1:2]):
            raise ValueError("needs a header that names its columns: item, title, categories")
        columns.roles |= zip(("item", "title", "categories"), filled, strict=False)
    if "item" not in columns.roles:
        raise ValueError(f"has no column of item ids ({summary.columns(columns)}); name one 'item'")
    table.note("columns", summary.columns(columns, "attributes" if table.header else "ignored"))
    return _usable(table, columns, integer_ids)


def _usable(table: SourceTable, columns: Columns, integer_ids: bool) -> list[list[str]]:
    roles, raw = columns.roles, [f"c{at}" for at in range(len(table.sample))]
    sql = [f"nfc_normalize(identifier({cell}, false))" for cell in raw]
    sql[roles["item"]] = "item"
    if "title" in roles:
        sql[roles["title"]] = f"nfc_normalize(c{roles['title']})"  # a film may be called None
    problems = [("shown = ''", values.BLANK), *values.id_problems(columns, "item")]
    if "title" in roles:
        is_total = f"lower(item) SIMILAR TO '(grand |sub)?totals?:?' AND c{roles['title']} IS NULL"
        problems += [(is_total, "is a spreadsheet's total")]
    if "hidden" in roles:
        is_odd = f"lower({sql[roles['hidden']]}) NOT IN {tuple(FLAGS)}"
        problems += [(is_odd, "is neither hidden nor not: write true or false")]
    table.db.execute(f"""
        CREATE TABLE parsed AS SELECT *, identifier(c{roles["item"]}, {integer_ids}) AS item,
            left(concat_ws(', ', {", ".join(raw)}), 60) AS shown,
            coalesce(overflow, {values.first_problem(problems)}) AS problem FROM cells""")
    summary.refusals(table, columns, "has no item")  # some shops give each picture a row
    rows = table.rows(f"SELECT {', '.join(sql)} FROM parsed WHERE problem IS NULL")
    return [[cell or "" for cell in column] for column in zip(*rows, strict=True)]


def _read(role: str, texts: list[str], title: str = "", order: str | None = None) -> list[Any]:
    if role == "categories":  # RecBole's `:token_seq` says that spaces part them
        found = _lists(texts, " " if title.endswith(":token_seq'") else "|;,")
        return [[n[: limits.ID_LENGTH] for n in some if n not in NO_CATEGORY] for some in found]
    if role == "expires":
        expiry = partial(attributes.check_expiry, order=times.date_order(texts, order))
        return [expiry(from_spreadsheet(text) or text) if text else None for text in texts]
    if role == "hidden":
        return [FLAGS.get(text.lower()) for text in texts]
    if role == "attributes":
        return [json.loads(text) if text[:2] == '{"' else {role: text or None} for text in texts]
    return [text[: _LONGEST.get(role)] or None for text in texts]


def _pooled(role: str, items: list[str], column: list[Any]) -> list[Any]:
    """One entry an item. Several rows of one item pool their categories, as a join lists them."""
    pool: dict[str, Any] = {}
    for item, value in zip(items, column, strict=True):
        if role == "categories":
            value = list(dict.fromkeys(pool.get(item, []) + value))[: limits.CATEGORIES]
        elif role == "attributes":
            value = pool.get(item, {}) | {k: v for k, v in value.items() if v is not None}
        pool[item] = pool.get(item) if value is None else value
    return list(pool.values())


def _lists(cells: list[str], separators: str) -> list[list[str]]:
    """Lists in brackets, or text cut at the first of the `separators` that the column has."""
    plain = [cell for cell in cells if not _in_brackets(cell)]
    mark = next((mark for mark in separators if any(mark in cell for cell in plain)), "|")
    cut = (_listed(cell) if _in_brackets(cell) else cell.split(mark) for cell in cells)
    return [list(filter(None, map(str.strip, names))) for names in cut]


def _typed(cells: list[str]) -> list[Any]:
    """An attribute's cells as flags, lists, numbers or text. The whole column decides which."""
    filled = list(filter(None, cells))
    if {cell.lower() for cell in filled} <= {"true", "false", "yes", "no"}:
        return [FLAGS.get(cell.lower()) for cell in cells]
    if mostly(_in_brackets, filled) or any("|" in cell for cell in filled):
        return [names or None for names in _lists(cells, "|")]
    bare = [_SPACES.sub("", cell).translate(_NARROW) for cell in cells]
    form = max(_WITH_POINT, _WITH_COMMA, key=lambda form: sum(map(bool, map(form.fullmatch, bare))))
    if not mostly(form.fullmatch, list(filter(None, bare))) or any(map(_A_CODE.match, bare)):
        return [cell or None for cell in cells]
    marks = str.maketrans({",": ""} if form is _WITH_POINT else {".": "", ",": "."})
    numbers = (float(text.translate(marks)) if form.fullmatch(text) else None for text in bare)
    pairs = zip(numbers, cells, strict=True)
    return [cell or None if n is None else int(n) if n.is_integer() else n for n, cell in pairs]


def _in_brackets(cell: str) -> bool:
    return cell[:1] + cell[-1:] in ("[]", "{}")


def _listed(cell: str) -> list[str]:
    """A list as JSON, Python or PostgreSQL prints it."""
    try:
        entries = [e.get("name") if isinstance(e, dict) else e for e in json.loads(cell)]
        return [str(entry) for entry in entries if entry is not None]
    except (ValueError, RecursionError):
        parts = re.findall(r"""\s*(?:'([^']*)'|"([^"]*)"|([^,]+))""", cell[1:-1])
        return ["".join(part) for part in parts]
