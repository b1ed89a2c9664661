"""`stream-rec demo`: the whole engine on a generated stream, with no network and no service."""

import itertools
import random
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any

import typer

from stream_rec.events import Event
from stream_rec.events.checks import Id
from stream_rec.progress import progress_bar
from stream_rec.results.variants import PERSONAL
from stream_rec.verbs import Verbs

from . import terminal
from .evaluate import replay
from .generate import Shape, catalogue, generate

SHAPE = Shape(events=10_000, users=500, items=400, days=45)
EVERY = 2
SHOWN = 5
GUEST = "guest"
CHEAP = 5  # the price under which the filter stays

# The served demo's experiment: more users on the same films, and a planted lift in clicks.
VISITORS = replace(SHAPE, events=6_000, users=1_500, days=10, visit=3, user_skew=0.3)
PLACEMENT = "home (generated data)"
CLICK_RATES = {PERSONAL: 0.39, "old engine": 0.3}
PURCHASE_RATE = 0.15  # of clicks


def demo(
    serve: Annotated[
        bool, typer.Option("--serve", help="Then serve the model's dashboard and HTTP API.")
    ] = False,
    host: Annotated[str, typer.Option(help="Address to serve on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="Port to serve on.")] = 8000,
) -> None:
    """Replay a generated stream, then watch a list follow a like, a dislike and a filter."""
    stream = generate(SHAPE)
    print(
        f"Generated data, not real ratings: {len(stream['user']):,} ratings of {SHAPE.items} "
        "invented films,\nwith planted tastes, series, trends and drift.",
        flush=True,
    )
    prices = [{"price": 2 + item * 7 % 11} for item in range(SHAPE.items)]
    films = catalogue(SHAPE) | {"attributes": prices}
    with progress_bar() as progress:
        result = replay(stream, items=films, every=EVERY, progress=progress)
    terminal.print_scores(result)
    _Guest(result.model, int(stream["timestamp"][-1])).visit()
    if serve:
        from stream_rec.serve.command import serve_model  # slow to load

        print("\nA generated experiment, with a planted lift, runs while it serves.", flush=True)
        result.model.apply(list(_visits(seed=1, end=time.time())))
        result.model.flush()
        traffic = itertools.chain.from_iterable(map(_visits, itertools.count(2)))
        serve_model(result.model, host, port, traffic)
    else:
        print("\nNext: stream-rec demo --serve, or stream-rec replay ml-100k --report report.html")


class _Guest:
    """A new user, whose list is printed after each thing that they do."""

    def __init__(self, model: Verbs, now: int) -> None:
        self._model, self._clock = model, itertools.count(now + 60, 60)
        self._listed: list[Id] = []

    def visit(self) -> None:
        self._show(f"A guest likes a family film, {self._title(self._like('Family'))}:")
        crimes = [self._like("Crime"), self._like("Crime")]
        self._show(f"LIKE: they like {' and '.join(map(self._title, crimes))}. At once:")
        for film in crimes:
            self._model.learn_one(GUEST, film, None, next(self._clock), "dislike")
        self._show("DISLIKE: they think again, and dislike those two. At once:")
        self._show(f"FILTER: only films under ${CHEAP}:", where={"price": {"lt": CHEAP}})

    def _like(self, genre: str) -> Id:
        """The first film of the genre that they would be offered."""
        [first] = self._model.recommend(GUEST, 1, category=genre)
        self._model.learn_one(GUEST, first.item, None, next(self._clock), "like")
        return first.item

    def _show(self, heading: str, **options: Any) -> None:
        print(f"\n{heading}")
        entries = self._model.recommend(GUEST, SHOWN, **options)
        for place, entry in enumerate(entries, 1):
            [film] = self._model.items([entry.item])
            new = "new" if self._listed and entry.item not in self._listed else ""
            why = f"because of {self._title(entry.because[0])}" if entry.because else ""
            facts = f"{film.title:<24}{film.categories[0]:<8}${film.attributes['price']:<4g}"
            print(f"{new:>4} {place}. {facts}{why}".rstrip())
        self._listed = [entry.item for entry in entries]

    def _title(self, item: Id) -> str:
        return str(self._model.items([item])[0].title)


def _visits(seed: int, end: float | None = None) -> Iterator[Event]:
    """New users, who see a list before each rating. With no `end`, events have no time."""
    stream, chance = generate(VISITORS, seed), random.Random(seed)
    columns = (stream[name].tolist() for name in ("user", "item", "rating", "timestamp"))
    for number, item, rating, timestamp in zip(*columns, strict=True):
        user, when = f"{seed}-{number}", end and end + timestamp - int(stream["timestamp"][-1])
        variant = list(CLICK_RATES)[number % 2]
        yield Event(user, timestamp=when, type="shown", placement=PLACEMENT, variant=variant)
        clicks = chance.random() < CLICK_RATES[variant]
        yield Event(user, item, rating, when, placement=PLACEMENT if clicks else None)
        if clicks and chance.random() < PURCHASE_RATE:
            yield Event(user, item, None, when, kind="purchase")
