"""The way to Redis: one server, a cluster, or the master that Sentinels name.

After any failure the connections are dropped, and the next command starts from the URL again. That
is how a failover, a name that has moved and a cluster with new addresses are all followed.
"""

import hashlib
import os
import secrets
import ssl
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

from redis import exceptions as errors

from stream_rec.storage.deployment import Deployment
from stream_rec.storage.outages import AccessDenied
from stream_rec.storage.redis.discovery import Discovery
from stream_rec.storage.redis.keys import Keys
from stream_rec.storage.redis.servers import (
    PAGE,
    TIMEOUT,
    Cluster,
    Command,
    NotSent,
    Server,
    only_reads,
)
from stream_rec.storage.redis.url import RedisUrl

_FAILURES = (errors.RedisError, errors.RedisClusterException)
_DENIALS = (errors.AuthenticationError, errors.NoPermissionError, ssl.SSLCertVerificationError)


class Store:
    """Connects on first use, in any thread or forked child. A failure is a `ConnectionError`."""

    def __init__(self, deployment: Deployment, timeout: float = TIMEOUT) -> None:
        url = RedisUrl.parse(deployment.redis)
        self.keys, self.address = Keys(deployment.prefix), str(url)
        self._discovery = Discovery(url, timeout)
        self._opened: dict[int, Server | Cluster] = {}  # by process id

    def call(self, *command: Any) -> Any:
        return self._run((command,))[0]

    def batch(self, commands: Iterable[Command]) -> list[Any]:
        """One round trip, but no transaction. Commands on one key run in order."""
        return self._run(listed) if (listed := list(commands)) else []

    def info(self, section: str) -> list[dict[str, Any]]:
        """A section of INFO from each server that takes writes; none without the right to it."""
        with self._reaching() as redis:
            try:
                return redis.on_primaries("INFO", section)
            except errors.NoPermissionError:
                return []

    def nodes(self) -> int:
        """A number that changes when a cluster's node restarts or is replaced; 0 if alone.

        Such a node has an empty script cache. Whoever finds that out draws the next number.
        """
        script = f"return '{self.keys.nodes}'"
        digest = hashlib.sha1(script.encode(), usedforsecurity=False).hexdigest()
        with self._reaching() as redis:
            if isinstance(redis, Server):
                return 0
            cached = all(found for (found,) in redis.on_primaries("SCRIPT", "EXISTS", digest))
            if not (cached and (number := redis.run([("GET", self.keys.nodes)])[0])):
                redis.run([("SET", self.keys.nodes, number := secrets.randbits(31) + 1)])
                redis.on_primaries("SCRIPT", "LOAD", script)
        return int(number)

    def suffixes(self, start: str) -> Iterator[str]:
        """The rest of the name of each key that begins with `start`, once."""
        with self._reaching() as redis:
            keys = set(redis.scan(f"{start}*"))
        return (key.decode().removeprefix(start) for key in sorted(keys))

    def delete(self, keys: Iterable[str]) -> None:
        remaining = iter(keys)
        while self.batch(("UNLINK", key) for key in islice(remaining, PAGE)):
            pass

    def delete_all(self, start: str) -> None:
        """Every key that begins with `start`."""
        self.delete(start + rest for rest in self.suffixes(start))

    def close(self) -> None:
        if redis := self._opened.pop(os.getpid(), None):
            redis.close()

    def _run(self, commands: Sequence[Command]) -> list[Any]:
        if redis := self._opened.get(os.getpid()):
            try:
                return redis.run(commands)
            except _FAILURES as error:
                self._drop(redis)
                if not _may_repeat(commands, error):
                    raise self._unavailable(error) from None
        with self._reaching() as redis:
            return redis.run(commands)

    @contextmanager
    def _reaching(self) -> Iterator[Server | Cluster]:
        redis = self._opened.get(os.getpid())
        try:
            if redis is None:
                made = self._discovery.connect()  # under no lock, or callers time out one by one
                if (redis := self._opened.setdefault(os.getpid(), made)) is not made:
                    made.close()
            yield redis
        except _FAILURES as error:
            self._drop(redis)
            raise self._unavailable(error) from None

    def _drop(self, redis: Server | Cluster | None) -> None:
        if self._opened.get(os.getpid()) is redis:
            self.close()

    def _unavailable(self, error: Exception) -> ConnectionError:
        """Without the command's arguments, which may be a user's data or a password."""
        cause = str(error).rpartition("caused error: ")[2].partition(", with args beginning")[0]
        denied = isinstance(error, _DENIALS) or isinstance(error.__cause__, _DENIALS)
        return (AccessDenied if denied else ConnectionError)(f"Redis at {self.address}: {cause}")


def _may_repeat(commands: Sequence[Command], error: Exception) -> bool:
    """Whether a new connection may succeed at once, and can apply nothing a second time."""
    if isinstance(error, errors.ReadOnlyError):
        return len(commands) == 1
    closed = isinstance(error, errors.ConnectionError | errors.RedisClusterException)
    return isinstance(error, NotSent) or (closed and only_reads(commands))
