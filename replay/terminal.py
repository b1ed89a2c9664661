"""A replay's table, on a terminal."""

from rich import box
from rich.console import Console
from rich.table import Table

from stream_rec.text import counted

from .report import words
from .report.page import figure
from .results import Result


def print_scores(result: Result) -> None:
    columns = words.columns(result)
    table = Table("", box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for column in columns:
        table.add_column(column.title, justify="right")
    for name, scores in result.scores.items():
        cells = [figure(getattr(scores, key), form) for key, _, form in columns]
        table.add_row(name, *cells, style="bold" if name == result.name else None)
    console = Console(markup=False, highlight=False, emoji=False)
    needed = console.measure(table, options=console.options.update_width(1_000)).maximum
    console.width = max(console.width, needed)  # a wrapped line is better than a cut figure
    console.print("", table, "", *_notes(result), sep="\n")


def _notes(result: Result) -> list[str]:
    scored = counted(result.liked_events, words.target(result))
    notes = [f"Scored on {scored} among {counted(result.events, 'event')}."]
    notes += [words.target_meaning(result), *words.legend(result), *words.left_out(result)]
    if result.retrains:
        ranking = sum(retrain.ranking for retrain in result.retrains)
        notes.append(
            f"Blenders trained: {len(result.retrains)}; put to use for ranking: {ranking}."
        )
    return notes
