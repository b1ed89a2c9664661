"""The OpenAPI document: what Litestar reads from the handlers, and what it cannot see there."""

import functools
from importlib.metadata import version
from typing import Any

import msgspec
from litestar import Litestar
from litestar.openapi import OpenAPIConfig

from stream_rec.serve import browsing, monitoring, routes
from stream_rec.serve.answers import Refusal
from stream_rec.serve.guard import KEY_VARIABLE, PUBLIC

REFUSALS = {
    "4XX": "Refused, and nothing was changed. 422 names each bad field.",
    "503": "The storage is down or full. Try again.",
}


@functools.cache
def document() -> dict[str, Any]:
    config = OpenAPIConfig(
        "stream-rec",
        version("stream-rec"),
        description="Events in, fresh top-N lists out.",
        use_handler_docstrings=True,
        operation_id_creator=lambda handler, *_: handler.handler_name,
    )
    handlers = [*routes.ROUTES, *browsing.ROUTES, *monitoring.ROUTES]
    extras = {handler.handler_name: handler.opt for handler in handlers}
    described = Litestar(handlers, openapi_config=config, logging_config=None)
    spec = described.openapi_schema.to_schema()
    [refusal], schemas = msgspec.json.schema_components(
        [Refusal], ref_template="#/components/schemas/{name}"
    )
    spec["components"]["schemas"] |= schemas
    key = {"type": "http", "scheme": "bearer", "description": f"If {KEY_VARIABLE} is set."}
    spec["components"]["securitySchemes"] = {"key": key}
    for path, operations in spec["paths"].items():
        for operation in operations.values():
            operation["security"] = [{}] if path in PUBLIC else [{}, {"key": []}]
            operation["responses"].pop("400", None)
            for status, meaning in REFUSALS.items():
                operation["responses"][status] = {"description": meaning} | _json(refusal)
            extra = extras[operation["operationId"]]
            operation["parameters"] = operation.get("parameters", []) + extra.get("parameters", [])
            if body := extra.get("body"):
                operation["requestBody"] = {"required": True} | _json(body)
    return spec


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}
