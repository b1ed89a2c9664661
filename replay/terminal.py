"""A replay's progress and its table, on a terminal."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table

from .report.page import figure
from .results import Result

_REDRAW_SECONDS = 0.1
_LOG_SECONDS = 10


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None]]:
    """A bar on stderr, or a line now and then if that is a log."""
    console = Console(stderr=True, highlight=False)
    live = console.is_terminal
    pause = _REDRAW_SECONDS if live else _LOG_SECONDS
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(*columns, console=console, transient=True, auto_refresh=False, disable=not live)
    task, due = bar.add_task("Replaying", total=None), 0.0

    def advance(done: int, total: int) -> None:
        nonlocal due
        if (now := time.monotonic()) >= due:
            due = now + pause
            bar.update(task, completed=done, total=total, refresh=live)
            if not live:
                console.print(f"Replaying: {done / total:.0%} of {total:,} events")

    if live:
        bar.start()
    try:
        yield advance
    finally:
        if live:
            bar.stop()


def print_scores(result: Result) -> None:
    rated = result.liked_from is not None
    columns = {
        f"Recall@{result.n}\nliked": ("recall_liked", ".3f"),
        "±95%": ("margin", ".3f"),
        f"NDCG@{result.n}\nliked": ("ndcg_liked", ".3f"),
        **({"Recall\nall": ("recall_all", ".3f"), "RMSE": ("rmse", ".3f")} if rated else {}),
        "Coverage": ("coverage", ".0%"),
    }
    table = Table("", box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.columns[0].no_wrap = True
    for title in columns:
        table.add_column(title, justify="right")
    for name, scores in result.scores.items():
        cells = [figure(getattr(scores, key), form) for key, form in columns.values()]
        table.add_row(name, *cells, style="bold" if name == result.name else None)
    console = Console(markup=False, highlight=False, emoji=False)
    console.print("", table, "", _footnote(result), sep="\n")


def _footnote(result: Result) -> str:
    liked = "views" if result.liked_from is None else f"ratings of {result.liked_from:g} or more"
    notes = [f"Scored on {result.liked_events:,} {liked} among {result.events:,} events."]
    if result.retrains:
        promoted = sum(retrain.promoted for retrain in result.retrains)
        notes.append(f"Blenders trained: {len(result.retrains)}; put to use: {promoted}.")
    if result.repeats:
        notes.append(f"Repeats left unscored: {result.repeats:,} (see --exclude-seen).")
    if result.short_lists:
        notes.append(f"Lists that were too short: {result.short_lists:,}.")
    return "\n".join(notes)
