"""The feed: every item update since the last checkpoint, in the order in which it was learned.

A cursor is an entry's number and its author. Each entry names the cursor before it, so a replica
notices when entries are gone, or when a learner has taken over from an older checkpoint.
"""

from collections.abc import Iterator

import msgspec

from stream_rec.storage.redis.checkpoints import Step
from stream_rec.storage.redis.connection import Store

ENTRY_BYTES = 512 * 1024  # an entry ends with the update that passes this
PAGE = 200  # entries


class Gap(Exception):
    """The feed does not go on from the cursor."""


def number(cursor: bytes) -> int:
    return int(cursor.partition(b" ")[0] or 0)


def appending(cursor: bytes, author: str, updates: list[bytes]) -> tuple[list[Step], bytes]:
    """The steps that append the updates after the cursor, and the cursor after them."""
    steps: list[Step] = []
    for entry in _entries(updates):
        after, cursor = cursor, f"{number(cursor) + 1} {author}".encode()
        steps.append(("append", number(cursor), after, cursor, msgspec.msgpack.encode(entry)))
    return steps, cursor


def read(store: Store, key: str, cursor: bytes, end: bytes) -> Iterator[tuple[bytes, list[bytes]]]:
    """Each entry's cursor and updates, from `cursor` until `end` is reached or passed."""
    while cursor != end:
        page = store.call("XRANGE", key, number(cursor) + 1, "+", "COUNT", PAGE)
        if not page:
            raise Gap
        for _, entry in page:
            if entry[b"after"] != cursor:
                raise Gap
            cursor = entry[b"cursor"]
            yield cursor, msgspec.msgpack.decode(entry[b"contents"])
        if len(page) < PAGE or number(cursor) >= number(end):
            return


def _entries(updates: list[bytes]) -> Iterator[list[bytes]]:
    entry: list[bytes] = []
    size = 0
    for update in updates:
        entry.append(update)
        if (size := size + len(update)) >= ENTRY_BYTES:
            yield entry
            entry, size = [], 0
    if entry:
        yield entry
