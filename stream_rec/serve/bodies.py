"""Reading request bodies, within the limits, and describing them for OpenAPI."""

import asyncio
from typing import Any

import msgspec
from litestar import Request
from litestar.exceptions import HTTPException

from stream_rec.events import checks, limits, schema
from stream_rec.events.checks import Id, InvalidField, Scale
from stream_rec.events.schema import Event, InvalidEvent
from stream_rec.serve.answers import Problem
from stream_rec.serve.errors import Problems

TURN = 500  # events checked before other requests get a turn


class _Items(msgspec.Struct):
    items: list[Id]


async def read_events(request: Request, scale: Scale) -> list[Event]:
    """One event or an array of them, checked. A refusal names every bad field of every event."""
    body = await _body(request)
    several = body.lstrip().startswith(b"[")
    records = decode(body, list[msgspec.Raw], "an array of events") if several else [body]
    if len(records) > limits.BATCH_EVENTS:
        raise _too_large(f"{limits.BATCH_EVENTS:,} events; got {len(records):,}")
    taken, problems = [], []
    for index, record in enumerate(records):
        try:
            taken.append(schema.checked(schema.decode(bytes(record)), scale))
        except InvalidEvent as error:
            place = index if several else None
            problems += [Problem(bad.field, str(bad), place) for bad in error.problems]
        if index % TURN == TURN - 1:
            await asyncio.sleep(0)
    if problems:
        raise Problems(problems)
    return taken


async def read_items(request: Request) -> list[Id]:
    given = decode(await _body(request), _Items | list[Id], '{"items": [ids]}')
    return checks.check_ids("items", given if isinstance(given, list) else given.items)


async def read_options(request: Request) -> dict[str, Any]:
    return decode(await _body(request) or b"{}", dict[str, Any], "an object of options")


async def _body(request: Request) -> bytes:
    try:
        body = await request.body()
    except HTTPException as error:
        if error.status_code == 413:
            raise _too_large(f"{limits.BODY_BYTES:,} bytes") from None
        raise
    if body.count(b",") > limits.COMMAS:
        raise _too_large(f"{limits.COMMAS:,} commas")
    return body


def decode(body: bytes, kind: Any, expected: str, field: str = "body") -> Any:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InvalidField(field, body[:100], f"must be {expected} in JSON ({error})") from None


def _too_large(most: str) -> HTTPException:
    return HTTPException(status_code=413, detail=f"a request holds at most {most}")


def _list(of: dict[str, Any], most: int) -> dict[str, Any]:
    return {"type": "array", "items": of, "maxItems": most}


_EVENT = schema.json_schema()
EVENTS = {
    "anyOf": [_EVENT, _list(_EVENT, limits.BATCH_EVENTS)],
    "examples": [{"user": "42", "item": "318", "rating": 4.5}],
}
ITEMS = {
    "type": "object",
    "properties": {"items": _list(msgspec.json.schema(schema.ID), limits.ITEMS_IN_REQUEST)},
    "required": ["items"],
    "examples": [{"items": ["318", "50"]}],
}
