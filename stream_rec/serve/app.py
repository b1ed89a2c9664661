"""The ASGI application."""

from collections import Counter

from litestar import Litestar
from litestar.datastructures import State

from stream_rec.events import limits
from stream_rec.serve import browsing, charts, errors, monitoring, pages, routes
from stream_rec.serve.backend import Backend
from stream_rec.serve.guard import Guard
from stream_rec.serve.shortcut import Shortcut


def create_app(backend: Backend, key: str | None = None) -> Guard:
    refusals: Counter[int] = Counter()
    app = Litestar(
        [*routes.ROUTES, *browsing.ROUTES, *monitoring.ROUTES, *charts.ROUTES, *pages.ROUTES],
        exception_handlers={Exception: errors.response},
        lifespan=[lambda _: backend.running()],
        logging_config=None,
        openapi_config=None,
        request_max_body_size=limits.BODY_BYTES,
        state=State({"backend": backend, "refusals": refusals, "keyed": bool(key)}),
    )
    return Guard(Shortcut(app), key, refusals)
