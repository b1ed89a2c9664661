"""How an event changes a user's cells and log, and which items a model then sees as the latest."""

import numpy as np

from stream_rec.events.kinds import DISLIKED, LIKED, PURCHASED, RATED, RETURNED, SKIPPED, VIEWED
from stream_rec.kernels.jit import Record, f32, fill, inner, kernel
from stream_rec.state.cells import COUNTED, JUDGED, LOG_LENGTH, RATE, UNRATE, VIEW
from stream_rec.state.index import (
    NOWHERE,
    cell_of_kind,
    first_cell,
    flags_of,
    index_last,
    next_cell,
)
from stream_rec.state.ragged import Pool, cells_of, drop_first, has_room, lengthen, open_place
from stream_rec.state.worth import worth_of

LONG_MOMENT = 8  # where more events share a timestamp, their order is taken to mean something
PAUSE = 30.0  # seconds; a distance grows by log(1 + age / PAUSE)
KEEN = 5  # recent items that are not rated low, from which a low rating is no dislike
SEARCHED = 4  # entries of the log that are read for each recent item wanted, skips aside


@kernel
def record(
    cells: Pool,
    logs: Pool,
    totals: np.ndarray,
    tariffs: np.ndarray,
    events: np.ndarray,
    steps: np.ndarray,
) -> tuple[int, int]:
    """How many events were taken before the room ran out, and how many steps they made."""
    made = 0
    for taken, event in enumerate(events):
        if made == len(steps) or not (_fits(cells, event.user) and _fits(logs, event.user)):
            return taken, made
        made += _take(cells, logs, totals[event.user], tariffs[0], event, steps[made])
    return len(events), made


@inner
def _fits(pool: Pool, user: int) -> bool:
    """Whether two more cells do: an event may have both a rating and a kind."""
    span = pool.spans[user]
    return span.size + 2 <= span.capacity or has_room(pool, 2 * span.size + 8)


@inner
def _take(
    cells: Pool, logs: Pool, user: Record, tariff: Record, event: Record, step: Record
) -> bool:
    own, log = cells_of(cells, event.user), cells_of(logs, event.user)
    kind = event.kind + VIEWED * (event.action == VIEW and event.kind == RATED)
    acts = kind != RATED and _is_new_act(own, log, user, event, kind)
    rates = event.action != VIEW and _is_new_rating(own, event)
    if not (acts or rates):
        return False
    _begin(step, event, user, log)
    step.depth = latest_items(
        own, log[: _until(log, event.time)], tariff, event.item, event.time,
        step.recent, step.recent_stars, step.distances, step.against,
    )  # fmt: skip
    meets = (acts and kind != SKIPPED) or (rates and event.action == RATE)
    step.first = meets and not flags_of(own, event.item) & COUNTED
    step.kind, step.worth = kind, worth_of(tariff, kind, np.nan) * acts
    if acts:
        _act(cells, logs, event, step)
    if rates:
        _rate(cells, logs, event, step)
        worth = worth_of(tariff, RATED, step.stars)
        against = min(worth, step.worth) < 0
        step.worth = min(worth, step.worth) if against else max(worth, step.worth)
    _total(user, step)
    _trim(logs, user, event.user)
    return True


@inner
def _is_new_act(cells: np.ndarray, log: np.ndarray, user: Record, event: Record, kind: int) -> bool:
    """An event that is older than the log, and within its cell's times, is taken for a resend."""
    position = cell_of_kind(cells, event.item, kind)
    if position == NOWHERE or not cells[position].first <= event.time <= cells[position].time:
        return True
    if event.time in (cells[position].first, cells[position].time):
        return False
    return (
        event.time > user.logged_from and _logged_at(log, event.item, kind, event.time) == NOWHERE
    )


