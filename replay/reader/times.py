"""A column of times as Unix seconds, by the rules of `stream_rec.events.times`.

DuckDB reads numbers and ISO 8601. Other spellings go to dateutil, each different hour once.
"""

import re
import time

import numpy as np

from stream_rec.events import limits, times
from stream_rec.events.checks import InvalidField
from stream_rec.events.columns import mostly

from .tables import Table
from .values import Problem, number, quoted

_MINUTES = r"':([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?'"  # and seconds


def seconds(cell: str, sample: list[str]) -> tuple[str, str]:
    """Return SQL that reads what DuckDB can, and a few words on how where that was a choice."""
    if mostly(re.compile(times.COMPACT).fullmatch, sample):
        digits = f"regexp_replace({cell}, '[TZ]', '', 'g')"
        return f"epoch(try_strptime({digits}, ['%Y%m%d', '%Y%m%d%H%M%S']))", "as YYYYMMDD"
    if mostly(times.is_spreadsheet_day, sample):
        days = f"{number(cell)} - {times.SPREADSHEET_1970}"
        return f"round(({days}) * {times.DAY})", "as spreadsheet days"
    is_iso = f"{cell} LIKE '____-__-__%' AND try_cast({cell}[:10] AS DATE) IS NOT NULL"
    digits = rf"try_cast(regexp_replace({cell}, '[.,]00?$|\D', '', 'g') AS DOUBLE)"
    ways = [  # each is tried only on the rows that the ones before it left
        _unix(f"try_cast({cell} AS DOUBLE)"),
        f"CASE WHEN {is_iso} THEN epoch(try_cast({cell} AS TIMESTAMPTZ)) END",
        f"CASE WHEN regexp_full_match({cell}, {quoted(times.GROUPED)}) THEN {_unix(digits)} END",
        _unix(number(cell)),
    ]
    return f"coalesce({', '.join(ways)})", ""


def read_the_rest(table: Table, order: str | None) -> str:
    """Fill in the rows of `parsed` that have a `spelled` time. Return the order of their dates."""
    if order not in (None, *times.ORDERS):
        raise InvalidField("--date-order", order, f"must be one of {', '.join(times.ORDERS)}")
    hour = f"regexp_replace(spelled, {_MINUTES}, ':00')"
    query = f"SELECT {hour} FROM parsed WHERE spelled IS NOT NULL GROUP BY 1 ORDER BY min(rowid)"
    if not (hours := [text for (text,) in table.rows(query)]):
        return ""
    try:
        order = order or times.date_order(hours)
    except ValueError as doubt:
        raise ValueError(f"{doubt}; pass --date-order dmy, mdy or ymd") from None
    starts = np.array([times.from_text(text, order) for text in hours], float)
    table.db.register("hours", {"text": np.array(hours, object), "start": starts})
    minute, second = (f"('0' || regexp_extract(spelled, {_MINUTES}, {k}))::DOUBLE" for k in (1, 2))
    table.db.execute(
        f"UPDATE parsed SET timestamp = start + 60 * {minute} + {second} "
        f"FROM hours WHERE text = {hour}"
    )
    return f"as {times.ORDERS[order]}" if order else ""


def problems(sample: list[str]) -> list[Problem]:
    """What may be wrong with `timestamp`, once it has been read."""
    real_times = mostly(times.is_moment, sample)  # a counter may well start at 0
    return [
        ("timestamp IS NULL OR NOT isfinite(timestamp)", "has no time that can be read"),
        (f"timestamp = 0 AND {real_times}", "has a time of 0"),
        ("timestamp < 0", "is dated before 1970"),
        (f"timestamp > {time.time() + limits.CLOCK_SKEW}", "is dated in the future"),
    ]


def _unix(count: str) -> str:
    *units, finest = times.PER_SECOND
    cases = [f"WHEN {count} < {times.MILLISECONDS_FROM * unit} THEN {unit}" for unit in units]
    return f"{count} / CASE {' '.join(cases)} ELSE {finest} END"
