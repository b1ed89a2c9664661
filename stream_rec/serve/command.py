"""`stream-rec serve`: the HTTP API and the dashboard."""

import os
import signal
import socket
import sys
import tempfile
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any

import typer
import uvicorn
from uvicorn.supervisors import Multiprocess

from stream_rec import settings
from stream_rec.commands.options import with_settings
from stream_rec.events import Event
from stream_rec.serve.app import create_app
from stream_rec.serve.backend import Backend
from stream_rec.serve.guard import KEY_VARIABLE, Guard, is_loopback, read_key
from stream_rec.storage.deployment import Deployment

if TYPE_CHECKING:  # the parent of several workers has no use for the engine and its compiler
    from stream_rec.recommender import Recommender

HOST, PORT = "127.0.0.1", 8000


@with_settings
def serve(
    chosen: dict[str, Any],
    host: Annotated[
        str, typer.Option(help=f"Address to listen on; any but loopback needs {KEY_VARIABLE}.")
    ] = HOST,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = PORT,
    workers: Annotated[int, typer.Option(min=1, help="Processes, over Kafka and Redis.")] = 1,
    data: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep everything in this folder: no Kafka or Redis."),
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A saved model to start a new folder from.")
    ] = None,
    items: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A catalogue: item, title, categories, attributes."),
    ] = None,
    encoding: Annotated[str | None, typer.Option(help="Of --items, such as cp1252.")] = None,
    date_order: Annotated[str | None, typer.Option(help="Of --items: dmy, mdy or ymd.")] = None,
    integer_ids: Annotated[
        bool, typer.Option("--integer-ids", help="In --items, read the id 17.0 as 17.")
    ] = False,
) -> None:
    """Serve the HTTP API and the dashboard, over Kafka and Redis or from a data folder."""
    if data and workers > 1:
        raise ValueError("a data folder is served by one process: drop --workers")
    if model and not data:
        raise ValueError("--model needs --data DIR, where new events are kept")
    if not data and chosen != settings.from_environment():
        raise ValueError("over Redis the settings are the learner's: give them to `consume`")
    with _listen(host, port) as listener:
        read_items = resolve_name("stream_rec.replay.reader:read_items") if items else None
        catalogue = read_items and read_items(
            items, encoding=encoding, date_order=date_order, integer_ids=integer_ids
        )
        if data:
            _serve_folder(listener, data, model, chosen, catalogue)
        else:
            _serve_redis(listener, workers, catalogue)


def serve_model(
    model: "Recommender", host: str = HOST, port: int = PORT, traffic: Iterable[Event] = ()
) -> None:
    """Serve a model until interrupted, keeping nothing. `traffic` is posted at a steady pace."""
    from stream_rec.serve.local import Local
    from stream_rec.storage.folder import Folder

    with (
        _listen(host, port) as listener,
        tempfile.TemporaryDirectory(prefix="stream-rec-") as path,
        closing(Folder(Path(path), lambda: model)) as folder,
    ):
        _run(listener, _app(Local(folder, traffic)))


def redis_app() -> Guard:
    """What each worker runs; any other ASGI server can too."""
    from stream_rec.serve.remote import Remote

    return _app(Remote(Deployment.of()))


def configure(app: Guard | str, workers: int = 1) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        factory=isinstance(app, str),
        workers=workers,
        lifespan="on",
        ws="none",
        log_level="warning",
        access_log=False,  # paths name users
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than clients and proxies keep a connection, so they end it
        timeout_graceful_shutdown=5,
        timeout_worker_healthcheck=60,  # loading the kernels holds the GIL
    )


def _serve_redis(listener: socket.socket, workers: int, catalogue: Any) -> None:
    from stream_rec.client import Client

    with Client() as client:  # names a bad address or topic before any worker starts
        if catalogue:
            client.set_items(catalogue)
    _run(listener, f"{__name__}:redis_app", workers)


def _serve_folder(
    listener: socket.socket, path: Path, saved: Path | None, chosen: dict[str, Any], catalogue: Any
) -> None:
    from stream_rec.recommender import Recommender
    from stream_rec.serve.local import Local
    from stream_rec.storage.folder import SNAPSHOT, Folder

    def new_model() -> Recommender:
        return _fitting(Recommender.load(saved), chosen, saved) if saved else Recommender(**chosen)

    if saved and (path / SNAPSHOT).exists():
        print(f"{path} goes on from its own model; --model only starts a new folder.", flush=True)
    with closing(Folder(path, new_model)) as folder:
        model = _fitting(Recommender.of(folder.core), chosen, path)
        if catalogue:
            model.set_items(catalogue)
            model.flush()
            folder.save()
        _run(listener, _app(Local(folder)))


def _fitting(model: "Recommender", chosen: dict[str, Any], source: Path) -> "Recommender":
    for name, wanted in chosen.items():
        if (stored := getattr(model.settings, name)) != wanted:
            made = f"{source} was made with {name}={stored}, not {wanted}"
            raise ValueError(f"{made}. To change a setting, run `stream-rec rebuild`")
    return model


def _app(backend: Backend) -> Guard:
    from stream_rec.runtime import warming

    warming.tune_interpreter()
    return create_app(backend, _key())


def _key() -> str | None:
    return os.environ.get(KEY_VARIABLE, "").strip() or None


def _listen(host: str, port: int) -> socket.socket:
    """Bound but not yet listening, so that a taken port is named before anything is loaded."""
    read_key(_key())  # refuses a bad pair of keys before any worker starts
    if not (is_loopback(host) or _key()):
        raise ValueError(f"listening on {host!r} needs an API key: set {KEY_VARIABLE}")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise OSError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    return listener


def _run(listener: socket.socket, app: Guard | str, workers: int = 1) -> None:
    host, port = listener.getsockname()[:2]
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    listener.listen()
    print(f"Serving on {url} (the API's reference is at /docs). Ctrl-C stops it.", flush=True)
    # uvicorn raises the signal again once it has stopped; exiting lets the callers clean up.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    config = configure(app, workers)
    with suppress(KeyboardInterrupt):
        if workers > 1:
            Multiprocess(config, [listener]).run()
        else:
            uvicorn.Server(config).run([listener])
