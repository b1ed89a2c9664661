"""Calls for people who try lists by hand: finding an item, and the categories to pick from."""

from functools import partial

from litestar import Request, get
from msgspec import Struct

from stream_rec.events import checks, limits
from stream_rec.ranking.request import Option, whole
from stream_rec.serve import answers
from stream_rec.serve.parameters import Parameters
from stream_rec.serve.routes import DEFAULTS, ONLY_WAIT, WAIT, backend_of, id_form, is_fresh
from stream_rec.verbs import Reads

_TEXT = partial(checks.check_text, "text", longest=limits.ID_LENGTH)
SEARCH = Parameters(
    {
        "text": Option(_TEXT, str, "Words of a title, in any order and case, or an id."),
        "n": whole("n", 0, limits.LIST_LENGTH, "How many items."),
    }
    | WAIT,
    DEFAULTS | {"n": 10},
    required=("text",),
)


class Category(Struct):
    category: str
    items: int


class Categories(Struct):
    categories: list[Category]
    fresh: bool


@get("/search", opt=SEARCH.in_query())
async def search(request: Request) -> answers.Catalogue:
    """The item with this id, then those whose titles hold every word, shortest first.

    It reads the titles one by one, so it suits a back office and not a shop's search box.
    """
    backend, given = backend_of(request), SEARCH.read(request)
    fresh = await is_fresh(backend, given)

    def found(reads: Reads) -> list[answers.Item]:
        ids = reads.search(**given)
        entries = zip(ids, reads.items(ids), strict=True)
        return [answers.Item(id_form(request)(id), **item._asdict()) for id, item in entries]

    return answers.Catalogue(await backend.ask(found), fresh)


@get("/categories", opt=ONLY_WAIT.in_query())
async def categories(request: Request) -> Categories:
    """The 1,000 largest categories, largest first, each with its number of items."""
    backend = backend_of(request)
    fresh = await is_fresh(backend, ONLY_WAIT.read(request))
    sizes = await backend.ask(lambda reads: reads.categories())
    return Categories([Category(*pair) for pair in sizes.items()], fresh)


ROUTES = [search, categories]
