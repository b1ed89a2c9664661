"""The models that the setting `models` can name."""

from pkgutil import resolve_name

from stream_rec.checks import InvalidField
from stream_rec.models.base import Context, Model

BUILT_IN = {
    "item_neighbours": "stream_rec.models.item_neighbours:ItemNeighbours",
    "user_neighbours": "stream_rec.models.user_neighbours:UserNeighbours",
    "funksvd": "stream_rec.models.factors:FunkSVD",
    "biassvd": "stream_rec.models.factors:BiasSVD",
    "svdpp": "stream_rec.models.factors:SVDPlusPlus",
    "embedding": "stream_rec.models.embedding:Embedding",
}


def build(context: Context) -> list[Model]:
    """The models that the settings name, each once."""
    for name in context.settings.models:
        if name not in BUILT_IN:
            raise InvalidField("models", name, f"must be among {', '.join(BUILT_IN)}")
    return [
        resolve_name(BUILT_IN[name])(context) for name in dict.fromkeys(context.settings.models)
    ]
