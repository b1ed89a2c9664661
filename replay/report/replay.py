"""The report of a replay."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path

from markupsafe import Markup

from stream_rec import charts
from stream_rec.text import day

from ..results import BandScores, Result
from . import features, words
from .page import render

FEATURES_SHOWN = 12
FEWEST_IN_BAND = 30  # liked events; a band with fewer is in the table but not in the chart
_DATED_TICKS = 4


def write_report(result: Result, path: str | os.PathLike[str]) -> None:
    """Write one HTML page that needs no other file."""
    rivals = [name for name, scores in result.baselines.items() if scores.recall_liked is not None]
    by_model: Counter[str] = Counter()
    for feature, share in result.importance.items():
        by_model[feature.partition(".")[0]] += share  # type: ignore[assignment]
    page = render(
        __package__,
        "replay.html",
        result=result,
        rivals=rivals,
        words=words,
        span=" to ".join(map(day, result.span or ())),
        band_name=_band_name,
        recall_chart=recall_chart(result),
        history_chart=_history_chart(result),
        rmse_chart=_rmse_chart(result),
        models=by_model.most_common(),
        features=Counter(result.importance).most_common(FEATURES_SHOWN),
        meanings=features.MEANINGS,
        version=version("stream-rec"),
    )
    Path(path).write_text(page, encoding="utf-8", errors="replace")


def recall_chart(result: Result) -> Markup:
    """Recall over time, with a dot wherever a new blender began to rank."""
    series = _series((window.events, window.recall_liked) for window in result.windows)
    marks = {"new blender": [retrain.events for retrain in result.retrains if retrain.ranking]}
    colours = _colours(result) | {"new blender": "#1c2330"}
    x_label, ticks = _time_axis(result)
    return charts.lines(series, x_label, f"Recall@{result.n}", ticks, marks=marks, colours=colours)


def _rmse_chart(result: Result) -> Markup:
    series = _series((window.events, window.rmse) for window in result.windows)
    x_label, ticks = _time_axis(result)
    return charts.lines(series, x_label, "RMSE", ticks, colours=_colours(result), from_zero=False)


def _history_chart(result: Result) -> Markup:
    bands = [band for band in result.history if band.liked_events >= FEWEST_IN_BAND]
    series = _series(enumerate(band.recall_liked for band in bands))
    ticks = {float(at): _band_name(band) for at, band in enumerate(bands)}
    labels = "The user's earlier events", f"Recall@{result.n}"
    return charts.lines(series, *labels, ticks, colours=_colours(result))


def _colours(result: Result) -> dict[str, str]:
    """By name and not by score, so that two reports on the same models agree too."""
    return charts.colours_of([result.name, *sorted(result.baselines)])


def _series(
    points: Iterable[tuple[float, dict[str, float | None]]],
) -> dict[str, list[charts.Point]]:
    series: dict[str, list[charts.Point]] = {}
    for x, scores in points:
        for name, y in scores.items():
            series.setdefault(name, []).extend([] if y is None else [(x, y)])
    return series


def _time_axis(result: Result) -> tuple[str, Mapping[int, str]]:
    """Events learned, and the date that the stream had reached."""
    stride = -(-len(result.windows) // _DATED_TICKS)
    stops = [(window.events, window.timestamp) for window in result.windows[::-stride]]
    ticks = {events: f"{events:,}" + (f" ({day(when)})" if when else "") for events, when in stops}
    return "Events learned", {0: "0", **ticks}


def _band_name(band: BandScores) -> str:
    if band.history_to is None:
        return f"{band.history_from}+"
    return "–".join(map(str, sorted({band.history_from, band.history_to})))
