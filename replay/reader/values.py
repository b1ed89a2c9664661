"""SQL that reads a cell as an id or a number, and says why if it cannot."""

import re
from collections.abc import Callable

from stream_rec.events import limits

Problem = tuple[str, str]  # a condition on a row, and the reason to refuse it

# What databases, R, pandas and spreadsheets write for an empty cell.
NOTHING = ("NULL", "null", r"\N", "NA", "N/A", "n/a", "#N/A", "None", "<NA>", "(null)", "-")


def mostly(test: Callable[[str], object], cells: list[str]) -> bool:
    """Whether a sample of a column passes the test, give or take a few bad rows."""
    filled = [cell for cell in cells if cell not in NOTHING]
    return sum(1 for cell in filled if test(cell)) > 0.7 * len(filled)


def is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+−]?\d*[.,]?\d+([eE][-+]?\d+)?", cell) is not None


def quoted(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def present(cell: str, *more: str) -> str:
    """The cell, or NULL if it stands for nothing."""
    nothing = ", ".join(map(quoted, NOTHING + more))
    return f"CASE WHEN {_starts_with_digit(cell)} OR {cell} NOT IN ({nothing}) THEN {cell} END"


def identifier(cell: str) -> str:
    """Some exports write `="007"` to keep a spreadsheet from dropping the zeros."""
    plain = f"""CASE WHEN {cell} LIKE '="%"' THEN nullif({cell}[3:-2], '') ELSE {cell} END"""
    return (
        f"CASE WHEN {_starts_with_digit(cell)} THEN {cell} ELSE {present(plain, 'nan', 'NaN')} END"
    )


def id_problems(role: str) -> list[Problem]:
    rounded = rf"contains({role}, 'E+') AND regexp_full_match({role}, '\d([.,]\d+)?E\+\d\d')"
    return [
        (f"{role} IS NULL", f"has no {role}"),
        (
            f"length({role}) > {limits.ID_LENGTH}",
            f"has an id of over {limits.ID_LENGTH} characters",
        ),
        (rounded, "has an id that a spreadsheet has rounded"),
    ]


def number(cell: str) -> str:
    """A finite number, written with a decimal point or comma; otherwise NULL."""
    tidy = f"replace(replace({cell}, ',', '.'), '−', '-')"
    parsed = f"coalesce(try_cast({cell} AS DOUBLE), try_cast({tidy} AS DOUBLE))"
    return f"CASE WHEN isfinite({parsed}) THEN {parsed} END"


def _starts_with_digit(cell: str) -> str:
    """A cheap test that spares most cells the dearer ones."""
    return f"{cell} >= '0' AND {cell} < ':'"


def first_problem(problems: list[Problem]) -> str:
    """The reason that goes with the first condition that holds, or NULL."""
    cases = " ".join(f"WHEN {condition} THEN {quoted(reason)}" for condition, reason in problems)
    return f"coalesce(overflow, CASE {cases} END)"
