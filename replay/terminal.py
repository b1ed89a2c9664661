"""A replay's table, on a terminal."""

from rich import box
from rich.console import Console
from rich.table import Table

from .report.page import figure
from .results import Result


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