@inner
def _is_new_rating(cells: np.ndarray, event: Record) -> bool:
    """The latest rating or unrate stands, by timestamp and then by arrival."""
    position = cell_of_kind(cells, event.item, RATED)
    if position == NOWHERE or event.time > cells[position].time:
        return True
    cell = cells[position]
    same = cell.flags & UNRATE != 0 if event.action == UNRATE else event.stars == cell.stars
    return event.time == cell.time and not same


@inner
def _begin(step: Record, event: Record, user: Record, log: np.ndarray) -> None:
    step.offset, step.time, step.pseudonym = event.offset, event.time, user.pseudonym
    step.user, step.sequence, step.item, step.position = event.user, NOWHERE, event.item, user.met
    step.user_side, step.item_side = True, event.offset >= 0
    step.stars, step.replaced, step.gap = np.nan, np.nan, 0
    step.opens = not len(log) or event.time > log[-1].time
    step.newcomer = not len(log) or log[0].time == event.time == log[-1].time


@inner
def _act(cells: Pool, logs: Pool, event: Record, step: Record) -> None:
    position = _cell_for(cells, event, step.kind)
    cell = cells_of(cells, event.user)[position]
    if step.kind != SKIPPED:
        apart = min(abs(event.time - cell.time), abs(event.time - cell.first))
        step.gap = apart if cell.count else np.inf
        cell.flags |= VIEW | COUNTED | (JUDGED if step.kind in (LIKED, DISLIKED) else 0)
    cell.count += 1
    cell.first, cell.time = min(cell.first, event.time), max(cell.time, event.time)
    _log(logs, event, step.kind, np.nan)


@inner
def _rate(cells: Pool, logs: Pool, event: Record, step: Record) -> None:
    position = _cell_for(cells, event, RATED)
    cell = cells_of(cells, event.user)[position]
    if cell.flags & RATE:
        _unlog(logs, event.user, cell)
    step.stars, step.replaced = event.stars, cell.stars
    cell.stars, cell.first, cell.time, cell.count = event.stars, event.time, event.time, 1
    cell.flags = cell.flags & COUNTED | event.action
    if event.action == RATE:
        step.gap = step.gap if cell.flags & COUNTED else np.inf
        cell.flags |= COUNTED
        _log(logs, event, RATED, event.stars)


@inner
def _total(user: Record, step: Record) -> None:
    count_rating(user, step.replaced, -1)
    count_rating(user, step.stars, 1)
    step.mean = user.stars / max(user.ratings, 1)
    user.met += step.first
    user.steps += 1


@inner
def count_rating(totals: Record, stars: float, sign: int) -> None:
    if not np.isnan(stars):
        totals.ratings += sign
        totals.stars += sign * np.float64(stars)
        totals.squares += sign * np.float64(stars) ** 2


@inner
def _cell_for(cells: Pool, event: Record, kind: int) -> int:
    position = cell_of_kind(cells_of(cells, event.user), event.item, kind)
    if position != NOWHERE:
        return position
    lengthen(cells, event.user)
    own = cells_of(cells, event.user)
    cell = own[-1]
    cell.item, cell.kind, cell.stars, cell.count, cell.flags = event.item, kind, np.nan, 0, 0
    cell.first = cell.time = event.time
    index_last(own)
    return len(own) - 1


@inner
def _log(logs: Pool, event: Record, kind: int, stars: float) -> None:
    lengthen(logs, event.user)
    log = cells_of(logs, event.user)
    entry = log[open_place(log, event.time)]
    entry.item, entry.kind, entry.stars, entry.time = event.item, kind, stars, event.time


@inner
def _trim(logs: Pool, user: Record, row: int) -> None:
    """The log has no gaps: what is older than an entry that has left it leaves too."""
    log, count = cells_of(logs, row), 0
    while count < len(log) and (
        len(log) - count > LOG_LENGTH or log[count].time < user.logged_from
    ):
        user.logged_from = max(user.logged_from, log[count].time)
        count += 1
    drop_first(logs, row, count)


