"""An item's text as weighted terms, in any script and with no dictionary."""

import re
import unicodedata
import zlib
from collections.abc import Iterator
from itertools import pairwise

from stream_rec.verbs import Item

TITLE, PHRASE, CATEGORY, ATTRIBUTE, DESCRIPTION = 1.0, 0.6, 1.0, 0.7, 0.5  # a term's weight
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul. The last has spaces, but joins endings to words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\uac00-\ud7af"
_HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_RUN = re.compile(f"([{_UNSPACED}{_HAN}]+)|[^ {_UNSPACED}{_HAN}]+")
_IDEOGRAPH = re.compile(f"[{_HAN}]")
_TAG = re.compile(r"</?[a-zA-Z][^<>]*>|&#?\w+;")  # descriptions often come as HTML


class _Letters(dict[int, int | None]):
    """For `str.translate`: keeps letters, digits and marks, and drops Latin accents."""

    def __missing__(self, code: int) -> int | None:
        kept = unicodedata.category(chr(code))[0] in "LMN"
        self[code] = None if 0x300 <= code < 0x370 else code if kept else ord(" ")
        return self[code]


_LETTERS = _Letters()


def words(text: str) -> list[str]:
    """Scripts with no spaces give each pair of characters, and each ideograph.

    >>> words("Café-crème, 绿茶杯")
    ['cafe', 'creme', '绿茶', '茶杯', '绿', '茶', '杯']
    """
    plain = unicodedata.normalize("NFKD", text).casefold().translate(_LETTERS)
    found = []
    for run in _RUN.finditer(unicodedata.normalize("NFC", plain)):
        if run[1] and len(run[1]) > 1:
            found += [*map("".join, pairwise(run[1])), *_IDEOGRAPH.findall(run[1])]
        else:
            found.append(run[0])
    return found


def labels(item: Item) -> list[str]:
    """The attributes that are text. Numbers and flags, such as price and stock, are no content."""
    return [
        f"{name}={value}"
        for name, values in item.attributes.items()
        for value in (values if isinstance(values, list) else [values])
        if isinstance(value, str)
    ]


def terms(item: Item) -> dict[int, float]:
    """By a hash of 31 bits, each term's greatest weight."""
    weights: dict[int, float] = {}
    for term, weight in _weighted(item):
        key = zlib.crc32(term.encode()) >> 1
        weights[key] = max(weights.get(key, 0), weight)
    return weights


def _weighted(item: Item) -> Iterator[tuple[str, float]]:
    title = words(item.title or "")
    yield from ((word, TITLE) for word in title)
    yield from ((f"={name}", CATEGORY) for name in item.categories)
    yield from ((label, ATTRIBUTE) for label in labels(item))
    yield from ((f"{one} {other}", PHRASE) for one, other in pairwise(title))
    if item.description:
        yield from ((word, DESCRIPTION) for word in words(_TAG.sub(" ", item.description)))
