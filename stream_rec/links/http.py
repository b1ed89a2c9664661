"""The verbs over the HTTP API, in either of the server's modes."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
import urllib3

from stream_rec.events import Event, checks, limits
from stream_rec.events.checks import Id
from stream_rec.links import tokens
from stream_rec.links.link import T
from stream_rec.ranking.request import ListRequest
from stream_rec.results.figures import Results
from stream_rec.runtime.status import Status
from stream_rec.settings import Settings
from stream_rec.verbs import Entry, Item, Page, Rated, Reads

TIMEOUT = urllib3.Timeout(connect=5, read=limits.WAIT_SECONDS + 30)
CONNECTIONS = 32  # that are kept open
ITEMS_IN_URL = 16  # the longest ids take 3 kB each when they are encoded


class HttpLink(Reads):
    def __init__(self, url: str, key: str | None) -> None:
        parts = urllib3.util.parse_url(url)
        if parts.scheme not in ("http", "https") or parts.auth or parts.query:
            raise ValueError("url must look like http://host:8000; give the API key as `key`")
        self._url, self._headers = url.rstrip("/"), {"stream-rec-ids": "as-given"}
        if key is not None:
            if not (key.isascii() and key.isprintable()):
                raise ValueError("key must be printable ASCII")
            self._headers["authorization"] = f"Bearer {key}"
        self._pools: dict[int, urllib3.PoolManager] = {}  # by process id
        self._settings: Settings | None = None

    @property
    def settings(self) -> Settings:  # type: ignore[override]
        if self._settings is None:
            overview = self._call("GET", "/status")
            settings = msgspec.convert(overview["settings"], Settings)
            if not overview["status"]["events"]:  # a learner may yet choose others
                return settings
            self._settings = settings
        return self._settings

    def write(self, events: Iterable[Event]) -> str:
        token = ""
        for body in _bodies(events):
            token = tokens.merged(token, self._call("POST", "/events", body)["token"])
        return token

    def wait(self, token: str, timeout: float, stored_lists: bool) -> bool:
        deadline = time.monotonic() + timeout
        while True:
            left = min(max(deadline - time.monotonic(), 0), limits.WAIT_SECONDS)
            fresh = self._call("GET", "/top", n=0, after=token, timeout=f"{left:.3f}")["fresh"]
            if fresh or time.monotonic() >= deadline:
                return fresh

    def ask(self, question: Callable[[Reads], T]) -> T:
        return question(self)

    def page(self, request: ListRequest) -> Page:
        options = msgspec.to_builtins(request)
        user, item, path = options.pop("user", None), options.pop("item", None), "/top"
        if user is not None:
            path = _path("users", user, "top")
        elif item is not None:
            path = _path("items", item, "similar")
        answer = self._call("POST", path, msgspec.json.encode(options))
        entries = [Entry(e["item"], e["score"], tuple(e["because"])) for e in answer["items"]]
        titles = [entry["title"] for entry in answer["items"]]
        return Page(entries, titles, answer["personal"], answer["variant"])

    def rank(self, user: Id, items: Iterable[Id]) -> list[Id]:
        given = {str(item): item for item in checks.check_ids("items", items)}
        body = msgspec.json.encode({"items": list(given)})
        return [given[id] for id in self._call("POST", _path("users", user, "rank"), body)["items"]]

    def predict_one(self, user: Id, item: Id) -> float:
        path = _path("users", user, "predict")
        return self._call("GET", path, item=checks.check_id("item", item))["rating"]

    def history(self, user: Id) -> list[Rated]:
        path, total = _path("users", user, "history"), 1
        found: list[dict[str, Any]] = []
        while len(found) < total:
            answer = self._call("GET", path, n=limits.LIST_LENGTH, skip=len(found))
            found, total = found + answer["items"], answer["total"] * bool(answer["items"])
        return [Rated(*map(one.get, (*Rated._fields, "kind"))) for one in reversed(found)]

    def items(self, items: Iterable[Id]) -> list[Item]:
        ids, found = iter(checks.check_ids("items", items)), []
        while some := list(islice(ids, ITEMS_IN_URL)):
            found += self._call("GET", "/items", item=some)["items"]
        return [msgspec.convert([one[name] for name in Item._fields], Item) for one in found]

    def search(self, text: str, n: int = 10) -> list[Id]:
        text = checks.check_text("text", text, limits.ID_LENGTH)
        return [one["item"] for one in self._call("GET", "/search", text=text, n=n)["items"]]

    def categories(self) -> dict[str, int]:
        found = self._call("GET", "/categories")["categories"]
        return {one["category"]: one["items"] for one in found}

    def results(self) -> Results:
        return msgspec.convert(self._call("GET", "/results"), Results)

    def users(self) -> Iterator[str]:
        return iter(self._call("GET", "/users")["users"])

    def status(self) -> Status:
        return msgspec.convert(self._call("GET", "/status")["status"], Status)

    def ping(self) -> None:
        self._call("GET", "/healthz")

    def close(self) -> None:
        if pool := self._pools.pop(os.getpid(), None):
            pool.clear()

    def _call(self, method: str, path: str, body: bytes | None = None, **query: Any) -> Any:
        if query:
            path += "?&"["?" in path] + urlencode(query, doseq=True, quote_via=quote)
        if (pool := self._pools.get(os.getpid())) is None:
            pool = urllib3.PoolManager(maxsize=CONNECTIONS, headers=self._headers, timeout=TIMEOUT)
            self._pools[os.getpid()] = pool
        try:
            response = pool.request(method, self._url + path, body=body, retries=False)
            answer = msgspec.json.decode(response.data)
        except urllib3.exceptions.HTTPError as error:
            raise ConnectionError(f"stream-rec at {self._url}: {error}") from None
        except msgspec.DecodeError:
            answer = None
        if isinstance(answer, dict) and response.status < 300:
            return answer
        reason = answer.get("error") if isinstance(answer, dict) else None
        if reason and response.status in (413, 422):
            raise ValueError(reason)
        failure = PermissionError if response.status in (401, 403) else ConnectionError
        raise failure(f"stream-rec at {self._url}: {reason or f'HTTP status {response.status}'}")


def _path(collection: str, id: Id, verb: str) -> str:
    """The id goes in the query, where no proxy and no library rewrites it."""
    text = str(checks.check_id(collection.removesuffix("s"), id))
    return f"/{collection}/-/{verb}?id={quote(text, safe='')}"


def _bodies(events: Iterable[Event]) -> Iterator[bytes]:
    """JSON arrays that are within a request's limits."""
    batch: list[bytes] = []
    size = commas = 0
    for record in map(msgspec.json.encode, events):
        size, commas = size + len(record) + 1, commas + record.count(b",") + 1
        if len(batch) == limits.BATCH_EVENTS or size >= limits.BODY_BYTES or commas > limits.COMMAS:
            yield b"[%b]" % b",".join(batch)
            batch, size, commas = [], len(record) + 1, record.count(b",") + 1
        batch.append(record)
    if batch:
        yield b"[%b]" % b",".join(batch)
