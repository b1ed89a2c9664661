"""From a Redis URL to what takes commands now: a server, a cluster, or a Sentinel's master."""

from contextlib import closing, suppress
from typing import Any

from redis.exceptions import AuthenticationError, RedisError

from stream_rec.storage.redis.servers import TIMEOUT, Cluster, Server
from stream_rec.storage.redis.url import RedisUrl


class Discovery:
    def __init__(self, url: RedisUrl, timeout: float) -> None:
        self._url, self._timeout = url, timeout
        self._peers: list[str] = []  # the other nodes or Sentinels, for when the URL's are down

    def connect(self) -> Server | Cluster:
        failures = []
        for host in dict.fromkeys([*self._url.hosts, *self._peers]):
            try:
                return self._through(host)
            except RedisError as failure:
                failures.append(failure)
        raise failures[0]

    def _through(self, host: str) -> Server | Cluster:
        probe, mode = self._greet(host)
        with closing(probe):
            if mode == "sentinel":
                return self._master(probe)
            if mode != "cluster":
                return Server(self._url.at(host), self._timeout)
            (slots,) = probe.run([("CLUSTER", "SLOTS")])
        self._peers = [_host(node[0].decode(), node[1]) for _, _, *nodes in slots for node in nodes]
        return Cluster(self._url.at(host), self._timeout)

    def _greet(self, host: str) -> tuple[Server, str]:
        """A connection, and the server's mode. Unlike INFO, HELLO needs no right."""
        probe = Server(self._url.of_sentinels(with_login=True).at(host), TIMEOUT)
        try:
            return probe, _hello(probe)["mode"]
        except AuthenticationError:
            with suppress(RedisError):
                probe = Server(self._url.of_sentinels(with_login=False).at(host), TIMEOUT)
                if _hello(probe)["mode"] == "sentinel":
                    return probe, "sentinel"
            raise

    def _master(self, sentinel: Server) -> Server:
        (watched,) = sentinel.run([("SENTINEL", "MASTERS")])
        names = [_fields(master)["name"] for master in watched]
        name = self._url.master or (names[0] if len(names) == 1 else None)
        if name not in names:
            raise ValueError(
                f"the Sentinel at {self._url} watches {', '.join(sorted(names)) or 'no master'}: "
                "name one in the Redis URL with ?master=NAME"
            )
        (ip, port), others = sentinel.run(
            [("SENTINEL", "GET-MASTER-ADDR-BY-NAME", name), ("SENTINEL", "SENTINELS", name)]
        )
        self._peers = [_host(other["ip"], other["port"]) for other in map(_fields, others)]
        master = Server(self._url.at(_host(ip.decode(), port.decode())), self._timeout)
        if _hello(master)["role"] != "master":
            raise RedisError(f"{name} is in the middle of a failover")
        return master


def _hello(server: Server) -> dict[str, Any]:
    return _fields(server.run([("HELLO",)])[0])


def _fields(reply: list[Any]) -> dict[str, Any]:
    flat = [each.decode() if isinstance(each, bytes) else each for each in reply]
    return dict(zip(flat[::2], flat[1::2], strict=True))


def _host(ip: str, port: object) -> str:
    return f"[{ip}]:{port}" if ":" in ip else f"{ip}:{port}"
