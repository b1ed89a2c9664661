"""Line charts for the reports and the dashboard, as SVG that stands alone and runs nothing."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any
from xml.etree import ElementTree

import leather
from markupsafe import Markup

from stream_rec.text import printable

Point = tuple[float, float]

# The first is the subject's. The next six stay distinct to colour-blind readers.
COLOURS = (
    *("#3b6ae8", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7b8494"),
    *("#8c6d31", "#8e44c9", "#a3b400", "#c2185b", "#00b8b0", "#5d7a1f", "#f08fa0"),
)
LONGEST_NAME = 24
_EXCESS = re.compile(r"(?<=\.\d\d)\d+")
_INK, _GRID = "#737c8d", "#8884"  # legible on white and on black

vars(leather.theme).update(
    dict.fromkeys(["legend_color", "axis_title_color", "label_color", "zero_color"], _INK)
    | {"background_color": "none", "tick_color": _GRID, "margin": 0.0}
)
for _part in ("legend", "axis_title", "tick"):
    _font = {"family": "system-ui, sans-serif", "size": 12, "char_height": 14, "char_width": 6.5}
    vars(leather.theme).update({f"{_part}_font_{name}": value for name, value in _font.items()})


def colours_of(names: Iterable[str]) -> dict[str, str]:
    return dict(zip(dict.fromkeys(names), cycle(COLOURS)))


def lines(
    series: Mapping[str, Sequence[Point]],
    x_label: str | None,
    y_label: str,
    x_ticks: Mapping[Any, str] | None = None,
    *,
    marks: Mapping[str, Sequence[float]] | None = None,
    colours: Mapping[str, str] | None = None,
    form: str = "g",
    from_zero: bool = True,
    size: tuple[int, int] = (880, 360),
) -> Markup:
    """One line a series, the first drawn thickest. `marks` are named dots on the x axis.

    With no `x_label` neither axis is named. Pass the same `colours` to every chart of a page,
    so that a series keeps its own.
    """
    marks = {name: xs for name, xs in (marks or {}).items() if xs}
    colours = colours or colours_of([*series, *marks])
    points = [point for line in series.values() for point in line]
    if not points:
        return Markup()
    xs, ys = [x for x, _ in points], [*(y for _, y in points), *[0] * from_zero]
    x_ticks = x_ticks or {x: f"{x:,g}" for x in xs}
    left, right = min(*xs, *x_ticks), max(*xs, *x_ticks)

    def across(x: float) -> float:
        """From 0 to 1, as the library would widen any other range to round numbers."""
        return (x - left) / (right - left) if right > left else 0.5

    tick_texts = {across(x): text for x, text in x_ticks.items()}
    chart = leather.Chart()
    chart.add_x_scale(0, 1)
    chart.add_y_scale(min(ys), max(ys) if max(ys) > min(ys) else min(ys) + 1)
    chart.add_x_axis(list(tick_texts), lambda x, *_: tick_texts[x], x_label)
    chart.add_y_axis(tick_formatter=lambda y, *_: format(float(y), form), name=x_label and y_label)
    for at, (name, line) in enumerate(series.items()):
        placed, colour = [(across(x), y) for x, y in line], colours[name]
        if len(line) == 1:
            chart.add_dots(placed, name=_short(name), fill_color=colour, radius=4)
        elif line:
            chart.add_line(placed, name=_short(name), stroke_color=colour, width=1.5 if at else 3)
    for name, places in marks.items():
        dots = [(across(x), min(ys)) for x in places]
        chart.add_dots(dots, name=name, fill_color=colours[name], radius=4)
    return _svg(chart, y_label, *size)


def _short(name: str) -> str:
    """XML has no way to write a control character."""
    text = printable(name)
    return text if len(text) <= LONGEST_NAME else text[: LONGEST_NAME - 1] + "…"


def _svg(chart: leather.Chart, label: str, width: int, height: int) -> Markup:
    """With room for the labels that reach past the plot."""
    box = f"-10 -14 {width} {height}"
    names = {"xmlns": "http://www.w3.org/2000/svg", "role": "img", "aria-label": label}
    root = ElementTree.Element("svg", names, viewBox=box)
    root.append(chart.to_svg_group(width - 20, height - 20))
    x_ticks = root.findall(".//g[@class='axis bottom']/g/text")
    max(x_ticks, key=lambda tick: float(tick.attrib["x"])).set("text-anchor", "end")
    for element in root.iter():  # the library writes coordinates with 28 digits
        element.attrib = {name: _EXCESS.sub("", text) for name, text in element.attrib.items()}
    return Markup(ElementTree.tostring(root, encoding="unicode"))
