"""A Redis URL, taken apart so that its password reaches no message.

A URL parser ends the login at the first `/`, `?` or `#`, and takes the password's start for a
port. Here the login ends at the last `@`, so a password may hold any character.
"""

import re
from dataclasses import dataclass, field, replace
from urllib.parse import parse_qsl, quote, unquote, urlencode

_HOST = r"(?:[\w.-]*|\[[\w:.%]+\])(?::\d{1,5})?"
_OPTION_WITH_TEXT = r"[?&](?:\w*password|\w*name|ssl_\w+)="  # its value may hold an `@`
_URL = re.compile(
    rf"(?P<scheme>rediss?|unix)://(?:(?P<login>(?:(?!{_OPTION_WITH_TEXT}).)*)@)?"
    rf"(?P<hosts>{_HOST}(?:,{_HOST})*)(?P<path>/[^?@]*)?(?:\?(?P<query>.*))?",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class RedisUrl:
    scheme: str
    hosts: tuple[str, ...]  # each with its port
    path: str  # a database's number, or a socket's file
    master: str | None  # its name among Sentinels
    options: dict[str, str] = field(repr=False)  # redis-py's, with the login
    sentinel_login: dict[str, str] = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> "RedisUrl":
        if not (parts := _URL.fullmatch(text.strip())):
            raise ValueError(
                "the Redis URL must have the form redis://user:password@host:port/db?option=value, "
                "or begin with rediss:// or unix://"
            )
        options = dict(parse_qsl(parts["query"] or ""))
        login = zip(("username", "password"), (parts["login"] or "").split(":", 1), strict=False)
        options |= {name: unquote(value) for name, value in login if value}
        sentinel_login = {
            name: value
            for name in ("username", "password")
            if (value := options.pop(f"sentinel_{name}", None))
        }
        hosts, master = tuple(parts["hosts"].split(",")), options.pop("master", None)
        path = parts["path"] or ""
        return cls(parts["scheme"].lower(), hosts, path, master, options, sentinel_login)

    def __str__(self) -> str:
        return ",".join(self.hosts) or self.path

    def at(self, host: str) -> str:
        """One server's URL, as redis-py reads it."""
        return f"{self.scheme}://{host}{self.path}?{urlencode(self.options, quote_via=quote)}"

    def of_sentinels(self, with_login: bool) -> "RedisUrl":
        """A Sentinel has no databases, and its login is its own, its master's, or none."""
        login = {"username", "password"}
        dropped = {"db"} if with_login and not self.sentinel_login else {"db", *login}
        options = {name: value for name, value in self.options.items() if name not in dropped}
        path = self.path if self.scheme == "unix" else ""
        return replace(self, path=path, options=options | self.sentinel_login)
