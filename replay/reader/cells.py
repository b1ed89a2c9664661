"""A catalogue's columns of text as lists, numbers and flags. The whole column decides how."""

import json
import re
from typing import Any

from stream_rec.events.columns import FLAGS, mostly

Cells = list[str | None]
_SPACES = re.compile(r"[\s'’$€£¥₹]")  # and signs of currency
_WITH_POINT = re.compile(r"[-+]?(\d{1,3}(,\d{3})+|\d*)(\.\d+)?(?<=\d)([eE][-+]\d\d?)?")
_WITH_COMMA = re.compile(r"[-+]?(\d{1,3}(\.\d{3})+|\d+)(,\d+)?")
_A_CODE = re.compile(r"0\d|\d{16}")  # as a number it would lose digits


def lists(cells: Cells, separators: str) -> list[list[str]]:
    """Lists in brackets, or text cut at the first of the `separators` that the column has."""
    plain = [cell for cell in cells if cell and not _in_brackets(cell)]
    mark = next((mark for mark in separators if any(mark in cell for cell in plain)), "|")
    cut = (_listed(cell) if _in_brackets(cell) else cell.split(mark) for cell in map(_text, cells))
    return [list(filter(None, map(str.strip, names))) for names in cut]


def typed(cells: Cells) -> list[Any]:
    filled = list(filter(None, cells))
    if {cell.lower() for cell in filled} <= {"true", "false", "yes", "no"}:
        return [cell and FLAGS[cell.lower()] for cell in cells]
    if mostly(_in_brackets, filled) or any("|" in cell for cell in filled):
        return [names or None for names in lists(cells, "|")]
    bare = [_SPACES.sub("", _text(cell)).replace("−", "-") for cell in cells]
    form = max(_WITH_POINT, _WITH_COMMA, key=lambda form: sum(map(bool, map(form.fullmatch, bare))))
    if not mostly(form.fullmatch, list(filter(None, bare))) or any(map(_A_CODE.match, bare)):
        return cells
    marks = str.maketrans({",": ""} if form is _WITH_POINT else {".": "", ",": "."})
    numbers = (float(text.translate(marks)) if form.fullmatch(text) else None for text in bare)
    pairs = zip(numbers, cells, strict=True)
    return [cell if n is None else int(n) if n.is_integer() else n for n, cell in pairs]


def _text(cell: str | None) -> str:
    return cell or ""


def _in_brackets(cell: str) -> bool:
    return cell[:1] + cell[-1:] in ("[]", "{}")


def _listed(cell: str) -> list[str]:
    """A list as JSON, Python or PostgreSQL prints it."""
    try:
        entries = [e.get("name") if isinstance(e, dict) else e for e in json.loads(cell)]
        return [str(entry) for entry in entries if entry is not None]
    except (ValueError, RecursionError):
        parts = re.findall(r"""\s*(?:'([^']*)'|"([^"]*)"|([^,]+))""", cell[1:-1])
        return ["".join(part) for part in parts]
