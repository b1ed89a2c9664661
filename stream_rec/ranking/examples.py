"""Training examples: a list as it stood before the user acted, labelled by what they did next.

An example stays open for a while, so that the user's next few events can label it too. Then it
is cut down to the items they met and a sample of the rest, and no longer refers to the user.
"""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from stream_rec.kernels.jit import Record, chance, kernel, numbered, scramble
from stream_rec.ranking.candidates import MOST_CANDIDATES
from stream_rec.ranking.features import FeatureBuilder
from stream_rec.ranking.labels import ROWS, labels_of, sample
from stream_rec.state.cells import SEEN_FLAGS, UNRATE
from stream_rec.state.recording import LONG_MOMENT
from stream_rec.state.vocabulary import UNKNOWN

WINDOW = 20_000  # closed examples kept
OPEN = 64  # examples that stay open,
MOST_OPEN = 256  # or more while the clock stands still, as their moments may not be over
ALL_UNTIL = 50_000  # every moment is sampled until there have been so many; then ever fewer
LEAST_RATE = 0.15
TIMELESS = 5_000  # events to a timestamp, from which their order stands in for the time
REPEATING = 0.02  # the share of repeats from which a stream has something to teach about them
OTHER_MODE = 5  # one in so many of its examples is then of a list with the opposite `exclude_seen`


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
            ("user", "i4"),  # UNKNOWN once they have been erased
            ("steps", "i8"),  # that they had made
            ("stars", "f4"),
            ("count", "i4"),
            ("items", "i4", MOST_CANDIDATES),
            ("features", "f4", (features, MOST_CANDIDATES)),
            ("rated", "f4", features),
        ]
    )


