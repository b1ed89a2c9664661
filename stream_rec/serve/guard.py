"""Who may call, decided before a route is looked up, and the headers on every answer."""

import hmac
import ipaddress
import os
from collections import Counter
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from litestar.response.base import ASGIResponse
from litestar.types import ASGIApp, Receive, Send

from stream_rec.events.schema import encode

KEY_VARIABLE = "STREAM_REC_API_KEY"
READ_KEY_VARIABLE = "STREAM_REC_READ_KEY"
READS_BY_POST = ("/top", "/similar", "/rank")  # how the paths end
# These hold no data, and a browser has to load them before it can ask for the key.
PUBLIC = frozenset({"/", "/docs", "/openapi.json", "/healthz", "/livez"})
ASSETS = "/assets/"
HEADERS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


@lru_cache(256)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def read_key(key: str | None) -> str | None:
    """The key that only reads, which means nothing unless writing needs another."""
    found = os.environ.get(READ_KEY_VARIABLE, "").strip() or None
    if found and key in (None, found):
        raise ValueError(f"{READ_KEY_VARIABLE} needs a different key in {KEY_VARIABLE}, for writes")
    return found


class Guard:
    """With a key, callers must send it. Without, they must be local and not another site's page."""

    def __init__(self, app: ASGIApp, key: str | None, refusals: Counter[int]) -> None:
        self._app, self._refusals = app, refusals
        self._key, self._read_key = ((text or "").encode() for text in (key, read_key(key)))

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        def send_with_headers(message: Any) -> Any:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *HEADERS]
                if message["status"] >= 400:
                    self._refusals[message["status"]] += 1
            return send(message)

        # Routes are matched before decoding, so that %2F in an id separates nothing.
        scope["path"] = path = scope["raw_path"].decode("latin-1")
        refusal = self._refusal(scope["method"], path, dict(scope["headers"]))
        return await (refusal or self._app)(scope, receive, send_with_headers)

    def _refusal(self, method: str, path: str, headers: dict[bytes, bytes]) -> ASGIApp | None:
        public = path in PUBLIC or path.startswith(ASSETS)
        if self._key:
            authorization = headers.get(b"authorization", b"")
            if not (public or _bears(self._key, authorization)):
                if not (self._read_key and _bears(self._read_key, authorization)):
                    return _refuse(401, "send the API key, as `Authorization: Bearer KEY`")
                if not _only_reads(method, path):
                    return _refuse(403, "this key can only read")
        elif not _names_loopback(headers.get(b"host", b"localhost")):  # as DNS rebinding would not
            return _refuse(403, f"only localhost is served until {KEY_VARIABLE} is set")
        elif not public and _from_another_site(headers):
            return _refuse(403, "requests from pages of other sites are refused")
        if not public and (path.endswith("/") or "//" in path):  # the router would drop these
            return _refuse(404, "an id in the path is empty, or holds a / that is not written %2F")
        return None


def _only_reads(method: str, path: str) -> bool:
    if method == "POST":
        return path.endswith(READS_BY_POST)
    return method in ("GET", "HEAD") and path != "/users"


def _bears(key: bytes, authorization: bytes) -> bool:
    scheme, _, token = authorization.partition(b" ")
    return scheme.lower() == b"bearer" and hmac.compare_digest(token.strip(), key)


@lru_cache(16)
def _names_loopback(host: bytes) -> bool:
    try:
        return is_loopback(urlsplit(b"//" + host).hostname.decode())  # type: ignore[union-attr]
    except (ValueError, AttributeError):
        return False


def _from_another_site(headers: dict[bytes, bytes]) -> bool:
    own = b"http://" + headers.get(b"host", b"")
    site = headers.get(b"sec-fetch-site", b"none")
    return headers.get(b"origin", own) != own or site not in (b"none", b"same-origin")


def _refuse(status: int, reason: str) -> ASGIApp:
    challenge = {"www-authenticate": "Bearer"} if status == 401 else {}
    body = encode({"error": reason, "problems": []})
    return ASGIResponse(body=body, status_code=status, headers=challenge)
