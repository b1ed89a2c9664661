"""Health, status, results and Prometheus metrics."""

import time

from litestar import Request, get
from prometheus_client import generate_latest

from stream_rec.results.figures import Results
from stream_rec.serve import answers
from stream_rec.serve.metrics import Scrape
from stream_rec.serve.routes import ONLY_WAIT, backend_of, is_fresh


@get("/healthz")
async def health(request: Request) -> answers.Health:
    """200 while events can be stored and lists read, and 503 otherwise."""
    await backend_of(request).ping()
    return answers.Health()


@get("/livez")
async def liveness() -> answers.Health:
    """200 as long as the process answers, whatever the state of its storage."""
    return answers.Health()


@get("/status")
async def overview(request: Request) -> answers.Overview:
    """What the dashboard shows: counts, lag, live recall, blenders and the model's settings."""
    backend = backend_of(request)
    status = await backend.status()
    settings = await backend.settings()
    return answers.Overview(status, settings, time.time(), list(map(str, backend.some_users())))


@get("/results", opt=ONLY_WAIT.in_query())
async def results(request: Request) -> Results:
    """Lists shown, users, clicks, purchases and worth, by placement, variant and day.

    Each variant but the placement's baseline has a lift, its 95% interval and a verdict.
    """
    backend = backend_of(request)
    await is_fresh(backend, ONLY_WAIT.read(request))
    return await backend.ask(lambda reads: reads.results())


@get("/metrics", media_type="text/plain; version=0.0.4")
async def metrics(request: Request) -> str:
    """Prometheus metrics. One that has not been measured yet is left out."""
    backend = backend_of(request)
    figures = await backend.status(), await backend.ask(lambda reads: reads.results())
    return generate_latest(Scrape(*figures, request.app.state["refusals"])).decode()


ROUTES = [health, liveness, overview, results, metrics]
