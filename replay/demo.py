"""`stream-rec demo`: the whole engine on a generated stream, with no network and no service."""

import itertools
from collections.abc import Iterator
from pkgutil import resolve_name
from typing import Annotated

import numpy as np
import typer

from stream_rec.events import Event
from stream_rec.events.checks import Id
from stream_rec.progress import progress_bar
from stream_rec.verbs import Entry, Verbs

from . import terminal
from .evaluate import replay
from .generate import GENRES, Shape, catalogue, generate

SHAPE = Shape(events=10_000, users=500, items=400, days=45)
EVERY = 2
SHOWN = 5


def demo(
    serve: Annotated[
        bool, typer.Option("--serve", help="Then serve the model's dashboard and HTTP API.")
    ] = False,
    host: Annotated[str, typer.Option(help="Address to serve on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="Port to serve on.")] = 8000,
) -> None:
    """Replay a generated stream, then watch one user's list follow one more rating."""
    stream = generate(SHAPE)
    print(
        f"Generated data, not real ratings: {len(stream['user']):,} ratings of {SHAPE.items} "
        "invented films,\nwith planted tastes, series, trends and drift.",
        flush=True,
    )
    with progress_bar() as progress:
        result = replay(stream, items=catalogue(SHAPE), every=EVERY, progress=progress)
    terminal.print_scores(result)
    _one_more_rating(result.model, _newcomer(stream), int(stream["timestamp"][-1]))
    if serve:
        print("\nGenerated ratings keep arriving while it serves.", flush=True)
        resolve_name("stream_rec.serve.command:serve_model")(result.model, host, port, _traffic())
    else:
        print("\nNext: stream-rec demo --serve, or stream-rec replay ml-100k --report report.html")


def _traffic() -> Iterator[Event]:
    """New users on the same films, for as long as anyone watches."""
    for seed in itertools.count(1):
        stream = generate(SHAPE, seed)
        columns = stream["user"] + seed * SHAPE.users, stream["item"], stream["rating"]
        yield from map(Event, *(column.tolist() for column in columns))


def _newcomer(stream: dict[str, np.ndarray]) -> int:
    """The last user to rate among those who have rated just two films."""
    counts = np.bincount(stream["user"])[stream["user"]]
    return int(stream["user"][counts == 2][-1])


def _one_more_rating(model: Verbs, user: Id, now: int) -> None:
    before = model.recommend(user, SHOWN)
    print(f"\nThe list of user {user}:")
    _print_list(model, before)
    listed = {item.categories[0] for item in model.items(entry.item for entry in before)}
    genre = next(genre for genre in GENRES if genre not in listed)
    film = model.recommend(user, 1, category=genre)[0].item
    model.learn_one(user, film, 5, now + 1)
    print(f"\nThey try another genre and give {_title(model, film)} ({genre}) five stars. At once:")
    _print_list(model, model.recommend(user, SHOWN), known={entry.item for entry in before})


def _print_list(model: Verbs, entries: list[Entry], known: set[Id] | None = None) -> None:
    for place, entry in enumerate(entries, 1):
        [item] = model.items([entry.item])
        new = "new" if known is not None and entry.item not in known else ""
        why = f"because of {_title(model, entry.because[0])}" if entry.because else ""
        print(f"{new:>4} {place}. {item.title:<26}{item.categories[0]:<9}{why}".rstrip())


def _title(model: Verbs, item: Id) -> str | None:
    return model.items([item])[0].title
