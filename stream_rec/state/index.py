"""Finding an item among a user's cells, through the hash index that the cells hold."""

import numpy as np

from stream_rec.kernels.jit import bucket_of, inner

NOWHERE = -1


@inner
def first_cell(cells: np.ndarray, item: int) -> int:
    """The position of one of the item's cells, or NOWHERE. `next_cell` leads to the others."""
    if not len(cells):
        return NOWHERE
    return _follow(cells, cells[bucket_of(item, _buckets(len(cells)))].bucket_head, item)


@inner
def next_cell(cells: np.ndarray, position: int) -> int:
    return _follow(cells, cells[position].next_in_bucket, cells[position].item)


@inner
def cell_of_kind(cells: np.ndarray, item: int, kind: int) -> int:
    position = first_cell(cells, item)
    while position != NOWHERE and cells[position].kind != kind:
        position = next_cell(cells, position)
    return position


@inner
def flags_of(cells: np.ndarray, item: int) -> int:
    """Of all the item's cells together; 0 if it has none."""
    flags, position = 0, first_cell(cells, item)
    while position != NOWHERE:
        flags |= cells[position].flags
        position = next_cell(cells, position)
    return flags


@inner
def index_last(cells: np.ndarray) -> None:
    """Enter a cell that has just been added. When the buckets double, all are entered again."""
    start = 0 if len(cells) == _buckets(len(cells)) else len(cells) - 1
    for position in range(start, len(cells)):
        cells[position].bucket_head = NOWHERE
    for position in range(start, len(cells)):
        bucket = cells[bucket_of(cells[position].item, _buckets(len(cells)))]
        cells[position].next_in_bucket, bucket.bucket_head = bucket.bucket_head, position


@inner
def _follow(cells: np.ndarray, position: int, item: int) -> int:
    while position != NOWHERE and cells[position].item != item:
        position = cells[position].next_in_bucket
    return position


@inner
def _buckets(size: int) -> int:
    """The greatest power of two that is at most `size`."""
    for shift in (1, 2, 4, 8, 16):
        size |= size >> shift
    return size - (size >> 1)
