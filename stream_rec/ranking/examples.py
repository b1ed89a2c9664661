"""Training examples: a list as it stood before the user acted, labelled by what they did next.

An example stays open for a while, so that the user's next few events can label it too. Then it
is cut down to the items they met and a sample of the rest, and no longer refers to the user.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from stream_rec.kernels.jit import Record, chance, kernel, scramble
from stream_rec.ranking.features import CANDIDATES, FeatureBuilder
from stream_rec.state.cells import RATE, UNRATE
from stream_rec.state.history import LONG_MOMENT, NOWHERE, find
from stream_rec.state.vocabulary import UNKNOWN

WINDOW = 20_000  # closed examples kept
OPEN = 64
ROWS = 16  # candidates that a closed example keeps
LOOKAHEAD = 8  # events that label an example
PATIENCE = 0.4  # of a label, for each event after the first moment's
UNLIKED = 0.1  # the label of an item that was met but not liked
ALL_UNTIL = 60_000  # every moment is sampled until so many events; then ever fewer
LEAST_RATE = 0.15


def example_type(features: int) -> np.dtype:
    return np.dtype(
        [
            ("events", "i8"),  # learned before it
            ("features", "f2", (ROWS, features)),
            ("labels", "f4", ROWS),
            ("weights", "f4", ROWS),  # how many candidates a row stands for; 0 if unused
            ("rated", "f2", features),  # of the item that the user acted on
            ("stars", "f4"),  # that they gave it, or NaN
        ]
    )


def _open_type(features: int) -> np.dtype:
    return np.dtype(
        [
            ("events", "i8"),
            ("time", "f8"),
            ("user", "i4"),  # UNKNOWN in a free slot
            ("length", "i4"),  # of their history
            ("item", "i4"),
            ("stars", "f4"),
            ("count", "i4"),
            ("items", "i4", CANDIDATES),
            ("features", "f4", (features, CANDIDATES)),
            ("rated", "f4", features),
        ]
    )


class Examples:
    def __init__(self, builder: FeatureBuilder) -> None:
        self._builder, self._engine = builder, builder.engine
        self._open = np.zeros(OPEN, _open_type(len(builder.names)))
        self._open["user"] = UNKNOWN
        self._closed = np.zeros(WINDOW, example_type(len(builder.names)))
        self._opened = 0
        self.count = 0  # closed so far

    def latest(self, since: int = 0) -> np.ndarray:
        """A copy of the closed examples in the window, from number `since` on, oldest first."""
        return self._closed[np.arange(max(since, self.count - WINDOW), self.count) % WINDOW]

    def learn(self, events: np.ndarray, backlog: int = 0) -> None:
        """Have the engine learn the events, pausing to log examples.

        `backlog` events are known to follow. Examples that those would push out are not logged.
        """
        engine = self._engine
        end = engine.history.steps + len(events) + backlog
        if (early := len(events) + backlog - int(2 * WINDOW / _rate(end))) > 0:
            engine.learn(events[:early])
            events = events[early:]
        learned, seed = 0, engine.settings.seed
        for at, draw in _drawn(events, seed, _rate(engine.history.steps)):
            engine.learn(events[learned:at])
            learned = at
            if draw < _rate(engine.history.steps):
                self._log(*events[at].item()[:5])
        engine.learn(events[learned:])

    def forget(self, users: int | np.ndarray) -> None:
        slots = np.isin(self._open["user"], users)
        self._open[slots] = 0
        self._open["user"][slots] = UNKNOWN

    def dump(self) -> Iterator[tuple[str, np.ndarray]]:
        yield "examples/counts", np.array([self._opened, self.count])
        yield "examples/open", self._open
        yield "examples/closed", self._closed[: self.count]

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._opened, self.count = arrays["examples/counts"].tolist()
        self._open[:] = arrays["examples/open"]
        self._closed[: self.count] = arrays["examples/closed"]

    def _log(self, user: int, item: int, stars: float, action: int, time: float) -> None:
        builder, history = self._builder, self._engine.history
        seen = builder.seen
        if action == UNRATE or not _starts_moment(history.cells[user], item, time, action, seen):
            return
        query = history.query(user)
        usual, features, chosen = builder.describe_choice(query, item)
        slot = self._open[self._opened % OPEN]
        if slot["user"] != UNKNOWN:
            self._close(slot)
        self._opened += 1
        slot["count"] = count = len(usual)
        slot["items"][:count], slot["features"][:, :count] = usual, features
        slot["item"], slot["rated"] = item, chosen
        slot["rated"][builder.formula + 1 :] = 0  # a prediction has no list to be relative to
        slot["events"], slot["time"], slot["stars"] = history.steps, time, stars
        slot["user"], slot["length"] = user, len(query.cells)

    def _close(self, slot: Record) -> None:
        engine, example = self._engine, self._closed[self.count % WINDOW]
        view_label = UNLIKED if engine.popularity.has_ratings else 1.0
        labels = _labels(slot, engine.history.cells[slot["user"]], engine.liked_from, view_label)
        kept, example["weights"] = _sample(labels, self.count)
        example["features"], example["labels"] = slot["features"].T[kept], labels[kept]
        for field in ("events", "rated", "stars"):
            example[field] = slot[field]
        self.count += 1


def _rate(events: int) -> float:
    return max(ALL_UNTIL / max(events, ALL_UNTIL), LEAST_RATE)


@kernel
def _drawn(events: np.ndarray, seed: int, rate: float) -> list[tuple[int, float]]:
    """A draw comes from the event itself, so it does not depend on where batches are cut."""
    drawn = []
    for at, event in enumerate(events):
        draw = chance(scramble(seed, int(event.time)), (np.int64(event.user) << 32) + event.item)
        if draw < rate:
            drawn.append((at, draw))
    return drawn


@kernel
def _starts_moment(cells: np.ndarray, item: int, time: float, action: int, seen: int) -> bool:
    """Whether a list could have led to the event, and was the user's latest when it happened."""
    if not len(cells) or (cells[-1].time == time and len(cells) % LONG_MOMENT):
        return False
    position = find(cells, item)
    if position == NOWHERE:
        return True
    cell = cells[position]
    return not cell.flags & seen and (
        time > cell.time or (action == RATE and not cell.flags & RATE)
    )


@kernel
def _labels(slot: Record, cells: np.ndarray, liked_from: float, view_label: float) -> np.ndarray:
    labels = np.zeros(max(slot.count, 1), np.float32)
    for at in range(slot.count):
        position = find(cells, slot.items[at])
        later = 0 if slot.items[at] == slot.item else position - slot.length
        if position != NOWHERE and 0 <= later < LOOKAHEAD:
            cell = cells[position]
            labels[at] = view_label if np.isnan(cell.stars) else UNLIKED
            labels[at] = 1 if cell.stars >= liked_from else labels[at]
            labels[at] *= 1 if cell.time == slot.time else PATIENCE**later
    return labels


@kernel
def _sample(labels: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Keep the labelled candidates, and others at even intervals, weighted to stand for all."""
    kept, weights = np.zeros(ROWS, np.int32), np.zeros(ROWS, np.float32)
    count = 0
    for at, label in enumerate(labels):
        if label:
            kept[count], weights[count] = at, 1
            count += 1
    interval = max((len(labels) - count) / (ROWS - count), 1.0)
    due = chance(seed, 0) * interval
    for at, label in enumerate(labels):
        due -= not label
        if due < 0 and count < ROWS:
            kept[count], weights[count] = at, interval
            count += 1
            due += interval
    return kept, weights
