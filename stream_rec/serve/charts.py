"""The dashboard's charts. An empty answer means that there is nothing to draw yet."""

import math
import time
from datetime import date
from functools import partial

from litestar import Request, Response, get

from stream_rec import charts
from stream_rec.events import checks
from stream_rec.events.checks import InvalidField
from stream_rec.ranking.request import Option, whole
from stream_rec.results.figures import MEASURES
from stream_rec.results.variants import PERSONAL
from stream_rec.runtime.status import Window
from stream_rec.serve.parameters import Parameters
from stream_rec.serve.routes import backend_of

HEIGHT = 190
SHORTEST, LONGEST = 60, 3_600  # seconds that a chart of learning spans
POINTS = 60  # on such a line, at most
LEAST_CHECKED, SMOOTHING = 100, 300  # a point of recall covers the latest so many checked events


def _check_measure(value: str) -> str:
    if value not in MEASURES:
        raise InvalidField("measure", value, f"must be one of {', '.join(MEASURES)}")
    return value


WIDTH = {"width": whole("width", 100, 10_000, "In pixels.")}
LEARNING = Parameters(WIDTH, required=("width",))
RESULTS = Parameters(
    WIDTH
    | {
        "placement": Option(partial(checks.check_category, field="placement"), str, "Its name."),
        "measure": Option(_check_measure, str, "What is counted for each user."),
    },
    required=("width", "placement", "measure"),
)


@get("/charts/recall", include_in_schema=False)
async def recall(request: Request) -> Response:
    size = LEARNING.read(request)["width"], HEIGHT
    steps = _steps((await backend_of(request).status()).windows)
    series = {PERSONAL: _recall(steps, "hits"), "trending": _recall(steps, "trending_hits")}
    return _svg(charts.lines(series, None, "Live recall", _ago(steps), form=".0%", size=size))


@get("/charts/rate", include_in_schema=False)
async def rate(request: Request) -> Response:
    size = LEARNING.read(request)["width"], HEIGHT
    steps = _steps((await backend_of(request).status()).windows)
    series = {"events": [(step.time, step.events / step.seconds) for step in steps]}
    return _svg(charts.lines(series, None, "Events a second", _ago(steps), form=",g", size=size))


@get("/charts/results", include_in_schema=False)
async def results_by_day(request: Request) -> Response:
    given = RESULTS.read(request)
    results = await backend_of(request).ask(lambda reads: reads.results())
    found = [
        place.variants for place in results.placements if place.placement == given["placement"]
    ]
    series = {
        variant.variant: [
            (date.fromisoformat(day.date).toordinal(), getattr(day, given["measure"]) / day.users)
            for day in variant.days
            if day.users
        ]
        for variant in reversed(found[0] if found else [])
    }
    days = sorted({day for line in series.values() for day, _ in line})
    ticks = {day: f"{date.fromordinal(day):%d %b}" for day in days[:: -(len(days) // 4 + 1)]}
    label = f"{given['measure']} per user, by day"
    return _svg(charts.lines(series, None, label, ticks, size=(given["width"], HEIGHT + 30)))


def _steps(windows: list[Window]) -> list[Window]:
    """Sums in equal steps of time up to now, with zeros where nothing happened."""
    if not windows:
        return []
    unit = windows[-1].seconds
    end = time.time() // unit * unit
    span = min(max(end - windows[0].time, SHORTEST), LONGEST)
    seconds = unit * math.ceil(span / unit / POINTS)
    steps = [Window(end - back * seconds, seconds) for back in range(int(span // seconds), 0, -1)]
    for window in windows:
        if 0 <= (at := int((window.time - steps[0].time) // seconds)) < len(steps):
            for name in ("events", "asked", "hits", "trending_hits"):
                setattr(steps[at], name, getattr(steps[at], name) + getattr(window, name))
    return steps


def _recall(steps: list[Window], field: str) -> list[charts.Point]:
    points = []
    for at, step in enumerate(steps):
        hits = asked = 0
        for earlier in steps[at::-1]:
            if asked < SMOOTHING:
                hits, asked = hits + getattr(earlier, field), asked + earlier.asked
        if step.asked and asked >= LEAST_CHECKED:
            points.append((step.time, hits / asked))
    return points


def _ago(steps: list[Window]) -> dict[float, str]:
    if not steps:
        return {}
    minutes = (steps[-1].time + steps[-1].seconds - steps[0].time) / 60
    return {steps[0].time: f"−{minutes:.0f} min", steps[-1].time: "now"}


def _svg(chart: str) -> Response:
    policy = {"content-security-policy": "default-src 'none'"}
    return Response(str(chart), media_type="image/svg+xml", headers=policy)


ROUTES = [recall, rate, results_by_day]