@inner
def _unlog(logs: Pool, user: int, rating: Record) -> None:
    log = cells_of(logs, user)
    start = _logged_at(log, rating.item, rating.kind, rating.time)
    if start != NOWHERE:
        for at in range(start, len(log) - 1):
            log[at] = log[at + 1]
        logs.spans[user].size -= 1


@inner
def _until(log: np.ndarray, time: float) -> int:
    """How many entries are dated up to this time."""
    count = len(log)
    while count and log[count - 1].time > time:
        count -= 1
    return count


@inner
def _logged_at(log: np.ndarray, item: int, kind: int, time: float) -> int:
    at = _until(log, time) - 1
    while at >= 0 and log[at].time == time:
        if log[at].item == item and log[at].kind == kind:
            return at
        at -= 1
    return NOWHERE


@inner
def latest_items(
    cells: np.ndarray,
    log: np.ndarray,
    tariff: Record,
    skipped: int,
    now: float,
    items: np.ndarray,
    stars: np.ndarray,
    distances: np.ndarray,
    against: np.ndarray,
) -> int:
    """Fill in the log's latest items, each once, and return how many there are."""
    fill(items, NOWHERE)
    fill(stars, np.nan)
    fill(distances, 0)
    fill(against, False)
    depth = searched = 0
    for at in range(len(log) - 1, -1, -1):
        entry, known = log[at], False
        if entry.kind == SKIPPED:
            continue
        for k in range(len(items)):
            known |= items[k] == entry.item
        if not known and entry.item != skipped:
            items[depth], distances[depth] = entry.item, now - entry.time
            if entry.kind == RATED:
                stars[depth], against[depth] = entry.stars, worth_of(tariff, RATED, entry.stars) < 0
            else:
                stars[depth], against[depth] = verdict(cells, tariff, entry.item)
            depth += 1
        searched += 1
        if depth == len(items) or searched == SEARCHED * len(items):
            break
    least = least_stars(tariff, stars[:depth])
    for k in range(depth):
        against[k] |= stars[k] < least
    _measure(distances[:depth])
    return depth


@inner
def least_stars(tariff: Record, recent_stars: np.ndarray) -> float:
    """Ratings below this count against their items, as those worth less than nothing always do.

    Someone who rates much also rates what they find poor, and that shows what they watch.
    """
    fine = 0
    for stars in recent_stars:
        fine += not stars < tariff.low_below
    return tariff.low_below if fine < KEEN else f32(0)


@inner
def verdict(cells: np.ndarray, tariff: Record, item: int) -> tuple[float, bool]:
    """The user's rating of an item, and whether they are against it.

    The latest event that says more than a view decides, so a look does not undo a dislike.
    Returns count once they undo half of the purchases.
    """
    stars, said_for, said_against = f32(np.nan), -1.0, -2.0
    position = first_cell(cells, item)
    while position != NOWHERE:
        cell = cells[position]
        worth = worth_of(tariff, cell.kind, cell.stars)
        stars = cell.stars if cell.kind == RATED else stars
        bought = cell_of_kind(cells, item, PURCHASED) if cell.kind == RETURNED else NOWHERE
        if bought != NOWHERE and 2 * cell.count < cells[bought].count:
            worth = f32(0)
        if worth < 0 or cell.stars < tariff.low_below:
            said_against = max(said_against, cell.time)
        elif worth > tariff.worths[VIEWED] or cell.flags & RATE:
            said_for = max(said_for, cell.time)
        position = next_cell(cells, position)
    return stars, said_against >= said_for


@inner
def _measure(ages: np.ndarray) -> None:
    """Turn ages in seconds into distances: steps back, and more for the time that has passed.

    Events of one moment have no order, so they share the mean of their places.
    """
    start = 0
    while start < len(ages):
        end = start + 1
        while end < min(len(ages), start + LONG_MOMENT) and ages[end] == ages[start]:
            end += 1
        fill(ages[start:end], (start + end - 1) / 2 + np.log(f32(1 + ages[start] / PAUSE)))
        start = end
