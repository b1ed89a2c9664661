"""A column of times as Unix seconds, by the rules of `stream_rec.events.times`.

DuckDB reads numbers and ISO 8601. Other spellings go to dateutil, each different hour once.
"""

import re
import time

import numpy as np

from stream_rec.events import limits, times
from stream_rec.events.checks import InvalidField
from stream_rec.events.columns import mostly

from .tables import SourceTable

_MINUTES = r"':([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?'"  # and seconds


def seconds(table: SourceTable, sample: list[str]) -> str:
    """SQL that reads what DuckDB can of the column `written`, whose first cells are given."""
    if mostly(re.compile(times.COMPACT).fullmatch, sample):
        table.note("dates", "as YYYYMMDD")
        return "epoch(try_strptime(translate(written, 'TZ', ''), ['%Y%m%d', '%Y%m%d%H%M%S']))"
    if mostly(times.is_spreadsheet_day, sample):
        table.note("dates", "as spreadsheet days")
        return f"round((number(written) - {times.SPREADSHEET_1970}) * {times.DAY})"
    return "coalesce(unix(try_cast(written AS DOUBLE)), iso(written), unix(number(written)))"


def resolve(table: SourceTable, sample: list[str], order: str | None) -> None:
    """Read the `spelled` times in the table `parsed`, and refuse the rows with a bad time."""
    hour = f"regexp_replace(spelled, {_MINUTES}, ':00')"
    query = f"SELECT {hour} FROM parsed WHERE spelled IS NOT NULL GROUP BY 1 ORDER BY min(rowid)"
    hours = table.column(query)
    order = date_order(hours, order)
    starts = np.array([times.from_text(text, order) for text in hours], float)
    table.db.register("hours", {"text": np.array(hours, object), "start": starts})
    minute, second = (f"('0' || regexp_extract(spelled, {_MINUTES}, {k}))::DOUBLE" for k in (1, 2))
    table.db.execute(
        f"UPDATE parsed SET timestamp = start + 60 * {minute} + {second} "
        f"FROM hours WHERE text::VARCHAR = {hour}"
    )
    real_times = mostly(times.is_moment, sample)  # a counter may well start at 0
    table.refuse(
        ("timestamp IS NULL OR NOT isfinite(timestamp)", "has no time that can be read"),
        (f"timestamp = 0 AND {real_times}", "has a time of 0"),
        ("timestamp < 0", "is dated before 1970"),
        (f"timestamp > {time.time() + limits.CLOCK_SKEW}", "is dated in the future"),
    )
    table.note("dates", f"as {times.ORDERS[order]}" if order and hours else "")


def date_order(texts: list[str], given: str | None) -> str | None:
    if given not in (None, *times.ORDERS):
        raise InvalidField("--date-order", given, f"must be one of {', '.join(times.ORDERS)}")
    try:
        return given or times.date_order(texts)
    except ValueError as error:
        raise ValueError(f"{error}; pass --date-order dmy, mdy or ymd") from None
