"""Reading files of events and measuring recommenders on them."""

from typing import TYPE_CHECKING

from stream_rec.lazy import exports

if TYPE_CHECKING:
    from .evaluate import replay
    from .report.replay import write_report

__all__ = ["replay", "write_report"]
__getattr__ = exports(__name__, replay=".evaluate", write_report=".report.replay")
