"""SQL that reads a cell as an id or a number, and says why if it cannot."""

from stream_rec.events import limits
from stream_rec.events.columns import NOTHING

Problem = tuple[str, str]  # a condition on a row, and the reason to refuse it


def quoted(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def present(cell: str, *more: str) -> str:
    """The cell, or NULL if it stands for nothing."""
    nothing = ", ".join(map(quoted, NOTHING + more))
    return f"CASE WHEN {_starts_with_digit(cell)} OR {cell} NOT IN ({nothing}) THEN {cell} END"


def identifier(cell: str, integer: bool) -> str:
    """Some exports write `="007"` to keep a spreadsheet from dropping the zeros."""
    plain = f"""CASE WHEN {cell} LIKE '="%"' THEN nullif({cell}[3:-2], '') ELSE {cell} END"""
    digits = rf"regexp_replace({cell}, '^(\d+)[.,]0+$', '\1')" if integer else cell
    other = present(plain, "nan", "NaN")
    return f"CASE WHEN {_starts_with_digit(cell)} THEN {digits} ELSE {other} END"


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
    return f"CASE {cases} END"
