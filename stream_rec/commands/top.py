"""`stream-rec top`."""

import functools
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from stream_rec.commands import export_lists
from stream_rec.commands.export_lists import Encoder, UserList
from stream_rec.commands.options import Json, ModelFile, check_outputs, open_model
from stream_rec.events.checks import Id, InvalidField, check_id
from stream_rec.progress import progress_bar
from stream_rec.ranking.request import OPTIONS, ListRequest
from stream_rec.text import counted, printable
from stream_rec.verbs import Page


def _flag(name: str, *spellings: str, metavar: str | None = None) -> Any:
    return typer.Option(*spellings, help=OPTIONS[name].meaning, metavar=metavar)


def top(
    user: Annotated[str | None, typer.Argument(help="A user's id.")] = None,
    everyone: Annotated[bool, typer.Option("--all", help="Every user's list.")] = False,
    users: Annotated[
        Path | None, typer.Option(metavar="FILE", help="These users' lists: an id a line, or CSV.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write to a .csv, .jsonl or .parquet file.")
    ] = None,
    model: ModelFile = None,
    n: Annotated[int, _flag("n", "-n")] = 10,
    offset: Annotated[int, _flag("offset")] = 0,
    category: Annotated[list[str] | None, _flag("category")] = None,
    where: Annotated[str | None, _flag("where", metavar="JSON")] = None,
    exclude: Annotated[list[str] | None, _flag("exclude")] = None,
    exclude_seen: Annotated[str | None, _flag("exclude_seen")] = None,
    only_seen: Annotated[bool, _flag("only_seen", "--only-seen")] = False,
    recent: Annotated[list[str] | None, _flag("recent")] = None,
    boost: Annotated[str | None, _flag("boost", metavar="JSON")] = None,
    max_per_category: Annotated[int | None, _flag("max_per_category")] = None,
    explore: Annotated[float, _flag("explore")] = 0.0,
    as_json: Json = False,
) -> None:
    """Print a user's list, with titles and reasons. A new user gets what newcomers like.

    Repeat --category, --exclude or --recent to name several.
    """
    given = locals() | {"where": _json("--where", where), "boost": _json("--boost", boost)}
    request = ListRequest.of(**{name: given[name] for name in OPTIONS})
    if [everyone, user is not None, users is not None].count(True) != 1:
        raise ValueError("name one user, or pass --all or --users FILE")
    if out:
        check_outputs([out], [path for path in (model, users) if path])
        encode: Encoder = export_lists.encoder_for(out)
    elif as_json:
        encode = _json_of_one if user is not None else _json_members
    else:
        encode = functools.partial(_text, with_user=user is None)
    work = functools.partial(_encoded_lists, model, request, encode)
    ids = _users(model, user, users)
    if out:
        with progress_bar("Writing lists", "users") as advance:
            count = export_lists.write(out, work, ids, advance)
        print(f"Wrote the lists of {counted(count, 'user')}.", file=sys.stderr)
    elif as_json and user is None:
        _print_json_object(export_lists.in_parallel(work, ids))
    else:
        for part in export_lists.in_parallel(work, ids):
            sys.stdout.write(part.decode())


_shared_source = functools.cache(open_model)  # a worker inherits it by a fork, or opens its own


def _json(flag: str, text: str | None) -> Any:
    try:
        return None if text is None else msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InvalidField(flag, text, f"must be JSON ({error})") from None


def _users(model: Path | None, user: str | None, file: Path | None) -> Iterable[Id]:
    _shared_source.cache_clear()
    source = _shared_source(model)
    if user is not None:
        return [check_id("user", user)]
    return export_lists.read_users(file) if file else source.users()


def _encoded_lists(
    model: Path | None, request: ListRequest, encode: Encoder, users: list[Id]
) -> bytes:
    pages = _shared_source(model).pages(
        [msgspec.structs.replace(request, user=user) for user in users]
    )
    return encode([(str(user), _entries(page)) for user, page in zip(users, pages, strict=True)])


def _entries(page: Page) -> list[dict[str, Any]]:
    return [
        {"item": str(id), "score": score, "title": title, "because": list(map(str, because))}
        for (id, score, because), title in zip(page.entries, page.titles, strict=True)
    ]


def _json_of_one(lists: list[UserList]) -> bytes:
    [(user, entries)] = lists
    return json.dumps({"user": user, "items": entries}).encode() + b"\n"


def _json_members(lists: list[UserList]) -> bytes:
    """In ASCII, which any pipe can carry."""
    return json.dumps(dict(lists)).encode()[1:-1]


def _print_json_object(parts: Iterable[bytes]) -> None:
    sys.stdout.write('{"users": {')
    for at, members in enumerate(parts):
        sys.stdout.write(", " * bool(at) + members.decode())
    print("}}")


def _text(lists: list[UserList], with_user: bool) -> bytes:
    lines = []
    for user, entries in lists:
        for place, entry in enumerate(entries, 1):
            because = "because " + ", ".join(entry["because"]) if entry["because"] else ""
            cells = [place, entry["item"], f"{entry['score']:.4f}", entry["title"] or "", because]
            lines.append("\t".join(map(printable, [user] * with_user + cells)) + "\n")
    return "".join(lines).encode()
