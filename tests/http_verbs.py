"""The verbs over HTTP, and servers in a thread to try them on."""

import socket
import threading
from contextlib import closing, contextmanager

import httpx
import msgspec
import uvicorn
from services import PATIENCE, eventually

from stream_rec.client import Client
from stream_rec.recommender import Recommender
from stream_rec.serve.app import create_app
from stream_rec.serve.command import configure
from stream_rec.serve.local import Local
from stream_rec.serve.remote import Remote
from stream_rec.storage.folder import Folder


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
    return serving(Remote(deployment), key)


class HttpVerbs(Client):
    """A client that leaves all checks to the server, with `http` for raw requests."""

    def __init__(self, base_url):
        super().__init__(url=str(base_url), timeout=PATIENCE)
        self.http = httpx.Client(base_url=base_url, timeout=PATIENCE, verify=False, trust_env=False)
        self.token = None

    def close(self):
        self.http.close()
        super().close()

    def apply(self, events):
        self.token = super().apply(events)
        return self.token

    def _write(self, events):
        self.apply([msgspec.to_builtins(event, enc_hook=list) for event in events])
