"""Calling the handlers of lists directly. Litestar's way to them costs a sixth of a list."""

from typing import Any

from litestar import Litestar, Request
from litestar.types import Receive, Send

from stream_rec.events.schema import encode
from stream_rec.serve import errors, routes

JSON = b"content-type", b"application/json"


class Shortcut:
    """Any other request goes to the application."""

    def __init__(self, app: Litestar) -> None:
        self._app, self._routes = app, {}
        for path in set().union(*(handler.paths for handler in routes.LISTS)):
            shape, placeholder = _split(path)
            parameter = placeholder.strip("{}").removesuffix(":str")
            for method, handler in app.route_handler_method_map[path].items():
                if method != "OPTIONS":
                    self._routes[method, shape] = handler, parameter

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        shape, id = _split(scope.get("path", ""))
        if not (route := self._routes.get((scope.get("method"), shape))):
            return await self._app(scope, receive, send)
        handler, parameter = route
        scope.update(litestar_app=self._app, route_handler=handler, path_params={parameter: id})
        request: Request = Request(scope, receive)
        try:
            body = encode(await handler.fn(request))
        except Exception as error:
            refusal = errors.response(request, error).to_asgi_response(None, request)
            return await refusal(scope, receive, send)
        headers = [JSON, (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        return await send({"type": "http.response.body", "body": body, "more_body": False})


def _split(path: str) -> tuple[object, str]:
    """`/users/ann/top` has the shape `("users", "top")` and the id `ann`."""
    match path.split("/"):
        case "", collection, id, verb:
            return (collection, verb), id
    return path, ""
