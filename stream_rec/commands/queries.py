"""`stream-rec top` and `status`."""

import sys
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from stream_rec.commands.options import Json
from stream_rec.events.checks import Id
from stream_rec.runtime.status import Status
from stream_rec.storage.deployment import Deployment
from stream_rec.verbs import Verbs

Partitions = Annotated[
    int | None,
    typer.Option(min=1, help="Partitions of the topic, if this command creates it (1)."),
]


def top(
    user: Annotated[str | None, typer.Argument(help="A user's id.")] = None,
    n: Annotated[int, typer.Option("-n", help="Length of the list.")] = 10,
    category: Annotated[str | None, typer.Option(help="Only items of this category.")] = None,
    everyone: Annotated[bool, typer.Option("--all", help="Every user's list.")] = False,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read a model file in place of Redis.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Print a user's list, with titles and reasons. An unknown user gets what is trending."""
    if everyone == (user is not None):
        raise ValueError("name one user, or pass --all")
    source = _source(model)
    users = source.users() if user is None else [user]
    lists = ((each, _entries(source, each, n, category)) for each in users)
    if as_json and everyone:
        _print_json_lists(lists)
    elif as_json:
        print(msgspec.json.encode({"user": user, "items": next(lists)[1]}).decode())
    else:
        _print_lists(lists, everyone)


def status(as_json: Json = False) -> None:
    """Show how far the learners are, how good and fresh the lists are, and the live blender."""
    with closing(_source(None, must_exist=False)) as client:
        found = client.status()
    if as_json:
        print(msgspec.json.encode(found).decode())
    else:
        for name, value in _status_lines(found):
            print(f"{name:<15}{value}")


def _source(model: Path | None, must_exist: bool = True) -> Any:
    if model:
        from stream_rec.recommender import Recommender

        return Recommender.load(model)
    from stream_rec.client import Client
    from stream_rec.storage.redis import meta
    from stream_rec.storage.redis.connection import Store

    if must_exist:
        meta.require(Store(Deployment.of()))
    return Client()


def _entries(source: Verbs, user: Id, n: int, category: str | None) -> list[dict[str, Any]]:
    entries = source.recommend(user, n, category=category)
    items = source.items(entry.item for entry in entries)
    return [
        {"item": str(id), "score": score, "title": item.title, "because": list(map(str, because))}
        for (id, score, because), item in zip(entries, items, strict=True)
    ]


def _print_json_lists(lists: Iterable[tuple[Id, list[dict[str, Any]]]]) -> None:
    """One object, written a user at a time."""
    sys.stdout.write('{"users":{')
    for at, (user, entries) in enumerate(lists):
        sys.stdout.write("," * bool(at) + msgspec.json.encode({str(user): entries}).decode()[1:-1])
    print("}}")


def _print_lists(lists: Iterable[tuple[Id, list[dict[str, Any]]]], with_user: bool) -> None:
    for user, entries in lists:
        for place, entry in enumerate(entries, 1):
            because = "because " + ", ".join(entry["because"]) if entry["because"] else ""
            cells = [place, entry["item"], f"{entry['score']:.4f}", entry["title"] or "", because]
            print(*map(_printable, [user] * with_user + cells), sep="\t")


def _printable(cell: object) -> str:
    """Tabs, line ends and terminal escapes are shown, not obeyed."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(cell))


def _status_lines(found: Status) -> Iterable[tuple[str, str]]:
    yield "events", f"{found.events:,} learned, {found.refused:,} refused"
    yield "lag", "unknown: Kafka does not answer" if found.lag is None else f"{found.lag:,} records"
    yield "learners", f"{found.learners} running, partitions: {found.partitions}"
    if found.recall is None:
        yield "live recall", "not measured yet"
    else:
        yield "live recall", f"{found.recall:.3f} at 10 (trending: {found.trending_recall:.3f})"
    if found.event_to_list_p50 is not None and found.event_to_list_p99 is not None:
        p50, p99 = 1000 * found.event_to_list_p50, 1000 * found.event_to_list_p99
        yield "event to list", f"{p50:,.0f} ms (p99: {p99:,.0f} ms)"
    if found.blender is None:
        yield "blender", "none yet: the fixed formula ranks"
    else:
        yield "blender", f"version {found.blender}, trained {found.blender_age:,.0f} s ago"
