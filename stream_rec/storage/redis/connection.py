"""The way to Redis, one server or a cluster."""

import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit

from redis import Redis, RedisCluster
from redis.backoff import NoBackoff
from redis.exceptions import RedisClusterException, RedisError
from redis.retry import Retry

from stream_rec.storage.deployment import Deployment
from stream_rec.storage.redis.keys import Keys

Command = Sequence[Any]
PATIENCE = 2.0  # seconds after which a silent server counts as down
_FAILURES = (RedisError, RedisClusterException)


class Store:
    """Thread-safe, and connects on first use. Every failure is a `ConnectionError`."""

    def __init__(self, deployment: Deployment, patience: float = PATIENCE) -> None:
        self.keys = Keys(deployment.prefix)
        self._url, self._patience = deployment.redis, patience
        self._opened: dict[str, Any] = {}
        self.address = urlsplit(self._url).netloc.rpartition("@")[2] or urlsplit(self._url).path

    def call(self, *command: Any) -> Any:
        try:
            return self._redis.execute_command(*command)
        except _FAILURES as error:
            raise self._unavailable(error) from error

    def batch(self, commands: Iterable[Command]) -> list[Any]:
        """One round trip, but no transaction. Commands on one key run in order."""
        try:
            pipeline = self._redis.pipeline(transaction=False)
            for command in commands:
                pipeline.execute_command(*command)
            return pipeline.execute()
        except _FAILURES as error:
            raise self._unavailable(error) from error

    def get(self, *keys: str) -> list[bytes | None]:
        if isinstance(self._opened.get(self._url), Redis):
            return self.call("MGET", *keys)
        return self.batch(("GET", key) for key in keys)

    def info(self, section: str) -> list[dict[str, Any]]:
        """A section of INFO from each server that takes writes."""
        try:
            redis = self._redis
            if isinstance(redis, RedisCluster):
                return [redis.info(section, target_nodes=node) for node in redis.get_primaries()]
            return [redis.info(section)]
        except _FAILURES as error:
            raise self._unavailable(error) from error

    def nodes(self) -> int:
        """A number that changes when a cluster's node restarts or is replaced; 0 if alone."""
        runs = sorted(str(node["run_id"]) for node in self.info("server"))
        return zlib.crc32("".join(runs).encode()) + 1 if len(runs) > 1 else 0

    def suffixes(self, start: str) -> Iterator[str]:
        """The rest of the name of each key that begins with `start`, once."""
        try:
            keys = set(self._redis.scan_iter(f"{start}*", count=1000))
        except _FAILURES as error:
            raise self._unavailable(error) from error
        return (key.decode().removeprefix(start) for key in sorted(keys))

    def close(self) -> None:
        if redis := self._opened.pop(self._url, None):
            redis.close()

    @property
    def _redis(self) -> Any:
        if (redis := self._opened.get(self._url)) is None:
            made = self._connect()  # under no lock, or callers would time out one by one
            if (redis := self._opened.setdefault(self._url, made)) is not made:
                made.close()
        return redis

    def _connect(self) -> Any:
        options: dict[str, Any] = {
            "protocol": 2,
            "socket_timeout": self._patience,
            "socket_connect_timeout": PATIENCE,
            "max_connections": 10_000,
            "retry": Retry(NoBackoff(), 0),  # a command whose reply was lost may have run
        }
        server = Redis.from_url(self._url, **options)
        if not server.info("cluster").get("cluster_enabled"):
            return server
        server.close()
        return RedisCluster.from_url(self._url, **options)

    def _unavailable(self, error: Exception) -> ConnectionError:
        cause = str(error).rpartition("caused error: ")[2]  # without the command's arguments
        return ConnectionError(f"Redis at {self.address}: {cause}")


def until(done: Callable[[], bool], timeout: float) -> bool:
    """Ask, ever less often, until the answer is yes or the time is up."""
    start = time.monotonic()
    while not done():
        waited = time.monotonic() - start
        if waited >= timeout:
            return False
        time.sleep(min(0.0005 + waited / 8, 0.05, timeout - waited))
    return True
