"""`stream-rec replay`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from stream_rec.commands.options import Json, Report, check_outputs, with_settings
from stream_rec.progress import progress_bar
from stream_rec.settings import Settings

from .reader import options


@options.with_reading
@with_settings
def replay(
    source: options.Source,
    reading: options.Reading,
    chosen: dict[str, Any],
    as_json: Json = False,
    report: Report = None,
    n: Annotated[int, typer.Option("-n", help="Length of each list.")] = 10,
    every: Annotated[int, typer.Option(metavar="K", help="Score one list in K, at random.")] = 1,
    limit: Annotated[int | None, typer.Option(metavar="N", help="Stop after N events.")] = None,
    save: Annotated[Path | None, typer.Option(help="Save the trained model to this file.")] = None,
    items: options.Items = None,
    river: Annotated[bool, typer.Option("--river", help="Add River's BiasedMF.")] = False,
    repeats: Annotated[
        bool, typer.Option("--repeats", help="Lists may hold what a user has met, as in a shop.")
    ] = False,
) -> None:
    """Replay events in time order, asking for each user's list just before they act."""
    from . import evaluate, terminal, write_report  # not needed for --help
    from .reader.sources import paths

    if repeats:
        chosen["exclude_seen"] = "none"
    if "scale" in chosen:
        Settings.of(**chosen)  # refuse a bad scale before the reader refuses rows by it
    check_outputs([path for path in (report, save) if path], paths(source, items))
    data = reading.ratings(source, chosen)
    frame = reading.items(items, data) if items else None
    wants_titles = (save or report) and not items
    titles = reading.items(data.catalogue) if wants_titles and data.catalogue else None
    with progress_bar() as progress:
        result = evaluate.replay(
            data,
            n=n,
            every=every,
            limit=limit,
            items=frame,
            river=river,
            progress=progress,
            **chosen,
        )
    if titles:
        result.add_titles(titles)
    if as_json:
        print(json.dumps(result.to_dict()))
    else:
        terminal.print_scores(result)
    if report:
        write_report(result, report)
        print(f"Wrote the report to {report}", file=sys.stderr)
    if save:
        if titles:  # only now: a catalogue that nobody asked for must not change the scores
            result.model.set_items(titles)
        result.model.save(save)
        print(f"Saved the model to {save}", file=sys.stderr)
