"""The reference page, made from the OpenAPI document and the examples."""

import functools
import re
from collections.abc import Iterator
from typing import Any

import jinja2
from markupsafe import Markup, escape

from stream_rec.events import limits, schema
from stream_rec.serve import examples
from stream_rec.serve.examples import Example
from stream_rec.serve.openapi import document

Schema = dict[str, Any]

REFUSALS = {
    401: "The key is missing or wrong.",
    403: "The key can only read. Or there is no key, and the caller is another site or machine.",
    404: "There is no such call. An unknown user or item is no error.",
    413: f"The body has more than {limits.BODY_BYTES >> 20} MiB or {limits.BATCH_EVENTS:,} events.",
    422: "A field or parameter is bad or unknown. No event of the request was taken.",
    503: "The storage is down or full. Some events may have been stored: send them all again.",
}
BOUNDS = {
    "minimum": "from {:,.10g}",
    "maximum": "up to {:,.10g}",
    "maxLength": "up to {:,} characters",
    "maxItems": "up to {:,} entries",
    "default": "default {:g}",
}


def render(url: str, keyed: bool) -> str:
    """`url` is the server's own, and `keyed` says whether the examples need a key."""
    return _template().render(
        url=url,
        keyed=keyed,
        version=document()["info"]["version"],
        calls=list(_calls()),
        event_types=list(_event_types()),
        examples=examples.CALLS,
        refusals=REFUSALS,
        limits=limits,
        notes=_notes,
    )


@functools.cache
def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader(__package__, "web")
    environment = jinja2.Environment(loader=loader, autoescape=True)
    environment.filters["prose"] = _prose
    return environment.get_template("reference.html")


def _event_types() -> Iterator[dict[str, Any]]:
    for event in schema.json_schema()["anyOf"]:
        yield {
            "name": event["title"],
            "meaning": event["description"],
            "fields": [field for field in _fields(event) if field[0] != "type"],
            "examples": examples.EVENTS.get(event["title"], []),
        }


def _calls() -> Iterator[dict[str, Any]]:
    for path, operations in document()["paths"].items():
        for method, operation in operations.items():
            name, body = operation["operationId"], operation.get("requestBody")
            status, answer = min(operation["responses"].items())
            yield {
                "name": f"call-{name}",
                "method": method.upper(),
                "path": path,
                "meaning": operation["description"],
                "examples": examples.CALLS.get(name, [Example(path[1:])]),
                "parameters": [
                    _parameter(p) for p in operation["parameters"] if p["in"] == "query"
                ],
                "body": _fields(_content(body)) if body else [],
                "status": status,
                "answer": _shape(_content(answer)),
            }


def _parameter(parameter: Schema) -> tuple[str, Schema, bool, str]:
    form = parameter.get("schema") or _content(parameter)
    return parameter["name"], form, parameter["required"], parameter["description"]


def _fields(form: Schema) -> list[tuple[str, Schema, bool, str]]:
    return [
        (name, field, name in form.get("required", ()), field.get("description", ""))
        for name, field in form.get("properties", {}).items()
    ]


def _content(holder: Schema) -> Schema:
    return next(iter(holder["content"].values()))["schema"]


def _notes(form: Schema, is_required: bool) -> str:
    bounds = [text.format(form[key]) for key, text in BOUNDS.items() if key in form]
    return ", ".join(["required" if is_required else "optional", _shape(form), *bounds])


def _shape(form: Schema) -> str:
    """A schema as the JSON that it describes, with types in place of values."""
    if "$ref" in form:
        return _shape(document()["components"]["schemas"][form["$ref"].rpartition("/")[2]])
    if choices := form.get("oneOf") or form.get("anyOf"):
        return " | ".join(map(_shape, choices))
    if "enum" in form:
        return " | ".join("null" if value is None else f'"{value}"' for value in form["enum"])
    if fields := form.get("properties"):
        return "{" + ", ".join(f'"{name}": {_shape(one)}' for name, one in fields.items()) + "}"
    if form.get("type") == "array":
        return f"[{', '.join(map(_shape, form.get('prefixItems') or [form.get('items', {})]))}]"
    kind = form.get("type", "any")
    return kind if isinstance(kind, str) else " | ".join(kind)


def _prose(text: str) -> Markup:
    return Markup(re.sub(r"`(.+?)`", r"<code>\1</code>", str(escape(text))))
