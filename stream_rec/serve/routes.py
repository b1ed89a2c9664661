"""The API, written once over either backend. A handler's docstring is its OpenAPI description."""

from collections.abc import Iterable
from typing import Annotated
from urllib.parse import unquote

from litestar import Request, delete, get, post
from litestar.params import PathParameter, QueryParameter

from stream_rec.events import Event, checks, limits
from stream_rec.events.checks import Id, InvalidField
from stream_rec.ranking.request import ListRequest
from stream_rec.serve import answers, bodies
from stream_rec.serve.backend import Backend
from stream_rec.verbs import Page

PATIENCE, MOST_PATIENCE = 5.0, 30.0  # seconds that `after` waits

PathId = Annotated[str, PathParameter(description="An id, percent-encoded.")]
Length = Annotated[int, QueryParameter(ge=0, le=limits.LIST_LENGTH, description="How many.")]
Category = Annotated[str | None, QueryParameter(description="Only items of this category.")]
Exclude = Annotated[list[str] | None, QueryParameter(description="An item to leave out; repeats.")]
After = Annotated[
    str | None, QueryParameter(description="A post's token: wait until its events are reflected.")
]
Timeout = Annotated[
    float, QueryParameter(ge=0, le=MOST_PATIENCE, description="Seconds to wait for that.")
]


def backend_of(request: Request) -> Backend:
    return request.app.state["backend"]


@post("/events", status_code=202, opt={"body": bodies.EVENTS})
async def post_events(request: Request) -> answers.Accepted:
    """Take one event or an array: ratings, views, unrates, erasures and catalogue entries.

    The answer comes once all of them are durable. If any is invalid, none is taken.
    """
    backend = backend_of(request)
    scale = await backend.read(lambda: backend.verbs.settings.scale)
    events = await bodies.read_events(request, scale)
    return answers.Accepted(len(events), await backend.write(events))


@get("/users/{user:str}/top")
async def top(
    request: Request,
    user: PathId,
    n: Length = 10,
    category: Category = None,
    exclude: Exclude = None,
    after: After = None,
    timeout: Timeout = PATIENCE,
) -> answers.Top:
    """A user's best items. An unknown user gets what is trending, with `personal` false."""
    backend, user = backend_of(request), _path_id(request, "user", user)
    fresh = await _fresh(backend, after, timeout)
    asked = ListRequest.of(user=user, n=n, exclude=exclude or (), category=category)
    return _top(await backend.read(lambda: backend.verbs.page(asked)), fresh)


@get("/top")
async def visitor_top(
    request: Request,
    recent: Annotated[
        list[str] | None, QueryParameter(description="An item just seen, oldest first; repeats.")
    ] = None,
    n: Length = 10,
    category: Category = None,
    exclude: Exclude = None,
    after: After = None,
    timeout: Timeout = PATIENCE,
) -> answers.Top:
    """A list for a visitor with no id. Nothing about the visitor is kept."""
    backend = backend_of(request)
    fresh = await _fresh(backend, after, timeout)
    asked = ListRequest.of(recent=recent or (), n=n, exclude=exclude or (), category=category)
    return _top(await backend.read(lambda: backend.verbs.page(asked)), fresh)


@get("/items/{item:str}/similar")
async def similar(
    request: Request,
    item: PathId,
    n: Length = 10,
    category: Category = None,
    exclude: Exclude = None,
    after: After = None,
    timeout: Timeout = PATIENCE,
) -> answers.Top:
    """The items that go with an item. An item with no neighbours gives an empty list."""
    backend, item = backend_of(request), _path_id(request, "item", item)
    fresh = await _fresh(backend, after, timeout)
    asked = ListRequest.of(item=item, n=n, exclude=exclude or (), category=category)
    return _top(await backend.read(lambda: backend.verbs.page(asked)), fresh)


@get("/users/{user:str}/predict")
async def predict(
    request: Request,
    user: PathId,
    item: Annotated[str, QueryParameter(description="The item to rate.")],
    after: After = None,
    timeout: Timeout = PATIENCE,
) -> answers.Prediction:
    """The rating that a user would give an item."""
    backend, user = backend_of(request), _path_id(request, "user", user)
    fresh = await _fresh(backend, after, timeout)
    rating = await backend.read(lambda: backend.verbs.predict_one(user, item))
    return answers.Prediction(rating, fresh)


@post("/users/{user:str}/rank", status_code=200, opt={"body": bodies.ITEMS})
async def rank(
    request: Request, user: PathId, after: After = None, timeout: Timeout = PATIENCE
) -> answers.Order:
    """The given items, each once, best first. Unknown items come last."""
    backend, user = backend_of(request), _path_id(request, "user", user)
    items = await bodies.read_items(request)
    fresh = await _fresh(backend, after, timeout)
    return answers.Order(_texts(await backend.read(lambda: backend.verbs.rank(user, items))), fresh)


@get("/users/{user:str}/history")
async def history(
    request: Request,
    user: PathId,
    n: Length = 100,
    skip: Annotated[int, QueryParameter(ge=0, description="Entries to pass over.")] = 0,
    after: After = None,
    timeout: Timeout = PATIENCE,
) -> answers.History:
    """What a user has rated or viewed, the item that they met last coming first."""
    backend, user = backend_of(request), _path_id(request, "user", user)
    fresh = await _fresh(backend, after, timeout)
    everything = await backend.history(user)
    shown = everything[::-1][skip : skip + n]
    described = await backend.read(lambda: backend.verbs.items(rated.item for rated in shown))
    entries = [
        answers.Rated(str(rated.item), item.title, rated.rating, rated.timestamp)
        for rated, item in zip(shown, described, strict=True)
    ]
    return answers.History(entries, len(everything), fresh)


@get("/items")
async def catalogue(
    request: Request,
    item: Annotated[list[str], QueryParameter(description="An item to look up; repeats.")],
    after: After = None,
    timeout: Timeout = PATIENCE,
) -> answers.Catalogue:
    """The catalogue's entry for each item, blank where there is none."""
    backend = backend_of(request)
    fresh = await _fresh(backend, after, timeout)
    described = await backend.read(lambda: backend.verbs.items(item))
    entries = [
        answers.Item(id, found.title, list(found.categories), found.hidden)
        for id, found in zip(item, described, strict=True)
    ]
    return answers.Catalogue(entries, fresh)


@delete("/users/{user:str}", status_code=202)
async def erase(request: Request, user: PathId) -> answers.Accepted:
    """Erase a user. What they added to the items' totals stays."""
    event = Event(_path_id(request, "user", user), type="forget")
    return answers.Accepted(1, await backend_of(request).write([event]))


def _path_id(request: Request, field: str, segment: str) -> str:
    """Browsers drop `.` and `..` from a path however they are encoded, so `-?id=` names any id."""
    try:
        text = unquote(segment, errors="strict")
    except UnicodeDecodeError:
        raise InvalidField(field, segment, "must be percent-encoded UTF-8") from None
    return str(checks.check_id(field, request.query_params.get("id", "-") if text == "-" else text))


async def _fresh(backend: Backend, after: str | None, timeout: float) -> bool:
    return not after or await backend.wait(after, timeout)


def _top(page: Page, fresh: bool) -> answers.Top:
    shown = [
        answers.Entry(str(item), score, title, _texts(because))
        for (item, score, because), title in zip(page.entries, page.titles, strict=True)
    ]
    return answers.Top(shown, page.personal, fresh, page.variant)


def _texts(ids: Iterable[Id]) -> list[str]:
    return list(map(str, ids))


ROUTES = [post_events, top, visitor_top, similar, predict, rank, history, catalogue, erase]
