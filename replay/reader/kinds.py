"""What kind of event each row is, by the columns that tell it and by `--kinds`."""

import unicodedata
from collections import Counter

import numpy as np

from stream_rec.events import names
from stream_rec.events.checks import InvalidField, check_kind
from stream_rec.events.columns import KIND_ROLES, Columns, Doubt, is_number, kind_of

from . import summary, values
from .tables import Table

_MOST = 100  # different values in the column of kinds
_ODD = "has a kind that is too long or not printable"
_BETWEEN = "\x1f"


class Kinds:
    """A row's telling cells are kept as one text. Each different text is judged once."""

    def __init__(self, columns: Columns, told: str | None) -> None:
        self._columns = columns
        self._roles = [role for role in KIND_ROLES if role in columns.roles]
        pairs = [pair.rpartition("=") for pair in (told or "").split(",") if pair.strip()]
        self._told = {_plain(code): kind.strip() for code, _, kind in pairs}
        if not all(code and kind and not is_number(kind) for code, kind in self._told.items()):
            raise InvalidField("--kinds", told, "must be pairs such as 0=view,1=purchase")
        self._listed = {kind for code, kind in self._told.items() if code == _plain(kind)}
        self._kinds: dict[str, str | None] = {}
        self.counts: Counter[str] = Counter()
        cells = [f"coalesce({values.present(f'c{columns.roles[r]}')}, '')" for r in self._roles]
        self.sql = f" || '{_BETWEEN}' || ".join(cells) or "NULL::VARCHAR"

    def settle(self, table: Table) -> None:
        """Judge and count the texts in the column `kind` of the table `parsed`."""
        found = table.rows(
            "SELECT kind, count(*), count(rating) FROM parsed "
            "WHERE problem IS NULL AND kind IS NOT NULL GROUP BY 1"
        )
        self._check({self._cells(text).get("kind", "") for text, _, _ in found} - {""})
        for text, rows, rated in found:
            cells = self._cells(text)
            kind = self._kinds[text] = kind_of(cells | {"kind": self._name(cells.get("kind", ""))})
            plain = {"rating": rated, "view": rows - rated}
            try:
                self.counts += Counter({check_kind(kind): rows} if kind else plain)
            except InvalidField:
                summary.refuse(table, [(f"kind = {values.quoted(text)}", _ODD)])

    def of(self, texts: np.ndarray) -> np.ndarray:
        return np.fromiter(map(self._kinds.__getitem__, texts), object, len(texts))

    def describe(self) -> list[str]:
        counts = sorted(self.counts.items(), key=lambda pair: (-pair[1], pair[0]))
        lines = [", ".join(f"{count:,} {kind}" for kind, count in counts)] if counts else []
        known = {*names.KINDS, *self._listed, "rating"}
        if unknown := [kind for kind, _ in counts if kind not in known]:
            advice = f"--kinds {unknown[0]}=KIND makes it one of {', '.join(names.KINDS)}"
            lines += [f"not known, so counted as views: {', '.join(map(repr, unknown))} ({advice})"]
        return lines

    def _cells(self, text: str) -> dict[str, str]:
        return dict(zip(self._roles, text.split(_BETWEEN), strict=False))

    def _name(self, cell: str) -> str:
        name = self._told.get(_plain(cell), unicodedata.normalize("NFC", cell))
        return name if name in self._listed else names.kind(name)

    def _check(self, cells: set[str]) -> None:
        if (at := self._columns.roles.get("kind")) is None:
            if len(self._listed) < len(self._told):
                raise Doubt("has no column that is known to be the kind, for --kinds", "kind")
        elif len(cells) > _MOST:
            title = self._columns.title(at)
            raise Doubt(f"has over {_MOST} different kinds in {title}", "kind")
        elif codes := sorted(filter(is_number, map(self._name, cells))):
            raise ValueError(
                f"has the codes {', '.join(codes)} in {self._columns.title(at)}; name each, as in "
                f"--kinds {codes[0]}=view, or pass --columns kind= if they are not kinds of event"
            )


def _plain(code: str) -> str:
    return code.strip().casefold().removesuffix(".0")
