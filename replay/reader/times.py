"""SQL that reads a column of times as Unix seconds. A time with no zone is in UTC."""

import re
import time

from stream_rec.events import limits
from stream_rec.events.checks import MILLISECONDS_FROM, InvalidField

from .tables import Table
from .values import Problem, mostly, number, quoted

ORDERS = {"dmy": "day/month/year", "mdy": "month/day/year", "ymd": "year/month/day"}
DAY = 86_400
_SPREADSHEET_1970 = 25_569  # spreadsheets count days from the end of 1899
_SPREADSHEET_1990 = 32_874
_SHORT_DATE = r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)\b"
_COMPACT = r"(19[7-9]|20\d)\d(0[1-9]|1[0-2])[0-3]\d(T?[0-2]\d[0-5]\d[0-5]\dZ?)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CALENDAR = re.compile(
    rf"(?i)\d{{4}}[-/.]\d\d?[-/.]\d|{_SHORT_DATE}|(\w+,? )?(\d\d?[- ])?{_MONTH}[-, ]+\d\d?"
)
_GROUPED = "\\d{1,3}([,. '’\xa0\u202f]\\d{3}){2,}([.,]00?)?"
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S GMT", " %I:%M %p", " %I:%M:%S %p")
_ZONED = ["%a %d %b %Y %H:%M:%S %z", "%a %b %d %H:%M:%S %z %Y"]
_DATES = {"dmy": ["%d/%m/%y", "%d/%m/%Y"], "mdy": ["%m/%d/%y", "%m/%d/%Y"], "ymd": ["%y/%m/%d"]}
_WORDY = ("%d {} %y", "%d {} %Y", "{} %d %Y", "%a %d {} %Y", "%A %d {} %Y", "%A {} %d %Y")


def looks_like_time(cell: str) -> bool:
    """Whether the cell is a date, or a number that is a moment from 1973 on."""
    if re.fullmatch(_GROUPED, cell):
        cell = re.sub(r"[.,]00?$|\D", "", cell)
    if re.fullmatch(r"\d{9,19}(\.\d+)?", cell):
        return any(1e8 <= float(cell) / 1000**unit <= time.time() + DAY for unit in range(4))
    return bool(_CALENDAR.match(cell) or re.fullmatch(_COMPACT, cell))


def is_clock(cell: str) -> bool:
    return re.fullmatch(r"(?i)\d\d?:\d\d(:[\d.]+)? ?([ap]m)?", cell) is not None


def seconds(table: Table, cell: str, sample: list[str], order: str | None) -> tuple[str, str]:
    """Return the SQL, and a few words on how it reads the cell where that was a choice."""
    if order not in (None, *ORDERS):
        raise InvalidField("--date-order", order, f"must be one of {', '.join(ORDERS)}")
    if mostly(re.compile(_COMPACT).fullmatch, sample):
        digits = f"regexp_replace({cell}, '[TZ]', '', 'g')"
        return _parsed(digits, ["%Y%m%d", "%Y%m%d%H%M%S"]), "as YYYYMMDD"
    if mostly(_is_spreadsheet_day, sample):
        return f"round(({number(cell)} - {_SPREADSHEET_1970}) * {DAY})", "as spreadsheet days"
    if any(re.match(_SHORT_DATE, text) for text in sample):
        order = order or _date_order(table, cell, sample)
        return f"coalesce({_short(cell, order)}, {_any(cell)})", f"as {ORDERS[order]}"
    return _any(cell), ""


def problems(cell: str, sample: list[str]) -> list[Problem]:
    """What may be wrong with `timestamp`, once it has been read from the cell."""
    real_times = mostly(looks_like_time, sample)  # a counter may well start at 0
    return [
        ("timestamp IS NULL OR NOT isfinite(timestamp)", "has no time that can be read"),
        (f"contains({cell}, 'E+') AND length({cell}) < 14", "has a time that was rounded"),
        (f"timestamp = 0 AND {real_times}", "has a time of 0"),
        ("timestamp < 0", "is dated before 1970"),
        (f"timestamp > {time.time() + limits.CLOCK_SKEW}", "is dated in the future"),
    ]


def _any(cell: str) -> str:
    """Each way of reading is tried only on the rows that the ones before it left."""
    plain = _unix(f"try_cast({cell} AS DOUBLE)")
    ways = [plain, _year_first(cell), _grouped(cell), _unix(number(cell)), _wordy(cell)]
    return f"coalesce({', '.join(ways)})"


