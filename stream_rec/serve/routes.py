"""The API, written once over either backend. A handler's docstring is its OpenAPI description."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any
from urllib.parse import unquote

from litestar import Request, delete, get, post

from stream_rec.events import Event, checks, limits
from stream_rec.events.checks import Id, InvalidField
from stream_rec.ranking import request as options
from stream_rec.ranking.request import ListRequest, Option
from stream_rec.serve import answers, bodies
from stream_rec.serve.backend import Backend
from stream_rec.serve.parameters import Parameters

USUAL_WAIT = 5.0  # seconds, for `after`
IDS_AS_GIVEN = b"stream-rec-ids", b"as-given"  # a header

ID = {"id": Option(partial(checks.check_id, "id"), str, "The id, where the path has - for it.")}
WAIT = {
    "after": Option(
        partial(checks.check_text, "after", longest=limits.RECORD_BYTES),
        str,
        "A post's token: wait until its events are reflected.",
    ),
    "timeout": options.number("timeout", limits.WAIT_SECONDS, "Seconds to wait for that."),
}
DEFAULTS = {"timeout": USUAL_WAIT}
NOTHING, ONLY_ID, ONLY_WAIT = Parameters({}), Parameters(ID), Parameters(WAIT, DEFAULTS)
TOP = Parameters(options.OPTIONS | WAIT | ID, DEFAULTS | {"n": 10})
VISITOR_TOP = Parameters(options.OPTIONS | WAIT, DEFAULTS | {"n": 10})
SIMILAR = Parameters(options.SIMILAR_OPTIONS | WAIT | ID, DEFAULTS | {"n": 10})
PREDICT = Parameters(
    {"item": Option(partial(checks.check_id, "item"), str, "The item to rate.")} | WAIT | ID,
    DEFAULTS,
    required=("item",),
)
ERASE = Parameters(
    {"timestamp": Option(checks.check_time, float, "Unix time or ISO 8601; by default, now.")} | ID
)
RANK = Parameters(WAIT | ID, DEFAULTS)
HISTORY = Parameters(
    {"n": options.OPTIONS["n"], "skip": options.whole("skip", 0, 2**31, "Entries to pass over.")}
    | WAIT
    | ID,
    DEFAULTS | {"n": 100, "skip": 0},
)
ITEMS = Parameters({"item": options.ids("item", "Items to look up.")} | WAIT, DEFAULTS, ("item",))


def backend_of(request: Request) -> Backend:
    return request.app.state["backend"]


@post("/events", status_code=202, opt={"body": bodies.EVENTS})
async def post_events(request: Request) -> answers.Accepted:
    """Take one event or an array: ratings, views, unrates, erasures and catalogue entries.

    The answer comes once all of them are durable. If any is invalid, none is taken.
    """
    NOTHING.read(request)
    backend = backend_of(request)
    events = await bodies.read_events(request, (await backend.settings()).scale)
    return answers.Accepted(len(events), await backend.write(events))


@get("/users/{user:str}/top", opt=TOP.in_query())
async def top(request: Request) -> answers.Top:
    """A user's best items. An unknown user gets what is trending, with `personal` false."""
    return await _list(request, TOP.read(request), "user")


@post("/users/{user:str}/top", status_code=200, opt=TOP.in_body())
async def post_top(request: Request) -> answers.Top:
    """A user's best items, with the options in the body."""
    return await _list(request, TOP.read(request, await bodies.read_options(request)), "user")


@get("/top", opt=VISITOR_TOP.in_query())
async def visitor_top(request: Request) -> answers.Top:
    """A list for a visitor with no id. Nothing about the visitor is kept."""
    return await _list(request, VISITOR_TOP.read(request))


@post("/top", status_code=200, opt=VISITOR_TOP.in_body())
async def post_visitor_top(request: Request) -> answers.Top:
    """A list for a visitor with no id, with the options in the body."""
    return await _list(request, VISITOR_TOP.read(request, await bodies.read_options(request)))


@get("/items/{item:str}/similar", opt=SIMILAR.in_query())
async def similar(request: Request) -> answers.Top:
    """The items that go with an item. Without a filter, that may be few or none."""
    return await _list(request, SIMILAR.read(request), "item")


@post("/items/{item:str}/similar", status_code=200, opt=SIMILAR.in_body())
async def post_similar(request: Request) -> answers.Top:
    """The items that go with an item, with the options in the body."""
    return await _list(request, SIMILAR.read(request, await bodies.read_options(request)), "item")


@get("/users/{user:str}/predict", opt=PREDICT.in_query())
async def predict(request: Request) -> answers.Prediction:
    """The rating that a user would give an item."""
    backend, given = backend_of(request), PREDICT.read(request)
    user, fresh = _path_id(request, "user", given), await is_fresh(backend, given)
    rating = await backend.ask(lambda reads: reads.predict_one(user, given["item"]))
    return answers.Prediction(rating, fresh)


