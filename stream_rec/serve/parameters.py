"""A call's parameters: read from its query string and body, checked, and described for OpenAPI.

The query string is read once, here. Litestar's own reading costs more than a list does.
"""

from collections.abc import Iterator, Mapping
from typing import Any, get_origin
from urllib.parse import parse_qsl

import msgspec
from litestar import Request

from stream_rec.events.checks import InvalidField
from stream_rec.ranking.request import Option, unknown_name
from stream_rec.serve import bodies


class Parameters:
    def __init__(
        self,
        options: Mapping[str, Option],
        defaults: Mapping[str, Any] = {},
        required: tuple[str, ...] = (),
    ) -> None:
        self._options, self._defaults, self._required = options, defaults, required
        self._schemas = {name: msgspec.json.schema(one.form) for name, one in options.items()}
        self._repeated = {name for name, one in options.items() if get_origin(one.form) is list}

    def read(self, request: Request, body: Mapping[str, Any] = {}) -> dict[str, Any]:
        """The checked values by name, with the defaults. In a body, null is the default."""
        given = self._from_query(request.scope["query_string"])
        for name, value in body.items():
            if name not in self._options:
                raise unknown_name("parameter", name, self._options)
            if name in given:
                raise InvalidField(name, value, "must not be in both the query and the body")
            if value is not None:
                given[name] = value
        for name in self._required:
            if name not in given:
                raise InvalidField(name, None, "is required")
        checked = {name: self._options[name].check(value) for name, value in given.items()}
        return {**self._defaults, **checked}

    def in_query(self, *names: str) -> dict[str, Any]:
        """For a handler's `opt`: these parameters, or all, as OpenAPI has them in a query."""
        return {"parameters": [self._described(name) for name in names or self._options]}

    def in_body(self) -> dict[str, Any]:
        properties = {
            name: self._schema(name) | {"description": option.meaning}
            for name, option in self._options.items()
        }
        return {"body": {"type": "object", "properties": properties, "additionalProperties": False}}

    def _from_query(self, query: bytes) -> dict[str, Any]:
        given: dict[str, Any] = {}
        for name, text in _pairs(query) if query else ():
            if name not in self._options:
                raise unknown_name("parameter", name, self._options)
            if name in self._repeated:
                given.setdefault(name, []).append(text)
            elif name in given:
                raise InvalidField(name, text, "must be given only once")
            else:
                given[name] = self._value(name, text)
        return given

    def _value(self, name: str, text: str) -> Any:
        """Text that is not of the parameter's type stays text, for its check to refuse."""
        kind = self._schemas[name].get("type")
        if kind == "object":
            return bodies.decode(text.encode(), Any, "an object", name)
        try:
            return msgspec.convert(text, _TYPES.get(kind, str), strict=False)
        except msgspec.ValidationError:
            return text

    def _schema(self, name: str) -> dict[str, Any]:
        default = self._defaults.get(name)
        return self._schemas[name] | ({} if default is None else {"default": default})

    def _described(self, name: str) -> dict[str, Any]:
        schema, meaning = self._schema(name), self._options[name].meaning
        parameter = {"name": name, "in": "query", "required": name in self._required}
        if schema.get("type") == "object":
            content = {"application/json": {"schema": schema}}
            return parameter | {"description": f"{meaning} As JSON.", "content": content}
        repeats = " Repeat it for each." * (name in self._repeated)
        return parameter | {"description": meaning + repeats, "schema": schema}


_TYPES: dict[Any, type] = {"integer": int, "number": float, "boolean": bool}


def _pairs(query: bytes) -> Iterator[tuple[str, str]]:
    try:
        return iter(parse_qsl(query.decode(), keep_blank_values=True, errors="strict"))
    except UnicodeDecodeError:
        raise InvalidField("query", query, "must be percent-encoded UTF-8") from None
