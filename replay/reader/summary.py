"""Telling the user what was understood. Their text is shown by `repr`, so it stays text."""

import sys
from datetime import UTC, datetime

from .columns import Roles
from .tables import Table

BLANK = "is blank"  # not worth a mention


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def day(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d}"


def columns(table: Table, roles: Roles) -> str:
    in_order = sorted(roles.items(), key=lambda pair: pair[1])
    used = ", ".join(f"{role} = {table.title(at)}" for role, at in in_order)
    rest = [table.title(at) for at in range(len(table.sample)) if at not in roles.values()]
    ignored = f"; ignored {', '.join(rest[:8])}{', ...' * (len(rest) > 8)}" if rest else ""
    return used + ignored


def refusals(table: Table) -> dict[str, tuple[int, str]]:
    """For each reason in the table `parsed`, how many rows it refused, and the first of them."""
    found = table.rows(
        "SELECT problem, count(*), arg_min(shown, rowid) FROM parsed "
        f"WHERE problem <> '{BLANK}' GROUP BY problem ORDER BY 2 DESC, 1"
    )
    return {problem: (count, shown) for problem, count, shown in found}


def refusal_lines(refused: dict[str, tuple[int, str]]) -> list[str]:
    return [
        f"{counted(count, 'row')}: {reason}" + (f", such as {row!r}" if row else "")
        for reason, (count, row) in refused.items()
    ]


def show(table: Table, what: str, facts: list[tuple[str, str]]) -> None:
    headline = f"Read {what} from {table.name}" + ("" if table.unicode else ", as Latin-1")
    lines = [headline, *(f"  {label:<8} {fact}" for label, fact in facts)]
    print(*(_printable(line) for line in lines), sep="\n", file=sys.stderr)


def _printable(line: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