@post("/users/{user:str}/rank", status_code=200, opt=RANK.in_query() | {"body": bodies.ITEMS})
async def rank(request: Request) -> answers.Order:
    """The given items, each once, best first. Hidden items, then unknown ones, come last."""
    backend, given = backend_of(request), RANK.read(request)
    user, items = _path_id(request, "user", given), await bodies.read_items(request)
    fresh = await is_fresh(backend, given)
    return answers.Order(_texts(await backend.ask(lambda reads: reads.rank(user, items))), fresh)


@get("/users/{user:str}/history", opt=HISTORY.in_query())
async def history(request: Request) -> answers.History:
    """A user's events, latest first."""
    backend, given = backend_of(request), HISTORY.read(request)
    user, fresh = _path_id(request, "user", given), await is_fresh(backend, given)
    everything = await backend.ask(lambda reads: reads.history(user))
    shown = everything[::-1][given["skip"] :][: given["n"]]
    described = await backend.ask(lambda reads: reads.items(rated.item for rated in shown))
    text = id_form(request)
    entries = [
        answers.Rated(text(rated.item), item.title, rated.rating, rated.timestamp, rated.kind)
        for rated, item in zip(shown, described, strict=True)
    ]
    return answers.History(entries, len(everything), fresh)


@get("/users")
async def users(request: Request) -> answers.Users:
    """Every user's id. The key that only reads is refused."""
    NOTHING.read(request)
    return answers.Users(_texts(await backend_of(request).users()))


@get("/items", opt=ITEMS.in_query())
async def catalogue(request: Request) -> answers.Catalogue:
    """The catalogue's entry for each item, blank where there is none."""
    backend, given = backend_of(request), ITEMS.read(request)
    fresh = await is_fresh(backend, given)
    described = await backend.ask(lambda reads: reads.items(given["item"]))
    entries = [
        answers.Item(id, **found._asdict())
        for id, found in zip(given["item"], described, strict=True)
    ]
    return answers.Catalogue(entries, fresh)


@delete("/users/{user:str}", status_code=202, opt=ERASE.in_query())
async def erase(request: Request) -> answers.Accepted:
    """Erase a user's events up to a time, also those that have yet to arrive."""
    given = ERASE.read(request)
    event = Event(_path_id(request, "user", given), type="forget", **given)
    return answers.Accepted(1, await backend_of(request).write([event]))


@delete("/items/{item:str}", status_code=202, opt=ONLY_ID.in_query())
async def remove(request: Request) -> answers.Accepted:
    """Delete an item, from histories too. Only a new description brings it back."""
    event = Event(item=_path_id(request, "item", ONLY_ID.read(request)), type="remove")
    return answers.Accepted(1, await backend_of(request).write([event]))


async def _list(request: Request, given: dict[str, Any], subject: str | None = None) -> answers.Top:
    backend = backend_of(request)
    if subject:
        given[subject] = _path_id(request, subject, given)
    fresh = await is_fresh(backend, given)
    page = await backend.page(ListRequest(**given))
    text = id_form(request)
    shown = [
        answers.Entry(text(item), score, title, list(map(text, because)))
        for (item, score, because), title in zip(page.entries, page.titles, strict=True)
    ]
    return answers.Top(shown, page.personal, fresh, page.variant)


def _path_id(request: Request, field: str, given: dict[str, Any]) -> str:
    """Browsers drop `.` and `..` from a path however they are encoded, so `-?id=` names any id."""
    segment, named = request.path_params[field], given.pop("id", None)
    try:
        text = unquote(segment, errors="strict")
    except UnicodeDecodeError:
        raise InvalidField(field, segment, "must be percent-encoded UTF-8") from None
    if named is not None and text != "-":
        raise InvalidField("id", named, f"needs - in the path, in place of the {field}")
    return str(checks.check_id(field, text if named is None else named))


async def is_fresh(backend: Backend, given: dict[str, Any]) -> bool:
    after, timeout = given.pop("after", None), given.pop("timeout")
    return not after or await backend.wait(after, timeout)


def id_form(request: Request) -> Callable[[Id], Any]:
    """Ids are text, unless a caller that can hold any integer asks for them as first given."""
    return (lambda id: id) if IDS_AS_GIVEN in request.scope["headers"] else str


def _texts(ids: Iterable[Id]) -> list[str]:
    return list(map(str, ids))


LISTS = [top, post_top, visitor_top, post_visitor_top, similar, post_similar]
ROUTES = [post_events, *LISTS, predict, rank, history, users, catalogue, erase, remove]
