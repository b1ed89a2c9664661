"""Telling the user what was understood. Their text is shown by `repr`, so it stays text."""

import sys
from datetime import UTC, datetime

from stream_rec.commands.queries import printable
from stream_rec.events import names
from stream_rec.events.columns import Columns

from .tables import Table
from .values import BLANK

GUEST = "has no user"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def day(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d}"


def columns(found: Columns, others: str = "ignored") -> str:
    in_order = sorted(found.roles.items(), key=lambda pair: pair[1])
    used = ", ".join(f"{role} = {found.title(at)}" for role, at in in_order)
    rest = list(map(found.title, found.free))
    ignored = f"{others} {', '.join(rest[:8])}{', ...' * (len(rest) > 8)}" if rest else ""
    return "; ".join(filter(None, (used, ignored)))


def _float_ids(table: Table, found: Columns) -> None:
    """pandas writes 17 as 17.0 once a column has a gap. Live events would not match such ids."""
    for role in sorted(found.roles.keys() & {"user", "item"}):
        other = rf"FROM parsed WHERE problem IS NULL AND {role} !~ '\d+[.,]0|guest:.*' LIMIT 1"
        if not table.rows(other):
            table.say("ids", f"every {role} ends in .0; --integer-ids drops that")


def refusals(table: Table, found: Columns, *harmless: str) -> dict[str, tuple[int, str]]:
    """For each reason in `parsed`, how many rows it refused, and the first of them.

    Any but a `harmless` reason on most rows means a misread file, which is refused as a whole.
    """
    _float_ids(table, found)
    query = "SELECT problem, count(*), arg_min(shown, rowid) FROM parsed GROUP BY 1 ORDER BY 1"
    refused = {reason: (count, row) for reason, count, row in table.rows(query) if reason != BLANK}
    usable, _ = refused.pop(None, (0, ""))
    for reason, (count, row) in refused.items():
        example = f", such as {row!r}" if row else ""
        table.say("refused", f"{counted(count, 'row')}: {reason}{example}")
    if GUEST in refused and (at := found.find(names.SESSIONS)) is not None:
        table.say("refused", f"--columns guest={at + 1} takes {found.title(at)} as a guest's user")
    if not usable or usable < sum(n for why, (n, _) in refused.items() if why not in harmless):
        cure = ". Check --columns and --scale" if "user" in found.roles else ""
        raise ValueError(f"is mostly unusable when read so: {'; '.join(table.facts)}{cure}")
    return refused


def show(table: Table, what: str) -> None:
    facts = sorted(table.facts, key=lambda fact: fact.startswith("refused"))
    print(*map(printable, [f"Read {what} from {table.name}", *facts]), sep="\n  ", file=sys.stderr)
