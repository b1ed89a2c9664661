"""Which column of a file or a frame is which, by its name and by what its first cells hold.

A column that may be the rating, the kind or the time is never dropped: it raises an `Ambiguity`.
"""

import re
from collections.abc import Callable, Mapping

from stream_rec.events import names, times
from stream_rec.events.schema import TYPES

Roles = dict[str, int]

SAMPLE_ROWS = 1_000
# What databases, R, pandas and spreadsheets write for an empty cell.
EMPTY_CELLS = ("NULL", "null", r"\N", "NA", "N/A", "n/a", "#N/A", "None", "<NA>", "(null)", "-")
FLAGS = dict.fromkeys(("true", "yes", "y", "t", "1", "x"), True)
FLAGS |= dict.fromkeys(("false", "no", "n", "f", "0"), False)
# The roles that tell a row's kind. A column of flags has the role of the kind that it flags.
KIND_ROLES = ("kind", "quantity", *names.KINDS)
# The roles that make up a row's time, each with the text that goes before its cell.
TIME_ROLES = {"timestamp": "", "year": "", "month": "-", "day": "-"}
TIME_ROLES |= {"clock": " ", "hour": " ", "minute": ":", "second": ":"}
# What a flag or a quantity can turn a named kind into, as in a purchase of -2.
_CORRECTED = {"purchase": "return", "view": "skip", "skip": "view"}
MOST_KINDS = 20  # the most values that a column of kinds is expected to have

# These are matched against the words of a name.
_AN_ID = re.compile(
    r"(id|\bno|\bnr|number|code|sku|ean|upc|isbn|phone|key|hash|order|invoice)$|^(row|index|idx|)$"
)
_A_TIME = re.compile(r"(time|date|timestamp)\b|\b(ts|epoch|day|week|month)\b|ed (at|on)$|^t$")
_A_DURATION = re.compile("duration|length|spent|watch|play|run|dwell|read")
_A_KIND = re.compile(r"^type$|\b(event|action|interaction|activity|behaviou?r|feedback|thumb)")
_A_RATING = re.compile(
    "rating|stars|score|points|^value|^weight$|^label$|^liked?$|bewertung|sterne|^not[ea]$|^r$"
)
_NO_RATING = re.compile(
    r"price|cost|amount|total|revenue|discount|count|categor|genre|brand|type|level|group|"
    r"hour|day|week|month|year|time|pos|rank|page|step|seq|size|gender|sex|device|platform|"
    r"occupation|sale|session|region|store|version|unnamed|\b(age|is|has|n|num)\b"
)


class Ambiguity(ValueError):
    """A question about a role, and perhaps about one column, that only the user can answer."""

    def __init__(self, what: str, role: str, column: int | None = None, advice: str = "") -> None:
        super().__init__(what)
        self.role, self.column = role, column
        self.advice = advice  # if giving the column that role would not be enough


