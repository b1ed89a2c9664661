"""A streaming recommender: events in, fresh top-N lists out."""

from typing import TYPE_CHECKING

from stream_rec.lazy import exports

if TYPE_CHECKING:
    from stream_rec.client import Client
    from stream_rec.recommender import Recommender

__all__ = ["Client", "Recommender"]
__getattr__ = exports(__name__, Client=".client", Recommender=".recommender")
