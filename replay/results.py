"""What a replay measured."""

import math
from collections import Counter
from dataclasses import dataclass, field, fields
from typing import Any

import msgspec

from .protocol import HISTORY_FROM, USER_GROUPS, Run, Slice

DIGITS = 4
_T_95 = 2.04  # Student's t for USER_GROUPS - 1 degrees of freedom


@dataclass
class Scores:
    """One source of lists or ratings. What it does not give, or cannot be told, is None."""

    recall_liked: float | None
    margin: float | None  # half the 95% interval of `recall_liked`
    ndcg_liked: float | None
    recall_all: float | None
    rmse: float | None
    coverage: float | None  # share of the items that were in any list
    hit_rating: float | None  # mean rating of the hits


@dataclass
class Window:
    """A stretch of the stream, up to `events` and `timestamp`. Scores are by model."""

    events: int
    timestamp: float | None
    liked_events: int
    recall_liked: dict[str, float | None]
    rmse: dict[str, float | None]


@dataclass
class Band:
    """The events of users who had `history_from` to `history_to` earlier events."""

    history_from: int
    history_to: int | None
    liked_events: int
    recall_liked: dict[str, float | None]


@dataclass
class Retrain:
    events: int
    examples: int
    score: float | None
    incumbent: float | None
    promoted: bool


@dataclass
class Result(Scores):
    """The subject's scores, with its baselines' and the detail behind them."""

    name: str
    source: str
    events: int
    users: int
    items: int
    span: tuple[float, float] | None
    n: int
    every: int
    liked_from: float | None
    lists: int
    liked_events: int
    repeats: int  # events left unscored because the item could no longer be in the user's list
    short_lists: int
    baselines: dict[str, Scores]
    settings: dict[str, Any]
    windows: list[Window] = field(repr=False)
    history: list[Band] = field(repr=False)
    retrains: list[Retrain] = field(repr=False)
    importance: dict[str, float] = field(repr=False)
    model: Any = field(repr=False, compare=False)

    @property
    def scores(self) -> dict[str, Scores]:
        """The subject first, then its baselines, best first."""
        return {self.name: self} | self.baselines

    def to_dict(self) -> dict[str, Any]:
        """Everything but the model, as `--json` prints it."""
        kept = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "model"}
        return msgspec.json.decode(msgspec.json.encode(kept))


def summarise(run: Run, source: str, start: float | None, settings: dict[str, Any]) -> Result:
    model = run.models[run.subject]
    scores = {name: _scores(run, name) for name in [*run.tallies, *run.squared_errors]}
    own = scores.pop(run.subject)
    baselines = dict(sorted(scores.items(), key=lambda pair: -(pair[1].recall_liked or 0)))
    names = [run.subject, *baselines]
    return Result(
        **vars(own),
        name=run.subject,
        source=source,
        events=run.events,
        users=len(run.users),
        items=len(run.known),
        span=None if start is None else (start, max(run.window_times.values())),
        n=run.rules.n,
        every=run.rules.every,
        liked_from=run.rules.liked_from,
        lists=run.lists,
        liked_events=run.liked.total(),
        repeats=run.repeats,
        short_lists=run.short_lists,
        baselines=baselines,
        settings=settings,
        windows=_windows(run, names, timed=start is not None),
        history=_bands(run, names),
        retrains=[_retrain(record) for record in getattr(model, "retrains", ())],
        importance=model.importance() if hasattr(model, "importance") else {},
        model=model,
    )


def _scores(run: Run, name: str) -> Scores:
    errors = run.squared_errors.get(name)
    rmse = _root_mean(sum(errors.values()), run.predicted.total()) if errors else None
    if name not in run.tallies:
        return Scores(None, None, None, None, rmse, None, None)
    tally, liked = run.tallies[name], run.liked.total()
    return Scores(
        recall_liked=_share(tally.liked_hits.total(), liked),
        margin=_margin(_by("group", tally.liked_hits), _by("group", run.liked)),
        ndcg_liked=_share(tally.gain, liked),
        recall_all=_share(tally.hits, run.scored),
        rmse=rmse,
        coverage=_share(len(tally.listed & run.known.keys()), len(run.known)),
        hit_rating=_share(tally.hit_rating_sum, tally.hit_ratings),
    )


def _windows(run: Run, names: list[str], timed: bool) -> list[Window]:
    liked, recalls = _recalls(run, names, "window")
    errors = {name: run.squared_errors[name] for name in names if name in run.squared_errors}
    return [
        Window(
            events=min((at + 1) * run.rules.window, run.events),
            timestamp=timestamp if timed else None,
            liked_events=liked[at],
            recall_liked=recalls.get(at, {}),
            rmse={name: _root_mean(sums[at], run.predicted[at]) for name, sums in errors.items()},
        )
        for at, timestamp in run.window_times.items()
    ]


def _bands(run: Run, names: list[str]) -> list[Band]:
    liked, recalls = _recalls(run, names, "history")
    ends = [*(start - 1 for start in HISTORY_FROM[1:]), None]
    return [Band(HISTORY_FROM[at], ends[at], liked[at], recalls[at]) for at in sorted(liked)]


def _recalls(
    run: Run, names: list[str], by: str
) -> tuple[Counter[int], dict[int, dict[str, float | None]]]:
    """For each window or band, its liked events and each model's recall of them."""
    liked = _by(by, run.liked)
    hits = {name: _by(by, run.tallies[name].liked_hits) for name in names if name in run.tallies}
    return liked, {at: {name: _share(hits[name][at], liked[at]) for name in hits} for at in liked}


def _margin(hits: Counter[int], liked: Counter[int]) -> float | None:
    """From the standard error of a ratio, with each group of users as one observation."""
    if len(liked) < USER_GROUPS:
        return None
    recall = hits.total() / liked.total()
    spread = sum((hits[group] - recall * liked[group]) ** 2 for group in liked)
    return _share(_T_95 * math.sqrt(spread * USER_GROUPS / (USER_GROUPS - 1)), liked.total())


def _retrain(record: Any) -> Retrain:
    return Retrain(*(getattr(record, wanted.name) for wanted in fields(Retrain)))


def _by(key: str, counts: Counter[Slice]) -> Counter[int]:
    totals: Counter[int] = Counter()
    for where, count in counts.items():
        totals[getattr(where, key)] += count
    return totals


def _share(part: float, whole: int) -> float | None:
    return round(part / whole, DIGITS) if whole else None


def _root_mean(squares: float, count: int) -> float | None:
    return round(math.sqrt(squares / count), DIGITS) if count else None
