"""A streaming recommender: events in, fresh top-N lists out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_rec.client import Client
    from stream_rec.recommender import Recommender

__all__ = ["Client", "Recommender"]

# Imported on first use: numba takes a second to load, and not every caller needs it.
_HOMES = {"Client": "stream_rec.client", "Recommender": "stream_rec.recommender"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
