"""Taking freed item rows out of users' histories and out of the window."""

import numpy as np

from stream_rec.kernels.jit import Record, inner, kernel
from stream_rec.state.cells import COUNTED
from stream_rec.state.index import first_cell, flags_of, index_last
from stream_rec.state.ragged import Pool, cells_of
from stream_rec.state.recording import count_rating


@kernel
def sweep_histories(
    cells: Pool,
    logs: Pool,
    totals: np.ndarray,
    items: np.ndarray,
    users: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray:
    """Drop what was freed since each user's generation. Returns the rows that have changed."""
    changed, count = np.empty(len(rows), np.int64), 0
    for row in rows:
        since, own = users[row].generation, cells_of(cells, row)
        if _uncount(own, totals[row], items, since):
            cells.spans[row].size = kept = _keep(own, items, since)
            logs.spans[row].size = _keep(cells_of(logs, row), items, since)
            for size in range(1, kept + 1):
                index_last(own[:size])
            changed[count] = row
            count += 1
    return changed[:count]


@inner
def _is_gone(items: np.ndarray, item: int, since: int) -> bool:
    return item < len(items) and items[item].freed > since  # a user may know more items than we do


@inner
def _uncount(cells: np.ndarray, totals: Record, items: np.ndarray, since: int) -> bool:
    found = False
    for position, cell in enumerate(cells):
        if _is_gone(items, cell.item, since):
            found = True
            count_rating(totals, cell.stars, -1)
            if position == first_cell(cells, cell.item):
                totals.met -= flags_of(cells, cell.item) & COUNTED != 0
    return found


@inner
def _keep(cells: np.ndarray, items: np.ndarray, since: int) -> int:
    kept = 0
    for at in range(len(cells)):
        if not _is_gone(items, cells[at].item, since):
            cells[kept] = cells[at]
            kept += 1
    return kept


@kernel
def sweep_window(
    heads: np.ndarray, visits: Pool, raters: Pool, dirty: np.ndarray, freed: np.ndarray
) -> np.ndarray:
    """Returns the rows of the sequences that have changed."""
    changed, count = np.empty(len(heads), np.int64), 0
    for row, head in enumerate(heads):
        sequence, kept = cells_of(visits, row), 0
        for at in range(len(sequence)):
            item = sequence[at].item
            if freed[item]:
                count_rating(head, sequence[at].stars, -1)
                continue
            for rater in cells_of(raters, item)[: 0 if kept == at else len(raters.cells)]:
                if rater.sequence == row and kept < rater.position - head.dropped <= at:
                    rater.position, dirty[item] = head.dropped + kept, True
            sequence[kept] = sequence[at]
            kept += 1
        visits.spans[row].size, changed[count] = kept, row
        count += kept < len(sequence)
    return changed[:count]