class Columns:
    """`sample` has each column's first cells that are not empty. `given` fixes some roles."""

    def __init__(
        self, header: list[str] | None, sample: list[list[str]], given: Mapping[str, int | None]
    ) -> None:
        self.header = header
        self.sample = [[cell for cell in cells if cell not in EMPTY_CELLS] for cells in sample]
        self.roles: Roles = {role: at for role, at in given.items() if at is not None}
        self._given = set(given)
        self._keys = [names.key(name) for name in header or [""] * len(sample)]
        self._words = [names.words(name) for name in header or ["column"] * len(sample)]

    @property
    def free(self) -> list[int]:
        return [at for at in range(len(self.sample)) if at not in self.roles.values()]

    def title(self, at: int) -> str:
        return repr(self.header[at][:40]) if self.header and self.header[at] else f"column {at + 1}"

    def is_open(self, role: str) -> bool:
        return role not in self.roles and role not in self._given

    def holds(self, at: int, test: Callable[[str], object]) -> bool:
        return mostly(test, self.sample[at])

    def may_be(self, at: int, role: str, why: str = "") -> Ambiguity:
        column = f"a column {self.title(at)}" if self.header else self.title(at)
        return Ambiguity(f"has {column} that may be the {role}{why}", role, at)

    def find(self, known: list[str]) -> int | None:
        """The free column with the likeliest of the `known` names."""
        keys = [self._keys[at] for at in self.free]
        name = names.best(known, keys)
        return self.free[keys.index(name)] if name else None

    def take_named(self, known: names.Names) -> None:
        for role in filter(self.is_open, known):
            if (at := self.find(known[role])) is not None:
                self.roles[role] = at
                if any(self._keys[other] == self._keys[at] for other in self.free):
                    raise Ambiguity(f"has two columns named {self._keys[at]!r}", role)

    def take_interactions(self) -> None:
        """Give every role that the names and the cells settle."""
        if "kind" in self._given and "kind" not in self.roles:  # there are no kinds of any sort
            self._given.update(KIND_ROLES)
        self.take_named(names.INTERACTIONS)
        if "timestamp" not in self._given:
            self._take_time()
        self._take_clock()
        self._take_kinds()

    def check_nothing_is_dropped(self) -> None:
        for role, test in (("rating", self._may_be_rating), ("kind", self._may_be_kind)):
            if self.is_open(role) and (found := list(filter(test, self.free))):
                raise self.may_be(found[0], role)

    def _take_time(self) -> None:
        named = self.roles.pop("timestamp", None)
        if named is not None and self._is_time(named):
            self.roles["timestamp"] = named
            return
        found = [at for at in self.free if self.holds(at, times.is_moment)]
        dates = [at for at in found if not self.holds(at, is_number)]  # a number may be an id
        if self.header:
            found = [at for at in found if at in dates or not _AN_ID.search(self._words[at])]
        elif len(self.sample) < 4 or len(found) > 1:
            found = dates or [at for at in found if at >= 2]
        if len(found) > 1:
            raise Ambiguity("has several columns of times", "timestamp")
        if not found:
            self._take_date_parts(named)
        elif self.header and not dates and not _A_TIME.search(self._words[found[0]]):
            raise self.may_be(found[0], "timestamp")
        else:
            self.roles["timestamp"] = found[0]

    def _is_time(self, at: int) -> bool:
        """Whether a column with a time's name holds times. `timestamp` may be a mere counter."""
        if self.holds(at, times.lacks_year) or self.holds(at, times.is_clock):
            return False
        sure = self._keys[at] in ("timestamp", "ts") or not self.sample[at]
        return sure or self.holds(at, times.is_moment) or self.holds(at, times.is_spreadsheet_day)

    def _take_date_parts(self, named: int | None) -> None:
        """With no column of whole dates: take a year, a month and a day, or ask."""
        parts = {self._keys[at]: at for at in self.free if self._keys[at] in TIME_ROLES}
        if parts.keys() >= {"year", "month", "day"}:
            self.roles |= parts
            return
        for at in self.free:
            words = self._words[at]
            if at == named or (_A_TIME.search(words) and not _A_DURATION.search(words)):
                if self.holds(at, times.lacks_year) or parts.keys() >= {"month", "day"}:
                    what = f"has dates with no year in {self.title(at)}"
                    raise Ambiguity(what, "timestamp", at, advice="add the year")
                if self.holds(at, re.compile(r"\d").search):
                    raise self.may_be(at, "timestamp")

    def _take_clock(self) -> None:
        """The time of day, where it has a column of its own beside the date."""
        date = self.roles.get("timestamp")
        if date is None or not self.holds(date, lambda d: times.is_date(d) and ":" not in d):
            return
        clocks = [at for at in self.free if self.holds(at, times.is_clock)]
        clocks = [at for at in clocks if not _A_DURATION.search(self._words[at])]
        if len(clocks) == 1 and self.is_open("clock"):
            self.roles["clock"] = clocks[0]
        elif "hour" in self._keys:
            self.take_named({part: [part] for part in ("hour", "minute", "second")})

    def _take_kinds(self) -> None:
        for at in self.free:
            flagged = names.known_kind(self._keys[at])
            if flagged and self.is_open(flagged) and self._is_flag(at):
                self.roles[flagged] = at
            elif self.is_open("kind") and self._is_kind(at):
                self.roles["kind"] = at

    def _is_flag(self, at: int) -> bool:
        """`liked` may be a rating of 0 or 1, `sale` a discount, and `order` a number."""
        if "sale" in self._keys[at] or (self.is_open("rating") and self._may_be_rating_by_name(at)):
            return False
        counts = self._keys[at].startswith("click") and self.holds(at, is_number)
        cells = {cell.lower().removesuffix(".0") for cell in self.sample[at]}
        only_ones = cells == {"1"} and _AN_ID.search(self._words[at])
        return counts or (bool(cells) and cells <= FLAGS.keys() and not only_ones)

    def _is_kind(self, at: int) -> bool:
        """Under a kind's name, one known kind is enough. Under any other, most must be known."""
        return self._known_share(at) > (0 if _A_KIND.search(self._words[at]) else 0.5)

    def _known_share(self, at: int) -> float:
        cells = self.sample[at]
        if not 0 < len(distinct := set(cells)) <= MOST_KINDS:
            return 0
        return sum(cells.count(cell) for cell in distinct if names.known_kind(cell)) / len(cells)

    def _may_be_kind(self, at: int) -> bool:
        cells, words = set(self.sample[at]), self._words[at]
        if not _A_KIND.search(words) or _AN_ID.search(words) or _A_TIME.search(words):
            return self._known_share(at) > 0.05
        of_items = words == "type" and "rating" in self.roles  # such as film or series
        return 1 < len(cells) <= MOST_KINDS and not of_items and not cells <= TYPES.keys()

    def _may_be_rating_by_name(self, at: int) -> bool:
        return bool(_A_RATING.search(self._words[at])) and self.holds(at, is_number)

    def _may_be_rating(self, at: int) -> bool:
        """Ratings that were taken for views would count every dislike as a like."""
        words = self._words[at]
        unknown = not (_AN_ID.search(words) or _NO_RATING.search(words))
        by_look = unknown and len(set(self.sample[at])) > 1 and self.holds(at, _is_small)
        return self._may_be_rating_by_name(at) or (by_look and not self.roles.keys() & KIND_ROLES)


