"""What kind of event each row is, by the columns that tell it and by `--kinds`."""

import unicodedata
from collections import Counter

from stream_rec.events import names
from stream_rec.events.checks import InvalidField, check_kind
from stream_rec.events.columns import KIND_ROLES, Columns, is_number, kind_of

from .tables import SourceTable
from .values import quoted

_MOST = 100  # different values in the column of kinds
_BETWEEN = "\x1f"


def sql(columns: Columns) -> str:
    """A row's telling cells as one text, so that each different text is judged once."""
    cells = [f"coalesce(present(c{at}), '')" for r, at in columns.roles.items() if r in KIND_ROLES]
    return f" || '{_BETWEEN}' || ".join(cells) or "NULL::VARCHAR"


def resolve(
    table: SourceTable, columns: Columns, flag: str | None
) -> tuple[dict[str, str | None], Counter[str]]:
    """Return the kind for each text in the column `kind` of `parsed`, and each kind's count."""
    pairs = [pair.rpartition("=") for pair in (flag or "").split(",") if pair.strip()]
    given = {_plain(code): kind.strip() for code, _, kind in pairs}
    if not all(code and kind and not is_number(kind) for code, kind in given.items()):
        raise InvalidField("--kinds", flag, "must be pairs such as 0=view,1=purchase")
    listed = {kind for code, kind in given.items() if code == _plain(kind)}
    if len(listed) < len(given) and "kind" not in columns.roles:
        raise ValueError("has no column that is known to be the kind; pass --columns kind=NAME")
    roles = [role for role in columns.roles if role in KIND_ROLES]
    kinds, named, counts = {}, {}, Counter[str]()
    for text, rows, rated in table.rows(
        "SELECT kind, count(*), count(rating) FROM parsed "
        "WHERE problem IS NULL AND kind IS NOT NULL GROUP BY 1 ORDER BY 1"
    ):
        cells = dict(zip(roles, text.split(_BETWEEN), strict=False))
        if cell := cells.get("kind"):
            name = given.get(_plain(cell), unicodedata.normalize("NFC", cell))
            cells["kind"] = named[cell] = name if name in listed else names.kind(name)
        if len(named) > _MOST:
            raise _not_kinds(columns, f"over {_MOST} different kinds", "choose another column")
        kind = kinds[text] = kind_of(cells)
        plain = {"rating": rated, "view": rows - rated}
        try:
            counts += Counter({check_kind(kind): rows} if kind else plain)
        except InvalidField:
            table.refuse((f"kind = {quoted(text)}", "has a kind that is too long or not printable"))
    if codes := sorted(filter(is_number, named.values())):
        advice = f"name each, as in --kinds {codes[0]}=view"
        raise _not_kinds(columns, f"the codes {', '.join(codes)}", advice)
    _describe(table, counts, named, known={*names.KINDS, *listed, "rating"})
    return kinds, counts


def _describe(
    table: SourceTable, counts: Counter[str], named: dict[str, str], known: set[str]
) -> None:
    table.note("kinds", ", ".join(f"{count:,} {kind}" for kind, count in counts.most_common()))
    table.note("kinds", ", ".join(f"{c!r} is {k}" for c, k in named.items() if k and k != c))
    if unknown := ", ".join(repr(kind) for kind in counts if kind not in known):
        advice = f"--kinds NAME=KIND makes each one of {', '.join(names.KINDS)}"
        table.note("kinds", f"not known, so counted as views: {unknown} ({advice})")


def _not_kinds(columns: Columns, what: str, advice: str) -> ValueError:
    where = f"has {what} in {columns.title(columns.roles['kind'])}"
    return ValueError(f"{where}; {advice}, or pass --columns kind= if they are not kinds of event")


def _plain(code: str) -> str:
    return code.strip().casefold().removesuffix(".0")
