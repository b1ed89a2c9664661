"""What learners and the trainer pass each other: examples one way, blenders the other."""

from collections.abc import Mapping, Sequence

import msgspec

from stream_rec.runtime.status import BlenderVersion
from stream_rec.storage.redis.connection import Store

PIECE = 200  # examples in one command
LOG = "log"

# Stores the log only if it is still the one that was read, and drops the blenders it lacks.
_SWAP = """
if (redis.call('HGET', KEYS[1], 'log') or '') ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], unpack(ARGV, 3))
for _, version in ipairs(cjson.decode(ARGV[2])) do redis.call('HDEL', KEYS[1], version) end
return 1"""


class BlenderLog(msgspec.Struct, frozen=True):
    kept: list[BlenderVersion] = []  # the last one is live
    next_version: int = 1


def add_examples(store: Store, examples: Sequence[bytes], window: int) -> None:
    key = store.keys.examples
    for at in range(0, len(examples), PIECE):
        store.batch([("RPUSH", key, *examples[at : at + PIECE]), ("LTRIM", key, -window, -1)])


def count_examples(store: Store) -> tuple[int, bytes | None]:
    """How many there are, and the latest."""
    count, latest = store.batch(
        [("LLEN", store.keys.examples), ("LINDEX", store.keys.examples, -1)]
    )
    return count, latest


def examples(store: Store) -> list[bytes]:
    found: list[bytes] = []
    while piece := store.call("LRANGE", store.keys.examples, len(found), len(found) + PIECE - 1):
        found += piece
    return found


def blender_log(store: Store) -> BlenderLog:
    stored = store.call("HGET", store.keys.blenders, LOG)
    return msgspec.json.decode(stored, type=BlenderLog) if stored else BlenderLog()


def blender(store: Store, version: int) -> bytes:
    return store.call("HGET", store.keys.blenders, version) or b""


def swap_blenders(
    store: Store, old: BlenderLog, new: BlenderLog, added: Mapping[int, bytes]
) -> None:
    dropped = {str(v.version) for v in old.kept} - {str(v.version) for v in new.kept}
    expected = b"" if old == BlenderLog() else msgspec.json.encode(old)
    fields = [LOG, msgspec.json.encode(new), *(part for pair in added.items() for part in pair)]
    arguments = expected, msgspec.json.encode(dropped), *fields
    if not store.call("EVAL", _SWAP, 1, store.keys.blenders, *arguments):
        raise ConnectionError("another trainer has changed the blenders meanwhile: try again")
