"""A token says how far into the log a write reaches.

Over Kafka it is a partition and an offset for each partition written to: `0-17.3-205`. In a data
folder it is a count of events.
"""

import re

from stream_rec.events.checks import InvalidField

_TOKEN = re.compile(r"(\d{1,5}-\d{1,19}\.){0,10000}", re.ASCII)


def token_of(offsets: dict[int, int]) -> str:
    return ".".join(f"{partition}-{offset}" for partition, offset in sorted(offsets.items()))


def offsets_of(token: str) -> dict[int, int]:
    if not isinstance(token, str) or (token and not _TOKEN.fullmatch(token + ".")):
        raise InvalidField("token", token, "must be one that a write returned")
    pairs = (pair.split("-") for pair in token.split(".") if pair)
    return {int(partition): int(offset) for partition, offset in pairs}


def merged(first: str, second: str) -> str:
    """A token that reaches as far as both."""
    if not (first and second):
        return first or second
    if first.isdigit():
        return max(first, second, key=int)
    offsets = offsets_of(first)
    return token_of(
        offsets | {p: max(at, offsets.get(p, 0)) for p, at in offsets_of(second).items()}
    )
