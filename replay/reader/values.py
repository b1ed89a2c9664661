"""SQL that reads a cell as an id, a number or a time, and says why a row cannot be used."""

from collections.abc import Iterable, Iterator

from stream_rec.events import limits, times
from stream_rec.events.columns import EMPTY_CELLS, Columns

Problem = tuple[str, str]  # a condition on a row, and the reason to refuse it
BLANK = "is blank"  # not worth a mention


def quoted(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


_EMPTY_CELLS = ", ".join(map(quoted, EMPTY_CELLS))
_UNITS = (f"WHEN n < {times.MILLISECONDS_FROM * unit} THEN {unit}" for unit in times.PER_SECOND)
MACROS = f"""
-- Most cells need no trimming, and the test is far cheaper than the trim.
CREATE MACRO trimmed(t) AS CASE WHEN t >= '!' AND t < '\x7f' AND NOT suffix(t, ' ')
    AND NOT suffix(t, '\t') AND NOT suffix(t, '\xa0') THEN t ELSE trim(t, ' \t\xa0\ufeff') END;
-- An object with an id, such as a user with a name, stands for that id.
CREATE MACRO own_id(t) AS if(prefix(t, '{{') AND json_valid(t), coalesce(t ->> '/id', t), t);
-- A cheap test that spares most cells the dearer ones.
CREATE MACRO starts_with_digit(t) AS t >= '0' AND t < ':';
CREATE MACRO present(t) AS CASE WHEN starts_with_digit(t) OR t NOT IN ({_EMPTY_CELLS}) THEN t END;
-- Some exports write ="007" to keep a spreadsheet from dropping the zeros.
CREATE MACRO bare(t) AS if(t LIKE '="%"', t[3:-2], t);
CREATE MACRO identifier(t, whole) AS CASE
    WHEN starts_with_digit(t) THEN if(whole, regexp_replace(t, '^([0-9]+)[.,]0+$', '\\1'), t)
    WHEN bare(t) NOT IN ({_EMPTY_CELLS}, 'nan', 'NaN', '') THEN bare(t) END;
CREATE MACRO finite(n) AS CASE WHEN isfinite(n) THEN n END;
CREATE MACRO narrow(t) AS if(t < '−', t, translate(t, '−．０１２３４５６７８９', '-.0123456789'));
CREATE MACRO number(t) AS finite(coalesce(
    try_cast(t AS DOUBLE), try_cast(replace(narrow(t), ',', '.') AS DOUBLE)));
CREATE MACRO unix(n) AS n / CASE {" ".join(_UNITS)} END;
CREATE MACRO iso(t) AS CASE WHEN t LIKE '____-__-__%' AND try_cast(t[:10] AS DATE) IS NOT NULL
    THEN epoch(try_cast(t AS TIMESTAMPTZ)) END;
"""


def id_problems(columns: Columns, *roles: str) -> Iterator[Problem]:
    if header := columns.header:
        same = (f"c{at} = {quoted(header[at])}" for at in map(columns.roles.__getitem__, roles))
        yield " AND ".join(same), "repeats the header"
    longest = limits.ID_LENGTH
    for role in roles:
        rounded = rf"contains({role}, 'E+') AND regexp_full_match({role}, '\d([.,]\d+)?E\+\d\d')"
        yield f"{role} IS NULL", f"has no {role}"
        yield f"length({role}) > {longest}", f"has an id of over {longest} characters"
        yield rounded, "has an id that a spreadsheet has rounded"


def first_problem(problems: Iterable[Problem]) -> str:
    """The reason that goes with the first condition that holds, or NULL."""
    cases = " ".join(f"WHEN {condition} THEN {quoted(reason)}" for condition, reason in problems)
    return f"CASE {cases} END"
