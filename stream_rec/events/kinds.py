"""What a user can do with an item, and what each kind of event is worth by default."""

import zlib

RATING = "rating"  # how a history names an event that has a rating and no kind
#: The setting `kinds` changes these and adds to them. Less than nothing counts against the item.
WORTH = {
    "view": 1.0,
    "like": 3.0,
    "cart": 3.0,
    "purchase": 5.0,
    "dislike": -3.0,
    "return": -5.0,
    "skip": 0.0,
}
# A rating that is not liked is worth a share of a like, then nothing, then a dislike.
LUKEWARM = 0.2
LOW_BELOW, HATED_BELOW = 0.5, 0.24  # of the scale: 2 stars and 1 star, from 0 or 1 up to 5

# Histories store these codes, so the order above is fixed.
BUILT_IN = (RATING, *WORTH)
RATED, VIEWED, LIKED, CARTED, PURCHASED, DISLIKED, RETURNED, SKIPPED = range(len(BUILT_IN))


def code_of(kind: str) -> int:
    """The same number in every process, whatever the settings."""
    return BUILT_IN.index(kind) if kind in BUILT_IN else zlib.crc32(kind.encode()) | 1 << 31