class Examples:
    def __init__(self, builder: FeatureBuilder) -> None:
        self._builder, self._engine = builder, builder.engine
        self._open = np.zeros(MOST_OPEN, _open_type(len(builder.names)))
        self._closed = np.zeros(WINDOW, example_type(len(builder.names)))
        self._opened = self._passed = 0  # the slots from the second up to the first are open
        self.count = 0  # closed so far

    def latest(self, since: int = 0) -> np.ndarray:
        """A copy of the closed examples in the window, from number `since` on, oldest first."""
        return self._closed[np.arange(max(since, self.count - WINDOW), self.count) % WINDOW]

    def learn(self, events: np.ndarray, backlog: int = 0) -> None:
        """Have the engine learn the events, pausing to log examples.

        `backlog` events are known to follow. Examples that those would push out are not logged.
        """
        engine, seed = self._engine, self._engine.settings.seed
        if (early := len(events) + backlog - self._reach(events, backlog)) > 0:
            engine.learn(events[:early])
            events = events[early:]
        learned = 0
        for at, *draws in _drawn(events, seed, self._rate()):
            engine.learn(events[learned:at])
            learned = at
            if self._is_sampled(events[at], *draws):
                user, item, stars, _, time, *_ = events[at].item()
                self._log(user, item, stars, time)
        engine.learn(events[learned:])

    def forget(self, users: int | np.ndarray) -> None:
        slots = np.flatnonzero(np.isin(self._open["user"][: self._opened], users))
        self._open[slots] = 0
        self._open["user"][slots] = UNKNOWN

    def dump(self) -> Iterator[tuple[str, np.ndarray]]:
        yield "examples/counts", np.array([self._opened, self._passed, self.count])
        yield "examples/open", self._open[: self._opened]
        yield "examples/closed", self._closed[: self.count]

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._opened, self._passed, self.count = arrays["examples/counts"].tolist()
        self._open[: self._opened] = arrays["examples/open"]
        self._closed[: self.count] = arrays["examples/closed"]

    def _rate(self, more: float = 0) -> float:
        moments = self._engine.history.stream.rows["moments"][0] + more
        return float(max(ALL_UNTIL / max(moments, ALL_UNTIL), LEAST_RATE))

    def _reach(self, events: np.ndarray, backlog: int) -> int:
        """About how many of the last events it takes to fill the window."""
        if len(events) + backlog <= WINDOW:
            return WINDOW
        stream = self._engine.history.stream.rows[0]
        moments = stream["moments"] + np.count_nonzero(np.diff(events["time"]) != 0)
        moments += np.count_nonzero((np.diff(events["user"]) != 0) & (np.diff(events["time"]) == 0))
        share = max(moments / (stream["steps"] + len(events)), 1 / (4 * LONG_MOMENT))
        return int(WINDOW / share / self._rate(share * (len(events) + backlog)))

    def _is_sampled(self, event: Record, moment_draw: float, own_draw: float) -> bool:
        """Whether the event starts a moment of a known user, and that moment has been drawn."""
        history = self._engine.history
        log, stream = history.log[event["user"]], history.stream.rows[0]
        if not len(log) or (latest := log["time"][-1]) > event["time"]:
            return False
        if latest < event["time"]:
            return moment_draw < self._rate()
        timeless = stream["steps"] >= TIMELESS * (stream["ticks"] - 1)
        return bool(timeless and own_draw < self._rate(stream["steps"] / LONG_MOMENT))

    def _log(self, user: int, item: int, stars: float, time: float) -> None:
        builder, history = self._builder, self._engine.history
        query = history.query(user)
        if query.now >= time:  # the list was asked for before any event of this time
            query = query._replace(now=float(history.stream.rows["before"][0]))
        *_, usual, features = builder.served(query, self._seen())
        self._close_oldest(time)
        slot = self._open[self._opened % MOST_OPEN]
        self._opened += 1
        slot["count"] = count = len(usual)
        slot["items"][:count], slot["features"][:, :count] = usual, features
        slot["rated"] = 0 if math.isnan(stars) else builder.describe_rating(query, item)[:, 0]
        for logged in (slot["features"], slot["rated"]):
            logged[builder.penalty] = 0  # or the blender would learn to make up for it
        slot["events"], slot["time"], slot["stars"] = history.steps, time, stars
        slot["user"], slot["steps"] = user, history.totals.rows["steps"][user]

    def _seen(self) -> int:
        """One blender serves lists with and without the user's own items, so it learns both."""
        usual = self._builder.seen
        if self._opened % OTHER_MODE or self._engine.popularity.repeat_share < REPEATING:
            return usual
        return SEEN_FLAGS["none" if usual else "all"]

    def _close_oldest(self, now: float) -> None:
        while (waiting := self._opened - self._passed) >= OPEN:
            slot = self._open[self._passed % MOST_OPEN]
            if waiting < MOST_OPEN and slot["time"] == now:
                return
            if slot["user"] != UNKNOWN:
                self._close(slot)
            self._passed += 1

    def _close(self, slot: Record) -> None:
        history, example, user = (
            self._engine.history,
            self._closed[self.count % WINDOW],
            slot["user"],
        )
        since = history.totals.rows["steps"][user] - slot["steps"]
        items = slot["items"][: slot["count"]]
        labels = labels_of(items, history.log[user], since, slot["time"], history.tariff)
        kept, example["weights"] = sample(labels, self.count)
        example["features"], example["labels"] = slot["features"].T[kept], labels[kept]
        for field in ("events", "rated", "stars"):
            example[field] = slot[field]
        self.count += 1


@kernel
def _drawn(events: np.ndarray, seed: int, rate: float) -> list[tuple[int, float, float]]:
    """The events that may be sampled, with a draw for their moment and one for themselves.

    Draws come from the event itself, so they do not depend on where batches are cut.
    """
    moments, drawn = np.empty(len(events), np.int32), []
    for at, event in enumerate(events):
        moments[at] = scramble(scramble(seed, int(event.time * 1000)), event.user)
    numbers, started = numbered(moments)[0], 0
    for at, event in enumerate(events):
        starts = numbers[at] == started
        started += starts
        of_moment, own = chance(moments[at], 0), LONG_MOMENT * chance(moments[at], event.item + 1)
        if ((starts and of_moment < rate) or own < rate) and event.action != UNRATE:
            drawn.append((at, of_moment, own))
    return drawn
