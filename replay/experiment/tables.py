"""The results as tables, the same on a terminal and on the report's page."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from markupsafe import Markup
from rich import box
from rich.console import Console
from rich.table import Column, Table

from stream_rec import charts

from ..report.page import render
from .knn_gbdt import BLEND
from .measures import HEADLINE, LENGTHS

MEASURES = {"recall": "Recall", "precision": "Precision", "f1": "F1"}
Results = dict[str, Any]


class Section(NamedTuple):
    title: str
    note: str
    header: list[str]
    rows: list[list[str]]
    charts: tuple[Markup, ...] = ()


def show(results: Results) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    for table in _tables(results):
        first, *others = table.header
        columns = Column(first, overflow="fold"), *(Column(c, justify="right") for c in others)
        drawn = Table(*columns, box=box.SIMPLE_HEAD, padding=0, show_edge=False)
        for row in table.rows:
            drawn.add_row(*row)
        console.print(f"\n{table.title}", style="bold")
        console.print(table.note, drawn, sep="\n")


def page(results: Results) -> str:
    return render(__package__, "experiment.html", results=results, tables=list(_tables(results)))


def _tables(results: Results) -> Iterator[Section]:
    yield from (_by_length(results, measure) for measure in MEASURES)
    yield from (_sets(results), _variants(results), _sweep(results))
    if results["rmse"]:
        rows = [[name, f"{error:.4f}"] for name, error in results["rmse"].items()]
        note = f"The mean of {results['folds']} of five folds. Lower is better."
        yield Section("Rating error", note, ["Model", "RMSE"], rows)


def _by_length(results: Results, measure: str) -> Section:
    means, spreads, several = results[measure], results["spread"][measure], results["splits"] > 1
    rows = [
        [name, *(f"{mean[n]:.3f}" + f"±{spreads[name][n]:.3f}" * several for n in LENGTHS)]
        for name, mean in means.items()
    ]
    over = f"mean ± standard deviation of {results['splits']} splits" if several else "one split"
    series = {name: list(mean.items()) for name, mean in means.items()}
    chart = charts.lines(series, "N", MEASURES[measure], {n: str(n) for n in LENGTHS})
    header, note = ["Method", *(f"N={n}" for n in LENGTHS)], f"Of liked test items; {over}."
    return Section(MEASURES[measure], note, header, rows, (chart,))


def _sets(results: Results) -> Section:
    rows = [
        [name, f"{recall['by rating']:.3f}", f"{recall['by votes']:.3f}"]
        for name, recall in results["sets"].items()
    ]
    note = f"Recall@{HEADLINE}. Their blend has {results['recall'][BLEND][HEADLINE]:.3f}."
    return Section("Each neighbour set alone", note, ["Set", "By rating", "By votes"], rows)


def _variants(results: Results) -> Section:
    rows = [[name, *_cells(found)] for name, found in results["variants"].items()]
    header = ["Variant", *MEASURES.values(), "CPU s"]
    return Section("Variants of KNN-GBDT", _studied(results), header, rows)


def _sweep(results: Results) -> Section:
    sweep = results["sweep"]
    rows = [[str(k), *_cells(at[BLEND]), *_cells(at["cmf"])[::3]] for k, at in sweep.items()]
    drawn = tuple(
        charts.lines(
            {name: [(k, at[name][key]) for k, at in sweep.items()] for name in (BLEND, "cmf")},
            "K",
            label,
        )
        for key, label in (("recall", f"Recall@{HEADLINE}"), ("seconds", "CPU seconds"))
    )
    header = ["K", *MEASURES.values(), "CPU s", "CMF recall", "CMF CPU s"]
    note = f"{_studied(results)} CMF has K factors, on the first split."
    return Section("KNN-GBDT by the number of neighbours", note, header, rows, drawn)


def _cells(found: dict[str, float]) -> list[str]:
    return [*(f"{found[measure]:.3f}" for measure in MEASURES), f"{found['seconds']:.1f}"]


def _studied(results: Results) -> str:
    return f"At N={HEADLINE}, on {results['studied_splits']} of the splits."
