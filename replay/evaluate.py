"""`replay`: score a recommender on a stream, beside its baselines."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any

import msgspec

import stream_rec
from stream_rec.events import checks
from stream_rec.events.checks import InvalidField
from stream_rec.settings import Settings, from_environment, parse
from stream_rec.text import day

from .baselines import PopularityLists, RiverBiasedMF, ShopRules
from .protocol import ReplayRun
from .reader import RatingsFile, read_items
from .reader.options import Reading
from .results import Result, summarise
from .rules import ScoringRules
from .streams import PendingItems, RatingsFrame, Stream, moments

MOST_WINDOWS = 40
EVENTS_IN_WINDOW = 2_000  # scored ones, at least, unless that leaves fewer windows than
FEWEST_WINDOWS = 5


def replay(
    source: Any,
    model: Any = None,
    *,
    n: int = 10,
    every: int = 1,
    limit: int | None = None,
    items: Any = None,
    rivals: Mapping[str, Any] | None = None,
    river: bool = False,
    progress: Callable[[int, int], None] | None = None,
    **settings: Any,
) -> Result:
    """Ask for each user's list just before they act, score it, then teach what they did.

    `source` is a frame, anything that `read_ratings` takes, or what it returned. `model` and the
    `rivals` need `learn_one(user, item, rating, timestamp)` and `recommend(user, n)`; with
    `predict_one(user, item)` they get an RMSE. The default is `Recommender(**settings)`.
    If their `learn_one` takes `kind`, it is given. `items` is a catalogue for their `set_items`,
    as a frame or a file. `progress` is called with the events done and their total.
    """
    _check_options(n, every, limit)
    chosen = _chosen(model, settings)
    stream = _open(source, chosen)
    agreed = Settings.of(**{"scale": stream.scale} | chosen)
    total = min(stream.count, limit or stream.count)
    _check_stream(stream, river)
    models = _models(model, agreed, dict(rivals or {}), river, stream.rated)
    items = read_items(items) if _is_path(items) else {"item": []} if items is None else items
    catalogue = PendingItems(items)
    liked_from = agreed.liked_from if stream.rated else None
    run = ReplayRun(
        models, ScoringRules(n, every, liked_from, agreed.exclude_seen, _window(total, every))
    )
    with _stream_clock(models, timed=bool(stream.span)) as clock:
        for whole in moments(stream):
            moment = whole[: total - run.events]
            clock.now = moment[0].timestamp
            sampled = run.ask(moment)
            _describe(models, catalogue.take(row.item for row in moment))
            run.teach(moment, sampled)
            if progress:
                progress(run.events, total)
            if run.events == total:
                break
    _describe(models, catalogue.take())
    _check_scored(run, stream)
    result = summarise(run, stream, msgspec.structs.asdict(agreed))
    result.add_titles(catalogue.columns)
    return result


@contextmanager
def _stream_clock(models: dict[str, Any], timed: bool) -> Iterator[SimpleNamespace]:
    """Inside this, items expire by `now` and not by the wall clock."""
    clock = SimpleNamespace(now=0.0)
    ours = [model for model in models.values() if isinstance(model, stream_rec.Recommender)]
    with ExitStack() as restore:
        for ranker in (model.ranker for model in ours if timed):
            restore.callback(setattr, ranker, "clock", ranker.clock)
            ranker.clock = lambda: clock.now
        yield clock


def _describe(models: dict[str, Any], frame: Any) -> None:
    for model in models.values() if frame else ():
        if hasattr(model, "set_items"):
            model.set_items(frame)


def _chosen(model: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """One of our models is scored by its own settings."""
    if not isinstance(own := getattr(model, "settings", None), Settings):
        given = {name: parse(name, value) for name, value in settings.items() if value is not None}
        return from_environment() | given
    if settings:
        raise ValueError(f"the model has its own settings; give {', '.join(settings)} to it")
    return msgspec.structs.asdict(own)


def _open(source: Any, chosen: dict[str, Any]) -> Stream:
    if isinstance(source, RatingsFile | RatingsFrame):
        return source
    if _is_path(source):
        return Reading().ratings(source, chosen)
    return RatingsFrame(source, chosen.get("scale"))


def _models(
    model: Any, settings: Settings, rivals: dict[str, Any], river: bool, rated: bool
) -> dict[str, Any]:
    if model is None:
        model = stream_rec.Recommender(**msgspec.structs.asdict(settings))
    for given in (model, *rivals.values()):
        if isinstance(given, type) or not all(
            hasattr(given, v) for v in ("learn_one", "recommend")
        ):
            raise InvalidField("model", given, "must be an object with learn_one and recommend")
    if hasattr(model, "single_lists"):
        models = {"blend" if settings.blend else "fixed formula": model}
    else:
        models = {type(model).__name__: model, "popularity": PopularityLists(settings)}
    if not rated:
        models["shop rules"] = ShopRules(settings.exclude_seen)
    rivals |= {"River BiasedMF": RiverBiasedMF(settings)} if river else {}
    if taken := models.keys() & rivals.keys():
        raise InvalidField("rivals", taken, "must have names of their own")
    return models | rivals


def _window(total: int, every: int) -> int:
    windows = min(max(total // every // EVENTS_IN_WINDOW, FEWEST_WINDOWS), MOST_WINDOWS)
    return -(-total // windows)


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _check_options(n: int, every: int, limit: int | None) -> None:
    counts = {"n": checks.check_length(n), "every": every, "limit": 1 if limit is None else limit}
    for name, count in counts.items():
        if not (hasattr(count, "__index__") and count >= 1):
            raise InvalidField(name, count, "must be a whole number, 1 or more")


def _check_stream(stream: Stream, river: bool) -> None:
    if not stream.count:
        raise ValueError(f"cannot score {stream.name}: it has no events")
    if stream.span and stream.span[0] == stream.span[1]:
        raise _one_moment(stream, stream.count, stream.span[0])
    if river and not stream.rated:
        raise ValueError(f"River's BiasedMF needs ratings, and {stream.name} has none")


def _check_scored(run: ReplayRun, stream: Stream) -> None:
    if stream.span and run.windows[-1].timestamp == stream.span[0]:
        raise _one_moment(stream, run.events, stream.span[0])
    if run.liked:
        return
    why = "too few lists were sampled; lower --every"
    if run.rules.every == 1:
        why = "every event is a return, a dislike or a skip"
    if run.scored and run.rules.liked_from is not None:
        why = f"no scored event is rated {run.rules.liked_from:g} or more; lower --liked-from"
    if run.repeats:
        why += ", or try --exclude-seen rated if ratings follow views"
    raise ValueError(f"cannot score {stream.name}: {why}")


def _one_moment(stream: Stream, count: int, when: float) -> ValueError:
    return ValueError(
        f"cannot score {stream.name}: all {count:,} events to replay carry one timestamp "
        f"({day(when)}), so none has a past to be predicted from. If the rows are in time order, "
        "leave the timestamps out (--columns timestamp=)"
    )
