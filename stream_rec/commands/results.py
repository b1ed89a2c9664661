"""`stream-rec results`."""

from collections.abc import Iterator
from typing import Annotated

import msgspec
import typer
from rich import box
from rich.console import Console
from rich.table import Table

from stream_rec.client import Client
from stream_rec.commands.options import Json, ModelFile, open_model
from stream_rec.results.figures import MEASURES, Measure, Placement, Results
from stream_rec.text import printable


def results(
    model: ModelFile = None,
    url: Annotated[
        str | None,
        typer.Option(help="Ask a server in place of Redis, such as http://localhost:8000."),
    ] = None,
    key: Annotated[
        str | None,
        typer.Option(
            envvar=["STREAM_REC_READ_KEY", "STREAM_REC_API_KEY"], help="That server's key."
        ),
    ] = None,
    by_day: Annotated[bool, typer.Option("--by-day", help="Add each day's counts.")] = False,
    as_json: Json = False,
) -> None:
    """Show lists shown, clicks, purchases and worth, by placement and variant, with each lift."""
    if model and url:
        raise ValueError("give --model or --url, not both")
    found = (Client(url=url, key=key) if url else open_model(model)).results()
    if as_json:
        print(msgspec.json.encode(found).decode())
    else:
        Console(markup=False, highlight=False, emoji=False).print(*_parts(found, by_day), sep="\n")


def _parts(found: Results, by_day: bool) -> Iterator[str | Table]:
    for placement in found.placements:
        yield from (f"Placement {printable(placement.placement)}", _summary(placement))
        if by_day:
            yield _days(placement)
        yield from (f"Warning: {warning}" for warning in placement.warnings)
    yield from (f"Warning: {warning}" for warning in found.warnings)
    if found.placements:
        yield f"A purchase counts for the list last shown within {found.window_days} days."
    else:
        yield 'No list has been shown yet. Send {"type": "shown", "user": ..., "placement": ...}.'


def _summary(placement: Placement) -> Table:
    table = _table("Variant", "", "Total", "Per user", "Lift", "95% interval", "")
    for variant in placement.variants:
        table.add_row(printable(variant.variant), "users", f"{variant.users:,}", style="bold")
        table.add_row("", "shown", f"{variant.shown:,}")
        for name in MEASURES:
            table.add_row("", name, *_cells(getattr(variant, name)))
    return table


def _cells(measure: Measure) -> list[str]:
    return [
        f"{measure.total:,.0f}",
        f"{measure.per_user:.3f}",
        "" if measure.lift is None else f"{measure.lift:+.1%}",
        "{:+.0%} to {:+.0%}".format(*measure.interval) if measure.interval else "",
        measure.verdict or "",
    ]


def _days(placement: Placement) -> Table:
    table = _table("Variant", "Day (UTC)", "Users", "Shown", "Clicks", "Purchases", "Worth")
    for variant in placement.variants:
        for date, *counts in map(msgspec.structs.astuple, variant.days):
            table.add_row(printable(variant.variant), date, *(f"{n:,.0f}" for n in counts))
    return table


def _table(*titles: str) -> Table:
    table = Table(*titles, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for column in table.columns[2:]:
        column.justify = "right"
    return table
