"""Telling the user what was understood. Their text is shown by `repr`, so it stays text."""

import sys

from stream_rec.events import names
from stream_rec.events.columns import Columns
from stream_rec.text import counted, printable

from .tables import SourceTable
from .values import BLANK

GUEST = "has no user"


def columns(found: Columns, others: str = "ignored") -> str:
    in_order = sorted(found.roles.items(), key=lambda pair: pair[1])
    used = ", ".join(f"{role} = {found.title(at)}" for role, at in in_order)
    rest = list(map(found.title, found.free))
    ignored = f"{others} {', '.join(rest[:8])}{', ...' * (len(rest) > 8)}" if rest else ""
    return "; ".join(filter(None, (used, ignored)))


def _float_ids(table: SourceTable, found: Columns) -> None:
    """pandas writes 17 as 17.0 once a column has a gap. Live events would not match such ids."""
    for role in sorted(found.roles.keys() & {"user", "item"}):
        other = rf"FROM parsed WHERE problem IS NULL AND {role} !~ '\d+[.,]0|guest:.*' LIMIT 1"
        if not table.rows(other):
            table.note("ids", f"every {role} ends in .0; --integer-ids drops that")


def refusals(table: SourceTable, found: Columns, *harmless: str) -> dict[str, tuple[int, str]]:
    """For each reason in `parsed`, how many rows it refused, and the first of them.

    Any but a `harmless` reason on most rows means a misread file, which is refused as a whole.
    """
    _float_ids(table, found)
    query = "SELECT problem, count(*), arg_min(shown, rowid) FROM parsed GROUP BY 1 ORDER BY 1"
    refused = {reason: (count, row) for reason, count, row in table.rows(query) if reason != BLANK}
    usable, _ = refused.pop(None, (0, ""))
    for reason, (count, row) in refused.items():
        example = f", such as {row!r}" if row else ""
        table.note("refused", f"{counted(count, 'row')}: {reason}{example}")
    if GUEST in refused and (at := found.find(names.SESSIONS)) is not None:
        table.note("refused", f"--columns guest={at + 1} takes {found.title(at)} as a guest's user")
    if not usable or usable < sum(n for why, (n, _) in refused.items() if why not in harmless):
        advice = ". Check --columns and --scale" if "user" in found.roles else ""
        raise ValueError(f"is mostly unusable when read so: {'; '.join(table.notes)}{advice}")
    return refused


def show(table: SourceTable, what: str) -> None:
    facts = sorted(table.notes, key=lambda fact: fact.startswith("refused"))
    print(*map(printable, [f"Read {what} from {table.name}", *facts]), sep="\n  ", file=sys.stderr)