def kind_of(cells: Mapping[str, str]) -> str | None:
    """A row's kind, from its cells in the `KIND_ROLES`. An empty cell is empty text.

    >>> kind_of({"quantity": "-2"}), kind_of({"view": "0"}), kind_of({"kind": "cart"})
    ('return', 'skip', 'cart')
    """
    signs = {role: _sign(cell) for role, cell in cells.items()}
    found = {role for role, sign in signs.items() if sign == 1}
    if signs.get("view") == 0:
        found.add("skip")
    if quantity := signs.get("quantity"):
        found.add("purchase" if quantity > 0 else "return")
    if named := cells.get("kind"):
        return _CORRECTED[named] if _CORRECTED.get(named) in found else named
    return next((kind for kind in names.KINDS if kind in found), None)


def mostly(test: Callable[[str], object], cells: list[str]) -> bool:
    """Whether a sample of a column passes the test, give or take a few bad rows."""
    filled = [cell for cell in cells if cell not in EMPTY_CELLS]
    return sum(1 for cell in filled if test(cell)) > 0.7 * len(filled)


def is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+−]?\d*[.,]?\d+([eE][-+]?\d+)?", cell) is not None


def _is_small(cell: str) -> bool:
    return re.fullmatch(r"[-−]?(10|\d)([.,][05]0?)?", cell) is not None


def _sign(cell: str) -> int | None:
    """Of a flag or an amount, which accountants may write as (2) or 2-."""
    if cell.lower() in FLAGS:
        return int(FLAGS[cell.lower()])
    if not re.search("[1-9]", cell):
        return 0 if "0" in cell else None
    return -1 if cell[0] in "-−(" or cell[-1] == "-" else 1
