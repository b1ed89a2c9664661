"""The dashboard, the API's reference page and its OpenAPI document."""

from importlib.resources import files
from typing import Any

from litestar import Request, Response, get
from litestar.exceptions import NotFoundException
from litestar.params import FromPath

from stream_rec.serve import reference
from stream_rec.serve.guard import ASSETS
from stream_rec.serve.openapi import document

MEDIA_TYPES = {"css": "text/css", "js": "text/javascript"}
POLICY = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "referrer-policy": "same-origin",
}
_FILES = {file.name: file for file in files(__package__).joinpath("web").iterdir()}


@get("/", include_in_schema=False)
async def dashboard() -> Response:
    return Response(_FILES["dashboard.html"].read_bytes(), media_type="text/html", headers=POLICY)


@get("/docs", include_in_schema=False)
async def docs(request: Request) -> Response:
    page = reference.render(str(request.base_url), request.app.state["keyed"])
    return Response(page, media_type="text/html", headers=POLICY)


@get("/openapi.json", include_in_schema=False)
async def openapi() -> dict[str, Any]:
    return document()


@get(ASSETS + "{name:str}", include_in_schema=False)
async def asset(name: FromPath[str]) -> Response:
    media_type = MEDIA_TYPES.get(name.rpartition(".")[2])
    if not (media_type and name in _FILES):
        raise NotFoundException
    return Response(_FILES[name].read_bytes(), media_type=media_type)


ROUTES = [dashboard, docs, openapi, asset]
