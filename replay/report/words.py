"""A replay in its stream's own words, for the terminal and the report alike."""

from collections.abc import Iterator
from typing import NamedTuple

from stream_rec.text import counted

from ..results import Result
from ..rules import COLD_BELOW, NOT_CHOSEN


class Column(NamedTuple):
    key: str  # of `Scores`
    title: str
    form: str = ".3f"


def target(result: Result) -> str:
    """What the headline recall counts, in the singular."""
    if result.liked_from is not None:
        return "liked item"
    kinds = result.kinds.keys() - NOT_CHOSEN
    return next(iter(kinds)) if kinds in ({"view"}, {"purchase"}, {"like"}) else "chosen item"


def target_meaning(result: Result) -> str:
    others = [kind for kind in result.kinds if kind not in {*NOT_CHOSEN, "rating"}]
    if result.liked_from is None:
        return f"Kinds that are scored: {', '.join(others)}."
    also = [kind for kind in others if kind != "view"]
    kinds = f" So does an event of the kind {' or '.join(also)}." if also else ""
    return f"A rating of {result.liked_from:g} or more counts as liked.{kinds}"


def columns(result: Result) -> list[Column]:
    """Those that say something about this stream."""
    scored, rated = result.scored, result.liked_from is not None
    shown = {
        Column("recall_liked", f"Recall@{result.n}"): True,
        Column("margin", "±95%"): True,
        Column("ndcg_liked", "NDCG"): True,
        Column("recall_new", "New"): scored["repeat"],
        Column("recall_repeat", "Repeat"): scored["repeat"],
        Column("recall_purchase", "Bought"): 0 < scored["purchase"] < scored["all"],
        Column("recall_cold", "Cold"): scored["cold"],
        Column("recall_all", "All"): rated,
        Column("rmse", "RMSE"): rated,
        Column("coverage", "Coverage", ".0%"): True,
    }
    return [column for column, is_shown in shown.items() if is_shown]


def legend(result: Result) -> list[str]:
    """What each further recall is measured on."""
    meanings = {
        "new": "that were new to their user",
        "repeat": "that their user came back to",
        "purchase": "that were bought",
        "cold": f"with fewer than {COLD_BELOW} earlier events",
        "all": "whether liked or not",
    }
    return [
        f"{title}: recall of items {meanings[label]} ({result.scored[label]:,})."
        for key, title, _ in columns(result)
        if (label := key.removeprefix("recall_")) in meanings
    ]


def left_out(result: Result) -> Iterator[str]:
    if result.events_left_out:
        yield f"The limit left out the last {counted(result.events_left_out, 'event')}."
    if result.every > 1:
        yield f"One list in {result.every} was scored, at random."
    if result.repeats:
        allowed = result.settings["exclude_seen"] == "none"
        why = "was still with" if allowed else "had met before (see --repeats)"
        yield f"Not scored: {counted(result.repeats, 'event')} on an item that the user {why}."
    if unscored := [kind for kind in result.kinds if kind in NOT_CHOSEN]:
        yield f"Learned but never scored: {', '.join(unscored)}."
    if result.dates_only:
        yield "The events have dates but no times, so each user got one list a day."
    if result.short_lists:
        yield f"Lists that were too short: {result.short_lists:,}."
