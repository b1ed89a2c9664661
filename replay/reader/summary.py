"""Telling the user what was understood. Their text is shown by `repr`, so it stays text."""

import sys
from datetime import UTC, datetime

from stream_rec.events.columns import Columns

from .tables import Table
from .values import Problem, first_problem

BLANK = "is blank"  # not worth a mention
HEADER = "repeats the header"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def day(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d}"


def columns(found: Columns, others: str = "ignored") -> str:
    in_order = sorted(found.roles.items(), key=lambda pair: pair[1])
    used = ", ".join(f"{role} = {found.title(at)}" for role, at in in_order)
    rest = list(map(found.title, found.free))
    ignored = f"; {others} {', '.join(rest[:8])}{', ...' * (len(rest) > 8)}" if rest else ""
    return used + ignored


def float_ids(table: Table, rows: str, *roles: str) -> list[tuple[str, str]]:
    """pandas writes 17 as 17.0 once a column has a gap. Live events would not match such ids."""
    other = """FROM {} WHERE NOT regexp_matches("{}", '^\\d+[.,]0$|^guest:') LIMIT 1"""
    found = [role for role in roles if not table.rows(other.format(rows, role))]
    return [("ids", f"every {role} ends in .0; --integer-ids drops that") for role in found]


def refuse(table: Table, problems: list[Problem]) -> None:
    """Refuse more rows of the table `parsed`."""
    table.db.execute(f"""
        UPDATE parsed SET problem = {first_problem(problems)},
            shown = coalesce(shown, left(concat_ws(', ', "user", item, rating, spelled), 60))
        WHERE problem IS NULL AND {first_problem(problems)} IS NOT NULL""")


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
    headline = f"Read {what} from {table.name}" + "".join(f", as {e}" for e in table.encodings)
    lines = [headline, *(f"  {label:<8} {fact}" for label, fact in facts)]
    print(*(_printable(line) for line in lines), sep="\n", file=sys.stderr)


def _printable(line: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
