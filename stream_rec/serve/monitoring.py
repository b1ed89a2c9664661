"""Health, status and Prometheus metrics."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from litestar import Request, get
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from stream_rec.runtime.status import Status
from stream_rec.serve import answers
from stream_rec.serve.routes import backend_of

# A field of Status: its metric's kind, name and meaning.
METRICS = {
    "events": (CounterMetricFamily, "events", "Events learned."),
    "refused": (CounterMetricFamily, "refused", "Kafka records that could not be used."),
    "lag": (GaugeMetricFamily, "lag_events", "Events that are stored but not yet learned."),
    "learners": (GaugeMetricFamily, "learners", "Learners that are running."),
    "recall": (GaugeMetricFamily, "recall", "Live recall@10 of liked items."),
    "trending_recall": (GaugeMetricFamily, "trending_recall", "The same for the trending list."),
    "event_to_list_p50": (GaugeMetricFamily, "event_to_list_p50_seconds", "Median delay."),
    "event_to_list_p99": (GaugeMetricFamily, "event_to_list_p99_seconds", "99th percentile delay."),
    "blender": (GaugeMetricFamily, "blender_version", "The blender that serves."),
    "blender_age": (GaugeMetricFamily, "blender_age_seconds", "Time since it was trained."),
}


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
    settings = await backend.read(lambda: backend.verbs.settings)
    return answers.Overview(status, settings, time.time(), list(map(str, backend.some_users())))


@get("/metrics", media_type="text/plain; version=0.0.4")
async def metrics(request: Request) -> str:
    """Prometheus metrics. One that has not been measured yet is left out."""
    reading = _Reading(await backend_of(request).status(), request.app.state["refusals"])
    return generate_latest(reading).decode()


class _Reading(NamedTuple):
    status: Status
    refusals: Counter[int]

    def collect(self) -> Iterator[Metric]:
        for field, (kind, name, meaning) in METRICS.items():
            if (value := getattr(self.status, field)) is not None:
                yield kind(f"stream_rec_{name}", meaning, value)
        refusals = CounterMetricFamily(
            "stream_rec_http_refusals", "Requests refused.", labels=["status", "worker"]
        )
        for code, count in sorted(self.refusals.items()):
            refusals.add_metric([str(code), str(os.getpid())], count)
        yield refusals


ROUTES = [health, liveness, overview, metrics]
