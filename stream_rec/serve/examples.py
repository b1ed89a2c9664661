"""The examples of the reference page, by handler. The tests run them, in the page's order."""

import json
import shlex
from typing import Any, NamedTuple


class Example(NamedTuple):
    path: str
    body: Any = None
    method: str | None = None  # where curl would not guess it

    def command(self, url: str, keyed: bool) -> str:
        words = [
            "curl",
            *(["-X", self.method] if self.method else []),
            shlex.quote(url + self.path),
        ]
        if keyed:
            words.append('-H "Authorization: Bearer $KEY"')
        if isinstance(self.body, list):
            lines = ",\n  ".join(map(json.dumps, self.body))
            words += ["-d", shlex.quote(f"[\n  {lines}]")]
        elif self.body:
            words += ["-d", shlex.quote(json.dumps(self.body))]
        return " ".join(words)


def _events(*events: dict[str, Any]) -> list[Example]:
    return [Example("events", list(events) if events[1:] else events[0])]


_MUG = {"type": "item", "item": "mug", "title": "Blue mug", "categories": ["Kitchen"]}

EVENTS = {
    "rating": _events(
        {"user": "ann", "item": "jam"},
        {"user": "ann", "item": "jam", "kind": "purchase", "timestamp": 1700000000},
        {"user": "ann", "item": "tea", "rating": 4.5, "timestamp": "2024-05-01T12:00:00Z"},
    ),
    "unrate": _events({"type": "unrate", "user": "ann", "item": "tea"}),
    "forget": _events({"type": "forget", "user": "cy"}),
    "item": _events(_MUG | {"attributes": {"price": 12.5, "country": ["FR", "DE"]}}),
    "shown": _events({"type": "shown", "user": "bo", "placement": "home", "variant": "old"}),
    "remove": _events({"type": "remove", "item": "old-mug"}),
}
CALLS = {
    "post_events": _events(
        _MUG,
        {"user": "bo", "item": "tea", "kind": "like"},
        {"user": "bo", "item": "mug", "kind": "purchase"},
        {"user": "ann", "item": "tea", "kind": "like"},
    ),
    "top": [Example("users/ann/top?n=5"), Example("users/ann/top?category=Kitchen&offset=10")],
    "post_top": [Example("users/ann/top", {"n": 5, "where": {"price": {"lt": 20}}})],
    "visitor_top": [Example("top?recent=jam&recent=tea")],
    "post_visitor_top": [Example("top", {"recent": ["tea"], "boost": {"Kitchen": 2}})],
    "similar": [Example("items/tea/similar?n=5")],
    "post_similar": [Example("items/tea/similar", {"category": ["Kitchen"], "exclude": ["jam"]})],
    "predict": [Example("users/ann/predict?item=mug")],
    "rank": [Example("users/ann/rank", {"items": ["jam", "mug"]})],
    "history": [Example("users/ann/history?n=20")],
    "catalogue": [Example("items?item=mug&item=tea")],
    "search": [Example("search?text=blue+mug")],
    "erase": [Example("users/cy", method="DELETE")],
    "remove": [Example("items/old-mug", method="DELETE")],
    "experiment": _events(
        {"type": "shown", "user": "ann", "placement": "home"},
        {"user": "ann", "item": "mug", "placement": "home"},
        {"user": "ann", "item": "mug", "kind": "purchase"},
    ),
    "refused": _events({"user": "ann", "item": "tea", "rating": "five"}),
}