def _year_first(cell: str) -> str:
    dashed = rf"regexp_replace({cell}, '^(\d{{4}})[/.](\d\d?)[/.]', '\1-\2-')"
    iso = rf"regexp_replace({dashed}, ' ([-+]\d\d:?\d\d)( UTC)?$', '\1')"
    formats = ["%Y-%m-%d" + clock for clock in _CLOCKS]
    either = f"coalesce(epoch(try_cast({iso} AS TIMESTAMPTZ)), {_parsed(iso, formats)})"
    day = rf"try_cast(regexp_extract({dashed}, '^\d{{4}}-\d+-\d+') AS DATE)"
    return f"CASE WHEN {day} IS NOT NULL THEN {either} END"  # or 30 February would roll over


def _grouped(cell: str) -> str:
    """1,700,000,000, as a spreadsheet shows a large number."""
    digits = rf"try_cast(regexp_replace({cell}, '[.,]00?$|\D', '', 'g') AS DOUBLE)"
    return f"CASE WHEN regexp_full_match({cell}, {quoted(_GROUPED)}) THEN {_unix(digits)} END"


def _wordy(cell: str) -> str:
    """2 Jan 2020, 02-Jan-20, January 2, 2020 and the like."""
    undashed = rf"regexp_replace({cell}, '^(\d\d?)-(\w+)-', '\1 \2 ')"
    words = rf"regexp_replace({undashed}, '[,\s\x{{202f}}]+', ' ', 'g')"
    dates = [date.format(month) for date in _WORDY for month in ("%b", "%B")]
    formats = [date + clock for clock in _CLOCKS for date in dates] + ["%a %b %d %H:%M:%S %Y"]
    return f"coalesce({_parsed(words, formats)}, {_parsed(words, _ZONED)})"


def _unix(count: str) -> str:
    """Seconds, milliseconds, microseconds or nanoseconds: their plausible ranges do not overlap."""
    units = [f"WHEN {count} < {MILLISECONDS_FROM * 1000**k} THEN {1000**k}" for k in range(3)]
    return f"{count} / CASE {' '.join(units)} ELSE 1e9 END"


def _short(cell: str, order: str) -> str:
    """15/01/20 10:00 is rewritten as 2020-01-15 10:00."""
    date = rf"regexp_replace({cell}, {quoted(_SHORT_DATE + '.*')}, '\1/\2/\3')"
    clock = rf"replace(regexp_replace({cell}, {quoted(_SHORT_DATE + ',?')}, ''), chr(8239), ' ')"
    return _year_first(f"(try_strptime({date}, {_DATES[order]})::DATE::VARCHAR || {clock})")


def _parsed(text: str, formats: list[str]) -> str:
    return f"epoch(try_strptime({text}, {formats}))"


def _date_order(table: Table, cell: str, sample: list[str]) -> str:
    """A number over 12 can only be the day, and dates with dots put the day first."""
    first, second = (f"regexp_extract({cell}, {quoted(_SHORT_DATE)}, {k})::INT" for k in (1, 2))
    [(day_first, month_first, unclear)] = table.rows(f"""
        SELECT first({cell}) FILTER ({first} > 12 OR regexp_matches({cell}, '^\\d+\\.')),
            first({cell}) FILTER ({second} > 12), first({cell}) FILTER ({first} <> {second})
        FROM cells WHERE regexp_matches({cell}, {quoted(_SHORT_DATE)})""")
    flag = "pass --date-order dmy, mdy or ymd"
    if not month_first and re.match(r"\d\d-\d\d-\d\d\b", sample[0]):  # the year may be first
        day_first, unclear = None, sample[0]
    if day_first and month_first:
        raise ValueError(f"has dates in two orders, {day_first!r} and {month_first!r}; {flag}")
    if unclear and not (day_first or month_first):
        raise ValueError(f"has dates such as {unclear!r}, which can be read two ways; {flag}")
    return "mdy" if month_first else "dmy"


def _is_spreadsheet_day(cell: str) -> bool:
    if not re.fullmatch(r"\d{5}([.,]\d+)?", cell):
        return False
    return _SPREADSHEET_1990 <= int(cell[:5]) <= _SPREADSHEET_1970 + time.time() / DAY + 1
