"""Finding items by title, for people who try lists by hand."""

from itertools import islice

from stream_rec.models.engine import Engine
from stream_rec.state.vocabulary import UNKNOWN

MATCHES = 2_000  # at which a search stops looking


def search(engine: Engine, text: str, n: int) -> list[int]:
    """Rows: the item whose id is `text`, then the titles that hold every word, shortest first."""
    words = text.casefold().split()
    entries = enumerate(engine.catalogue.values if words else ())
    titles = ((item.title.casefold(), row) for row, item in entries if item and item.title)
    matches = ((len(title), row) for title, row in titles if all(map(title.__contains__, words)))
    rows = [engine.state.items.find(text), *(row for _, row in sorted(islice(matches, MATCHES)))]
    return [row for row in dict.fromkeys(rows) if row != UNKNOWN][:n]
