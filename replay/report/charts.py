"""Charts as SVG that stands alone: inline in a page, or saved as a file."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from .page import render

Point = tuple[float, float]

# The first series is the subject. The rest stay distinct to colour-blind readers.
COLOURS = ("#1447b8", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#6b7280", "#8c6d31")
WIDTH, HEIGHT = 880, 360
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, WIDTH - 150, 30, HEIGHT - 56
_LABEL_HEIGHT = 16


@dataclass(frozen=True)
class Axis:
    """Maps values from `low` to `high` onto pixels from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return round(self.start + share * (self.end - self.start), 1)


def lines(
    series: Mapping[str, Sequence[Point]],
    x_label: str,
    y_label: str,
    x_ticks: Mapping[float, str] | None = None,
    marks: Sequence[tuple[float, str, bool]] = (),
    from_zero: bool = True,
) -> Markup:
    """One line a series, named at its end.

    A tick's text may have two lines. A mark is an x, its tooltip, and whether it is filled.
    """
    series = {name: points for name, points in series.items() if points}
    xs = [x for points in series.values() for x, _ in points]
    ys = [y for points in series.values() for _, y in points]
    if not xs:
        return Markup()
    if x_ticks is None:
        x_ticks = {x: f"{x:,.10g}" for x in ticks(min(xs), max(xs)) if min(xs) <= x <= max(xs)}
    y_ticks = ticks(0 if from_zero else min(ys), max(ys))
    x = Axis(min(*xs, *x_ticks), max(*xs, *x_ticks), _LEFT, _RIGHT)
    y = Axis(y_ticks[0], y_ticks[-1], _BOTTOM, _TOP)
    ends = _apart({name: y(points[-1][1]) for name, points in series.items()})
    labels = {"x_label": x_label, "y_label": y_label, "x_ticks": x_ticks, "y_ticks": y_ticks}
    return _draw("lines.html", series=series, x=x, y=y, ends=ends, marks=marks, **labels)


def bars(values: Mapping[str, float], label: str, form: str = ".1%") -> Markup:
    """One horizontal bar a value, in the order given."""
    x = Axis(0, max(values.values(), default=0) or 1, 290, WIDTH - 70)
    return _draw("bars.html", values=values, x=x, label=label, form=form)


def ticks(low: float, high: float, about: int = 5) -> list[float]:
    """Round values that cover the range."""
    high = high if high > low else low + 1
    power = 10 ** math.floor(math.log10((high - low) / about))
    step = next(k * power for k in (1, 2, 5, 10) if (high - low) / (k * power) <= about + 2)
    return [round(k * step, 10) for k in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _apart(heights: dict[str, float]) -> dict[str, float]:
    """Move labels up until none covers the one below."""
    placed, floor = {}, math.inf
    for name in sorted(heights, key=heights.__getitem__, reverse=True):
        floor = placed[name] = min(heights[name], floor - _LABEL_HEIGHT)
    overshoot = max(0, _TOP - floor)
    return {name: height + overshoot for name, height in placed.items()}


def _draw(template: str, **values: object) -> Markup:
    frame = {"width": WIDTH, "height": HEIGHT, "colours": COLOURS}
    return Markup(render(__package__, template, **frame, **values))
