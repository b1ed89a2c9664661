"""Prometheus metrics."""

import os
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from stream_rec.results.figures import MEASURES, Results
from stream_rec.runtime.status import Status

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


class Scrape(NamedTuple):
    """A collector, as prometheus_client has them."""

    status: Status
    results: Results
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
        yield from _results(self.results)


def _results(results: Results) -> Iterator[Metric]:
    """Gauges, because an event that comes late can move a click to another variant."""

    def family(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
        return GaugeMetricFamily(f"stream_rec_{name}", meaning, labels=["placement", *labels])

    totals = family(
        "results", "Users, lists shown, clicks, purchases, worth.", "variant", "measure"
    )
    lifts = family("lift", "Lift a user, and its 95% interval.", "variant", "measure", "bound")
    warnings = family("results_warnings", "Reasons to doubt a placement's lifts.")
    for placement in results.placements:
        warnings.add_metric([placement.placement], len(placement.warnings))
        for variant in placement.variants:
            labels = [placement.placement, variant.variant]
            totals.add_metric([*labels, "users"], variant.users)
            totals.add_metric([*labels, "shown"], variant.shown)
            for name in MEASURES:
                measure = getattr(variant, name)
                totals.add_metric([*labels, name], measure.total)
                if measure.interval:
                    low, high = measure.interval
                    for bound, lift in {"low": low, "estimate": measure.lift, "high": high}.items():
                        lifts.add_metric([*labels, name, bound], lift)
    yield from (metric for metric in (totals, lifts, warnings) if metric.samples)
