"""Running commands on one Redis server or on a cluster. Failures are redis-py's own."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from hiredis import pack_command
from redis import ConnectionPool, Redis, RedisCluster
from redis.backoff import NoBackoff
from redis.exceptions import RedisError, ResponseError
from redis.retry import Retry

Command = Sequence[Any]

TIMEOUT = 2.0  # seconds after which a silent server counts as down
PAGE = 1000  # keys that one SCAN looks at
#: These may run twice, so they are sent again when a connection turns out to be closed.
READS = frozenset(
    {"EXISTS", "GET", "HGET", "HGETALL", "HLEN", "HMGET", "HSCAN", "LLEN", "LRANGE", "MGET"}
    | {"SMEMBERS", "XLEN", "XRANGE", "XREAD", "XREVRANGE", "ZRANGE", "ZREVRANGE"}
)

_PARSERS: dict[str, Any] = dict(Redis(protocol=2).response_callbacks)


class NotSent(RedisError):
    """The connection was closed while it was idle."""


def only_reads(commands: Sequence[Command]) -> bool:
    return all(command[0] in READS for command in commands)


class Server:
    """Uses redis-py's connections directly: its client and pool cost more than a round trip."""

    def __init__(self, url: str, timeout: float) -> None:
        self._factory = ConnectionPool.from_url(url, **_options(timeout))
        self._idle: list[Any] = []

    def run(self, commands: Sequence[Command]) -> list[Any]:
        packed = b"".join([pack_command(tuple(command)) for command in commands])
        connection = self._take(checked=not only_reads(commands))
        connection.send_packed_command([packed], check_health=False)
        replies, refusals = [], []
        for command in commands:
            try:
                reply, parse = connection.read_response(), _PARSERS.get(command[0])
                replies.append(parse(reply) if parse else reply)
            except ResponseError as refusal:
                refusals.append(refusal)
        self._idle.append(connection)
        if refusals:
            raise refusals[0]
        return replies

    def on_primaries(self, *command: Any) -> list[Any]:
        return self.run([command])

    def scan(self, pattern: str) -> Iterator[bytes]:
        cursor = None
        while cursor != 0:
            ((cursor, keys),) = self.run([("SCAN", cursor or 0, "MATCH", pattern, "COUNT", PAGE)])
            yield from keys

    def close(self) -> None:
        """A connection that another thread is using closes when it is collected."""
        with suppress(IndexError):
            while True:
                self._idle.pop().disconnect()

    def _take(self, checked: bool) -> Any:
        try:
            connection = self._idle.pop()
        except IndexError:
            return self._connect()
        try:
            if checked and connection.can_read():
                raise RedisError("the server has closed the connection")
        except RedisError as error:
            raise NotSent(error) from None
        return connection

    def _connect(self) -> Any:
        try:
            return self._factory.make_connection()
        except TypeError as error:
            raise ValueError(f"the Redis URL has an option that redis-py lacks: {error}") from None


class Cluster:
    def __init__(self, url: str, timeout: float) -> None:
        self._redis: Any = RedisCluster.from_url(url, **_options(timeout))

    def run(self, commands: Sequence[Command]) -> list[Any]:
        if len(commands) == 1:
            return [self._redis.execute_command(*commands[0])]
        pipeline = self._redis.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        return pipeline.execute()

    def on_primaries(self, *command: Any) -> list[Any]:
        nodes = map(self._redis.get_redis_connection, self._redis.get_primaries())
        return [node.execute_command(*command) for node in nodes]

    def scan(self, pattern: str) -> Iterator[bytes]:
        return self._redis.scan_iter(pattern, count=PAGE)

    def close(self) -> None:
        for node in self._redis.get_nodes():
            if node.redis_connection:
                node.redis_connection.connection_pool.disconnect(inuse_connections=False)


def _options(timeout: float) -> dict[str, Any]:
    return {
        "protocol": 2,
        "socket_timeout": timeout,
        "socket_connect_timeout": TIMEOUT,
        "max_connections": 2**31,
        "retry": Retry(NoBackoff(), 0),  # a command whose reply was lost may have run
    }
