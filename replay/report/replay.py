"""The report of a replay."""

import os
from collections import Counter
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from markupsafe import Markup

from ..reader.summary import day
from ..results import Band, Result
from . import charts
from .page import render

FEATURES_SHOWN = 12
FEWEST_IN_BAND = 30  # liked events; a band with fewer is in the table but not in the chart
_DATED_TICKS = 5


def write_report(result: Result, path: str | os.PathLike[str]) -> None:
    """Write one HTML page that needs no other file."""
    rivals = [name for name, scores in result.baselines.items() if scores.recall_liked is not None]
    by_model: Counter[str] = Counter()
    for feature, share in result.importance.items():
        by_model[feature.partition(".")[0]] += share  # type: ignore[assignment]
    features = Counter(result.importance).most_common(FEATURES_SHOWN)
    page = render(
        __package__,
        "replay.html",
        result=result,
        rivals=rivals,
        span=" to ".join(map(day, result.span or ())),
        band_name=_band_name,
        recall_chart=recall_chart(result),
        history_chart=_history_chart(result),
        rmse_chart=_rmse_chart(result),
        models_chart=charts.bars(dict(by_model.most_common()), "Share of the gain by model"),
        features_chart=charts.bars(dict(features), "Share of the gain by feature"),
        version=version("stream-rec"),
    )
    Path(path).write_text(page, encoding="utf-8", errors="replace")


def recall_chart(result: Result) -> Markup:
    """Recall over time, with a triangle at each retrain."""
    series = _series((window.events, window.recall_liked) for window in result.windows)
    marks = [
        (r.events, f"{r.events:,} events: {'' if r.promoted else 'not '}put to use", r.promoted)
        for r in result.retrains
    ]
    return charts.lines(series, "Events learned", _recall(result), _event_ticks(result), marks)


def _rmse_chart(result: Result) -> Markup:
    series = _series((window.events, window.rmse) for window in result.windows)
    return charts.lines(series, "Events learned", "RMSE", _event_ticks(result), from_zero=False)


def _history_chart(result: Result) -> Markup:
    bands = [band for band in result.history if band.liked_events >= FEWEST_IN_BAND]
    series = _series(enumerate(band.recall_liked for band in bands))
    ticks = {float(at): _band_name(band) for at, band in enumerate(bands)}
    return charts.lines(series, "The user's earlier events", _recall(result), ticks)


def _series(
    points: Iterable[tuple[float, dict[str, float | None]]],
) -> dict[str, list[charts.Point]]:
    series: dict[str, list[charts.Point]] = {}
    for x, scores in points:
        for name, y in scores.items():
            series.setdefault(name, []).extend([] if y is None else [(x, y)])
    return series


def _event_ticks(result: Result) -> dict[float, str]:
    """Events, and under them the date that the stream had reached."""
    stride = -(-len(result.windows) // _DATED_TICKS)
    stops = [(window.events, window.timestamp) for window in result.windows[::-stride]]
    stops.append((0, result.span[0] if result.span else None))
    return {events: f"{events:,}\n{'' if when is None else day(when)}" for events, when in stops}


def _band_name(band: Band) -> str:
    if band.history_to is None:
        return f"{band.history_from}+"
    return "–".join(map(str, sorted({band.history_from, band.history_to})))


def _recall(result: Result) -> str:
    return f"Recall@{result.n} of liked items"
