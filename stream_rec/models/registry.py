"""The models that the setting `models` can name. A built-in one is imported only if it is named."""

import inspect
from collections.abc import Iterator
from pkgutil import resolve_name
from typing import Any

from stream_rec.events.checks import InvalidField
from stream_rec.models.base import Context, Model
from stream_rec.models.factored import Factored
from stream_rec.settings import class_name

BUILT_IN = {
    "item_neighbours": "stream_rec.models.item_neighbours:ItemNeighbours",
    "user_neighbours": "stream_rec.models.user_neighbours:UserNeighbours",
    "embedding": "stream_rec.models.embedding:Embedding",
    "content": "stream_rec.models.content:Content",
    "sequence": "stream_rec.models.sequence:Sequence",
    "network": "stream_rec.models.optional.network:Network",
    "puresvd": "stream_rec.models.pure_svd:PureSVD",
    "funksvd": "stream_rec.models.factors:FunkSVD",
    "biassvd": "stream_rec.models.factors:BiasSVD",
    "svdpp": "stream_rec.models.factors:SVDPlusPlus",
    "dual_svdpp": "stream_rec.models.optional.dual:DualSVDPlusPlus",
    "fused_svdpp": "stream_rec.models.optional.dual:FusedSVDPlusPlus",
    "fm": "stream_rec.models.optional.machine:FactorisationMachine",
    "als": "stream_rec.models.optional.als:ALS",
    "svd": "stream_rec.models.optional.svd:ImputedSVD",
}
#: Ways to recommend from any model with factors, named as in `als/items`.
WAYS = {
    "direct": "stream_rec.models.optional.strategies:Direct",
    "users": "stream_rec.models.optional.strategies:ThroughUsers",
    "items": "stream_rec.models.optional.strategies:ThroughItems",
    "topics": "stream_rec.models.optional.strategies:ByTopic",
}
ALWAYS_ON = ("history", "popularity")


def build(context: Context) -> list[Model]:
    """The models that the settings name, each once. A way brings the model that it reads."""
    models: dict[str, Model] = {}
    for name in context.settings.models:
        if name in ALWAYS_ON:
            continue
        source, _, way = name.partition("/")
        if source not in models:
            models[source] = _find(source)(context)
        if way:
            models[name] = _way(name, way, models[source])
    names = [*ALWAYS_ON, *(model.name for model in models.values())]
    if len(set(names)) < len(names):
        raise InvalidField("models", max(names, key=names.count), "must each have their own name")
    return list(models.values())


def _find(name: str) -> type[Model]:
    """Stored settings lead here too, so anyone's own class is looked up and never imported."""
    if name in BUILT_IN:
        return resolve_name(BUILT_IN[name])
    if "." not in name:
        raise InvalidField("models", name, f"must be among {', '.join(BUILT_IN)}, or module:Class")
    kind = {class_name(kind): kind for kind in _subclasses(Model)}.get(name)
    if kind is None:
        raise ValueError(
            f"models names {name!r}, which is not a subclass of stream_rec.models.Model that this "
            f"process has imported. If you trust it, import it first, or set STREAM_REC_MODELS to "
            f"{':'.join(name.rsplit('.', 1))!r}"
        )
    lacking = [part for part in ("name", "features") if not getattr(kind, part, None)]
    if lacking or inspect.isabstract(kind):
        raise ValueError(f"{name} must define {', '.join(lacking or kind.__abstractmethods__)}")
    return kind


def _way(name: str, way: str, factors: Model) -> Model:
    if way not in WAYS or not isinstance(factors, Factored):
        rule = f"can join only a model with factors to a way ({', '.join(WAYS)}), as in als/items"
        raise InvalidField("models", name, rule)
    return resolve_name(WAYS[way])(factors)


def _subclasses(kind: Any) -> Iterator[type[Model]]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
