"""What a replay measured."""

import math
from collections import Counter
from dataclasses import dataclass, field, fields
from typing import Any

import msgspec

from stream_rec.events.times import DAY

from .protocol import HISTORY_FROM, USER_GROUPS, ExampleList, ReplayRun, Slice
from .streams import Stream

DIGITS = 4
LABELS = ("liked", "all", "new", "repeat", "purchase", "cold")
_T_95 = 2.04  # Student's t for USER_GROUPS - 1 degrees of freedom


@dataclass
class Scores:
    """One source of lists or ratings. What it does not give, or cannot be told, is None."""

    recall_liked: float | None = None
    margin: float | None = None  # half the 95% interval of `recall_liked`
    ndcg_liked: float | None = None
    recall_all: float | None = None
    recall_new: float | None = None  # of liked items that were new to their user,
    recall_repeat: float | None = None  # and of the others
    recall_purchase: float | None = None
    recall_cold: float | None = None  # of liked items with fewer than five earlier events
    rmse: float | None = None
    coverage: float | None = None  # share of the items that were in any list
    hit_rating: float | None = None  # mean rating of the hits


@dataclass
class WindowScores:
    """A stretch of the stream, up to `events` and `timestamp`. Scores are by model."""

    events: int
    timestamp: float | None
    liked_events: int
    recall_liked: dict[str, float | None]
    rmse: dict[str, float | None]


@dataclass
class BandScores:
    """The events of users who had `history_from` to `history_to` earlier events."""

    history_from: int
    history_to: int | None
    liked_events: int
    recall_liked: dict[str, float | None]


@dataclass
class RetrainSummary:
    events: int  # of the stream, before it
    examples: int
    score: float | None
    incumbent: float | None
    promoted: bool
    ranking: bool  # false if its ranking was turned down, though its ratings may be in use


@dataclass(kw_only=True)
class Result(Scores):
    """The subject's scores, with its baselines' and the detail behind them."""

    name: str
    source: str
    events: int
    events_left_out: int  # by `limit`
    kinds: dict[str, int]
    users: int
    items: int
    span: tuple[float, float] | None
    dates_only: bool  # the timestamps have no time of day
    n: int
    every: int
    liked_from: float | None
    lists: int
    liked_events: int
    scored: dict[str, int]  # the events behind each recall
    repeats: int  # events left unscored, as the user had the item already
    short_lists: int
    baselines: dict[str, Scores]
    settings: dict[str, Any]
    windows: list[WindowScores] = field(repr=False)
    history: list[BandScores] = field(repr=False)
    retrains: list[RetrainSummary] = field(repr=False)
    examples: list[ExampleList] = field(repr=False)
    titles: dict[str, str] = field(repr=False, default_factory=dict)  # of the examples' items
    importance: dict[str, float] = field(repr=False)
    model: Any = field(repr=False, compare=False)

    @property
    def scores(self) -> dict[str, Scores]:
        """The subject first, then its baselines, best first."""
        return {self.name: self} | self.baselines

    def add_titles(self, catalogue: dict[str, list[Any]]) -> None:
        """Name the examples' items, from the columns item and title."""
        if "title" in catalogue:
            shown = {str(item) for _, *lists in self.examples for some in lists for item in some}
            rows = zip(map(str, catalogue["item"]), catalogue["title"], strict=True)
            self.titles |= {
                id: title for id, title in rows if id in shown and isinstance(title, str)
            }

    def to_dict(self) -> dict[str, Any]:
        """Everything but the model, as `--json` prints it."""
        kept = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "model"}
        kept["examples"] = [example._asdict() for example in self.examples]
        return msgspec.json.decode(msgspec.json.encode(kept))


def summarise(run: ReplayRun, stream: Stream, settings: dict[str, Any]) -> Result:
    model = run.models[run.subject]
    predictors = [name for window in run.windows for name in window.squared_errors]
    scores = {name: _scores(run, name) for name in dict.fromkeys([*run.tallies, *predictors])}
    own = scores.pop(run.subject)
    baselines = dict(sorted(scores.items(), key=lambda pair: -(pair[1].recall_liked or 0)))
    names = [run.subject, *baselines]
    return Result(
        **vars(own),
        name=run.subject,
        source=stream.name,
        events=run.events,
        events_left_out=stream.count - run.events,
        kinds=dict(run.kinds.most_common()),
        users=len(run.users),
        items=len(run.known),
        span=stream.span and (stream.span[0], run.windows[-1].timestamp),
        dates_only=bool(stream.span) and not any(w.timestamp % DAY for w in run.windows),
        n=run.rules.n,
        every=run.rules.every,
        liked_from=run.rules.liked_from,
        lists=run.lists,
        liked_events=run.liked.total(),
        scored={label: run.scored[label] for label in LABELS},
        repeats=run.repeats,
        short_lists=run.short_lists,
        baselines=baselines,
        settings=settings,
        windows=_windows(run, names, timed=bool(stream.span)),
        history=_bands(run, names),
        retrains=[_retrain(*pair) for pair in run.retrains],
        examples=list(run.examples.values()),
        importance=model.importance() if hasattr(model, "importance") else {},
        model=model,
    )


def _scores(run: ReplayRun, name: str) -> Scores:
    errors = [
        (w.squared_errors[name], w.predicted) for w in run.windows if name in w.squared_errors
    ]
    rmse = _root_mean(*map(sum, zip(*errors, strict=True))) if errors else None
    if name not in run.tallies:
        return Scores(rmse=rmse)
    tally, liked = run.tallies[name], run.liked.total()
    return Scores(
        **{f"recall_{label}": _share(tally.hits[label], run.scored[label]) for label in LABELS},
        margin=_margin(_by("group", tally.liked_hits), _by("group", run.liked)),
        ndcg_liked=_share(tally.gain, liked),
        rmse=rmse,
        coverage=_share(len(tally.listed & run.known.keys()), len(run.known)),
        hit_rating=_share(tally.hit_rating_sum, tally.hit_ratings),
    )


def _windows(run: ReplayRun, names: list[str], timed: bool) -> list[WindowScores]:
    liked, recalls = _recalls(run, names, "window")
    return [
        WindowScores(
            events=window.events,
            timestamp=window.timestamp if timed else None,
            liked_events=liked[at],
            recall_liked=recalls.get(at, {}),
            rmse={
                name: _root_mean(e, window.predicted) for name, e in window.squared_errors.items()
            },
        )
        for at, window in enumerate(run.windows)
    ]


def _bands(run: ReplayRun, names: list[str]) -> list[BandScores]:
    liked, recalls = _recalls(run, names, "history")
    ends = [*(start - 1 for start in HISTORY_FROM[1:]), None]
    return [BandScores(HISTORY_FROM[at], ends[at], liked[at], recalls[at]) for at in sorted(liked)]


def _recalls(
    run: ReplayRun, names: list[str], by: str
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


def _retrain(events: int, made: Any) -> RetrainSummary:
    ranking = made.promoted and made.score > made.incumbent
    return RetrainSummary(events, made.examples, made.score, made.incumbent, made.promoted, ranking)


def _by(key: str, counts: Counter[Slice]) -> Counter[int]:
    totals: Counter[int] = Counter()
    for where, count in counts.items():
        totals[getattr(where, key)] += count
    return totals


def _share(part: float, whole: int) -> float | None:
    return round(part / whole, DIGITS) if whole else None


def _root_mean(squares: float, count: int) -> float | None:
    return round(math.sqrt(squares / count), DIGITS) if count else None
