"""Reading events and catalogues as people really save them. docs/files.md lists the forms.

A file passes through `sources` (find it, unpack it), `tables` (cut it into cells), `columns`
(say which is which) and `values`, `kinds` and `times` (read the cells), on its way to `ratings`
or `catalogue`. `options` holds the flags of every command that reads one.
"""

from typing import TYPE_CHECKING

from stream_rec.lazy import exports

if TYPE_CHECKING:
    from .catalogue import read_items
    from .ratings import RatingsFile, read_ratings

__all__ = ["RatingsFile", "read_items", "read_ratings"]
__getattr__ = exports(
    __name__, RatingsFile=".ratings", read_items=".catalogue", read_ratings=".ratings"
)
