"""The verbs over HTTP, and servers in a thread to try them on."""

import socket
import threading
from contextlib import closing, contextmanager
from urllib.parse import quote

import httpx
import msgspec
import uvicorn
from services import eventually

from stream_rec.client import Client
from stream_rec.events import frames
from stream_rec.events.checks import check_id
from stream_rec.recommender import Recommender
from stream_rec.results.figures import Results
from stream_rec.serve.app import create_app
from stream_rec.serve.command import configure
from stream_rec.serve.local import Local
from stream_rec.serve.remote import Remote
from stream_rec.settings import Settings
from stream_rec.storage.folder import Folder
from stream_rec.verbs import Entry, Item, Page, Rated, Verbs

BATCH = 1_000


@contextmanager
def serving(backend, key=None):
    """Yields the server's URL."""
    server = uvicorn.Server(configure(create_app(backend, key)))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            eventually(lambda: server.started)
            yield url
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def serving_folder(path, key=None, **settings):
    """Entering it again with the same path is a restart."""
    with (
        closing(Folder(path, lambda: Recommender(**settings))) as folder,
        serving(Local(folder), key) as url,
    ):
        yield url


def serving_redis(deployment, key=None):
    return serving(Remote(Client(*deployment[:4], timeout=0)), key)


def segment(id):
    return quote(str(check_id("id", id)), safe="").replace(".", "%2E")


class HttpVerbs(Verbs):
    """Reads pass the token of the latest write. Ids come back as text."""

    def __init__(self, base_url):
        self.http = httpx.Client(base_url=base_url, timeout=60, verify=False, trust_env=False)
        self.token = None

    def close(self):
        self.http.close()

    @property
    def settings(self):
        return msgspec.convert(self._call("GET", "/status")["settings"], Settings)

    def apply(self, events):
        events = list(events)
        for start in range(0, len(events), BATCH):
            body = msgspec.json.encode(events[start : start + BATCH], enc_hook=list)
            self.token = self._call("POST", "/events", content=body)["token"]

    def learn_many(self, frame):
        self.apply(frames.ratings(frame, self.settings.scale).events())

    def forget(self, user, timestamp=None):
        query = "" if timestamp is None else f"?timestamp={timestamp}"
        self.token = self._call("DELETE", f"/users/{segment(user)}{query}")["token"]

    def page(self, request):
        query = msgspec.to_builtins(request)
        user, item = query.pop("user", None), query.pop("item", None)
        path = "/top" if user is None else f"/users/{segment(user)}/top"
        answer = self._read(path if item is None else f"/items/{segment(item)}/similar", query)
        entries = [Entry(e["item"], e["score"], tuple(e["because"])) for e in answer["items"]]
        titles = [entry["title"] for entry in answer["items"]]
        return Page(entries, titles, answer["personal"], answer["variant"])

    def results(self):
        after = {"after": self.token} if self.token else {}
        return msgspec.convert(self._call("GET", "/results", params=after), Results)

    def rank(self, user, items):
        return self._read(f"/users/{segment(user)}/rank", {"items": list(items)})["items"]

    def predict_one(self, user, item):
        return self._read(f"/users/{segment(user)}/predict", item=item)["rating"]

    def history(self, user):
        path, found = f"/users/{segment(user)}/history", []
        while some := self._read(path, n=BATCH, skip=len(found))["items"]:
            found += some
        return [Rated(*map(one.get, (*Rated._fields, "kind"))) for one in reversed(found)]

    def items(self, items):
        ids = list(items)
        parts = (ids[start : start + BATCH] for start in range(0, len(ids), BATCH))
        found = [one for part in parts for one in self._read("/items", item=part)["items"]]
        return [msgspec.convert([one[name] for name in Item._fields], Item) for one in found]

    def _write(self, events):
        """Unchecked, so that it is the server that refuses."""
        self.apply(events)

    def _read(self, path, body=None, **query):
        query |= {"after": self.token, "timeout": 30}
        given = {name: value for name, value in query.items() if value is not None}
        answer = self._call("GET" if body is None else "POST", path, params=given, json=body)
        assert answer["fresh"]
        return answer

    def _call(self, method, path, **options):
        response = self.http.request(method, path, **options)
        if response.status_code in (413, 422):
            raise ValueError(response.json()["error"])
        return response.raise_for_status().json()
