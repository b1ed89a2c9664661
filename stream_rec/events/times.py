"""How a time may be written: one set of rules for files, frames and events. No zone means UTC."""

import re
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

from stream_rec.events import limits

ORDERS = {"dmy": "day/month/year", "mdy": "month/day/year", "ymd": "year/month/day"}
# Unix time may count seconds, milliseconds, microseconds or nanoseconds. Their plausible ranges do
# not overlap: as seconds this is the year 5138, and as milliseconds 1973.
MILLISECONDS_FROM = 1e11
PER_SECOND = (1, 10**3, 10**6, 10**9)
DAY = 86_400
SPREADSHEET_1970 = 25_569  # spreadsheets count days from the end of 1899
_SPREADSHEET_1990 = 32_874
_LONGEST = 100  # characters

COMPACT = r"(19[7-9]|20\d)\d(0[1-9]|1[0-2])[0-3]\d(T?[0-2]\d[0-5]\d[0-5]\dZ?)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_UNIX = re.compile(r"[0-9]{9,19}(\.[0-9]+)?")
_GROUPED = re.compile(r"\d{1,3}([,.\s'’]\d{3}){2,}([.,]00?)?")  # 1,700,000,000
_SHORT = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)\b")
_CALENDAR = re.compile(
    rf"(?i)\d{{4}}[-/.]\d\d?[-/.]\d|{_SHORT.pattern}|(\w+,? )?(\d\d?\w*[-/ ])?{_MONTH}[-/., ]+\d"
)
_NO_YEAR = re.compile(rf"(?i)(\d\d?[-/]\d\d?|\d\d?[- ]{_MONTH}|{_MONTH} \d\d?)(,? \d\d?:.*M?)?")
_JAVASCRIPT_ZONE = re.compile(r"(GMT|UTC)(?=[-+]\d)| \(.*\)$")  # dateutil would turn its sign


def is_date(text: str) -> bool:
    return bool(_CALENDAR.match(text))


def is_moment(text: str) -> bool:
    """Whether the text is a date, or a number that is a moment from 1973 on."""
    if re.fullmatch(r"\d{9,19}(\.\d+)?|\d\.\d+e\+1\d", text := _ungrouped(text)):
        latest = time.time() + limits.CLOCK_SKEW
        if any(1e8 <= float(text) / unit <= latest for unit in PER_SECOND):
            return True
    return is_date(text) or bool(re.fullmatch(COMPACT, text))


def is_clock(text: str) -> bool:
    return bool(re.fullmatch(r"(?i)\d\d?:\d\d(:[\d.]+)?\s?([ap]m)?", text))


def lacks_year(text: str) -> bool:
    return bool(_NO_YEAR.fullmatch(text))


def is_spreadsheet_day(text: str) -> bool:
    if not re.fullmatch(r"\d{5}([.,]\d+)?", text):
        return False
    return _SPREADSHEET_1990 <= int(text[:5]) <= SPREADSHEET_1970 + time.time() / DAY + 1


def from_spreadsheet(text: str) -> float | None:
    """Unix seconds for a day number such as 43845.5, however far ahead."""
    is_day = re.fullmatch(r"[0-9]{5}(\.[0-9]+)?", text)
    return round((float(text) - SPREADSHEET_1970) * DAY) if is_day else None


def from_unix(count: float) -> float:
    """Seconds, from any of the four units."""
    for unit in PER_SECOND:
        if count < MILLISECONDS_FROM * unit:
            break
    return count / unit


def from_text(text: str, order: str | None = None) -> float | None:
    """Unix seconds, or None if the text is no whole time. `01/02/20` needs an order."""
    if len(text := text.strip()) > _LONGEST:
        return None
    if text[:9].isdecimal() and _UNIX.fullmatch(text) and not re.fullmatch(COMPACT, text):
        return from_unix(float(text))
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        digits = _ungrouped(text)
        return _from_local(text, order) if digits == text else from_unix(float(digits))
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _from_local(text: str, order: str | None) -> float | None:
    from dateutil import parser  # few events get this far

    with suppress(ValueError, OverflowError):
        if short := _SHORT.match(text):  # left to itself, dateutil swaps what does not fit
            part = dict(zip(order or "", short.groups(), strict=True))
            date = datetime.strptime("{d} {m} {y}".format(**part), "%d %m %" + _year(part["y"]))
            text = f"{date:%Y-%m-%d}{text[short.end() :]}"
        if is_date(text) or re.fullmatch(COMPACT, text):
            plain = " ".join(_JAVASCRIPT_ZONE.sub("", text).split())
            moment = parser.parse(plain, default=datetime.min, tzinfos=_offset)
            return moment.timestamp() if moment.year > datetime.min.year else None
    return None


def date_order(texts: Iterable[str]) -> str | None:
    """The order of a column's dates such as `01/02/20`, if it has any and they settle it.

    A number over 12 can only be the day, and dates with dots put the day first.
    """
    dates = [found for found in map(_SHORT.match, texts) if found]
    day_first = next((d[0] for d in dates if int(d[1]) > 12 or "." in d[0]), None)
    month_first = next((d[0] for d in dates if int(d[2]) > 12), None)
    unclear = next((d[0] for d in dates if int(d[1]) != int(d[2])), None)
    if dates and not month_first and re.fullmatch(r"\d\d-\d\d-\d\d", dates[0][0]):
        day_first, unclear = None, dates[0][0]  # the year may be first
    if day_first and month_first:
        raise ValueError(f"has dates in two orders, {day_first!r} and {month_first!r}")
    if unclear and not (day_first or month_first):
        raise ValueError(f"has dates such as {unclear!r}, which can be read two ways")
    return "mdy" if month_first else "dmy" if dates else None


def _ungrouped(text: str) -> str:
    return re.sub(r"[.,]00?$|\D", "", text) if _GROUPED.fullmatch(text) else text


def _year(digits: str) -> str:
    return "Y" if len(digits) == 4 else "y"


def _offset(zone: str | None, seconds: int | None) -> int:
    if zone and seconds is None:
        raise ValueError(f"{zone} names several zones, or none")
    return seconds or 0
