"""Reading ratings files and measuring recommenders on them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .evaluate import replay
    from .report.replay import write_report

__all__ = ["replay", "write_report"]

# Imported on first use, so that the reader or the generator can be had alone.
_HOMES = {"replay": ".evaluate", "write_report": ".report.replay"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
