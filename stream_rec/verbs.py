"""The verbs that every recommender here answers to, in memory or behind Kafka and Redis."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Unpack

from stream_rec.events import frames
from stream_rec.events.checks import Id
from stream_rec.events.kinds import RATING
from stream_rec.events.schema import Event, checked
from stream_rec.ranking.request import HistoryOptions, ListRequest, Options
from stream_rec.results.figures import Results
from stream_rec.results.variants import PERSONAL
from stream_rec.settings import Settings

Categories = str | Iterable[str] | None  # one, or any of several


class Entry(NamedTuple):
    """One place in a list. `because` holds the user's own items that led to it, if any did."""

    item: Id
    score: float
    because: tuple[Id, ...] = ()


class _Rated(NamedTuple):
    item: Id
    rating: float | None
    timestamp: float


class Rated(_Rated):
    """One event of a user's history. It unpacks and compares as three values, without `kind`."""

    kind: str

    def __new__(
        cls, item: Id, rating: float | None, timestamp: float, kind: str | None = None
    ) -> "Rated":
        rated = super().__new__(cls, item, rating, timestamp)
        rated.kind = kind or ("view" if rating is None else RATING)
        return rated

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, kind={self.kind!r})"


class Item(NamedTuple):
    """What the catalogue says about an item."""

    title: str | None = None
    categories: tuple[str, ...] = ()
    hidden: bool = False
    description: str | None = None
    attributes: Mapping[str, Any] = {}
    expires: float | None = None  # Unix seconds


class Page(NamedTuple):
    entries: list[Entry]
    titles: list[str | None]  # of each entry
    personal: bool  # false for what is merely trending
    variant: str = PERSONAL  # to send with the `shown` event


class Reads(ABC):
    """Bad input raises `ValueError`, naming the field and the value, and changes nothing."""

    settings: Settings

    @abstractmethod
    def page(self, request: ListRequest) -> Page:
        """Any of the three lists, with titles."""

    def pages(self, requests: Sequence[ListRequest]) -> list[Page]:
        """Several lists, which some sources can fetch together."""
        return list(map(self.page, requests))

    def recommend(
        self,
        user: Id,
        n: int = 10,
        exclude: Iterable[Id] = (),
        category: Categories = None,
        *,
        recent: Iterable[Id] | None = None,
        **options: Unpack[HistoryOptions],
    ) -> list[Entry]:
        """The user's best `n` items. An unknown user gets what is trending.

        `recent` is a cart or a session that is not learned yet, oldest first.
        """
        return self._list(
            user=user, n=n, exclude=exclude, category=category, recent=recent, **options
        )

    def recommend_after(
        self,
        recent: Iterable[Id],
        n: int = 10,
        exclude: Iterable[Id] = (),
        category: Categories = None,
        **options: Unpack[HistoryOptions],
    ) -> list[Entry]:
        """A list for a visitor with no id, who has just seen the `recent` items, oldest first."""
        return self._list(recent=recent, n=n, exclude=exclude, category=category, **options)

    def similar(
        self,
        item: Id,
        n: int = 10,
        exclude: Iterable[Id] = (),
        category: Categories = None,
        **options: Unpack[Options],
    ) -> list[Entry]:
        """The items that go with `item`. Without a filter, that may be few or none."""
        return self._list(item=item, n=n, exclude=exclude, category=category, **options)

    @abstractmethod
    def rank(self, user: Id, items: Iterable[Id]) -> list[Id]:
        """The given items, each once, best first. Hidden items, then unknown ones, come last."""

    @abstractmethod
    def predict_one(self, user: Id, item: Id) -> float:
        """The rating that the user would give, within the scale."""

    @abstractmethod
    def history(self, user: Id) -> list[Rated]:
        """The user's events, oldest first. A rating that stands hides the item's views."""

    @abstractmethod
    def items(self, items: Iterable[Id]) -> list[Item]:
        """The catalogue's entry for each item, blank where there is none."""

    @abstractmethod
    def search(self, text: str, n: int = 10) -> list[Id]:
        """The item with this id, then those whose titles hold every word, shortest first."""

    @abstractmethod
    def categories(self) -> dict[str, int]:
        """The 1,000 largest categories, largest first, each with its number of items."""

    @abstractmethod
    def results(self) -> Results:
        """What came of the lists that were shown, by placement and variant."""

    def _list(self, **given: Any) -> list[Entry]:
        return self.page(ListRequest.of(**given)).entries


class Verbs(Reads):
    """The verbs that write, beside those that read."""

    @abstractmethod
    def apply(self, events: Sequence[Event]) -> Any:
        """Take events that `events.checked` has passed, in order. No timestamp means now."""

    def learn_one(
        self,
        user: Id,
        item: Id,
        rating: Any = None,
        timestamp: Any = None,
        kind: str | None = None,
        *,
        placement: str | None = None,
        variant: str | None = None,
    ) -> None:
        """Learn a rating, a kind of event, or else a view. It came from the list at `placement`."""
        self._write(
            [Event(user, item, rating, timestamp, kind=kind, placement=placement, variant=variant)]
        )

    def shown(
        self, user: Id, placement: str, variant: str | None = None, timestamp: Any = None
    ) -> None:
        """Note that a list was put before the user. `variant` is the user's own unless given."""
        self._write(
            [Event(user, timestamp=timestamp, type="shown", placement=placement, variant=variant)]
        )

    @abstractmethod
    def learn_many(self, frame: Any) -> None:
        """Learn the columns user, item[, rating, timestamp, kind] in time order."""

    def unrate(self, user: Id, item: Id, timestamp: Any = None) -> None:
        """Take back a rating. A view of the item stays."""
        self._write([Event(user, item, timestamp=timestamp, type="unrate")])

    def forget(self, user: Id, timestamp: Any = None) -> None:
        """Erase a user's events up to a time, or now, also those that have yet to arrive."""
        self._write([Event(user, timestamp=timestamp, type="forget")])

    def set_item(
        self,
        item: Id,
        title: str | None = None,
        categories: Iterable[str] | None = None,
        hidden: bool | None = None,
        description: str | None = None,
        attributes: Mapping[str, Any] | None = None,
        expires: Any = None,
    ) -> None:
        """Describe an item. Omitted fields and attributes stay as they are.

        An attribute that is None is dropped, and `expires="never"` takes an expiry away.
        """
        event = Event(item=item, type="item", title=title, categories=categories, hidden=hidden)
        event.description, event.attributes, event.expires = description, attributes, expires
        self._write([event])

    def set_items(self, frame: Any) -> None:
        """Describe items from the column item, and any that `set_item` has as arguments."""
        self._write(frames.item_events(frame))

    def remove_item(self, item: Id) -> None:
        """Delete an item, from histories too. Only a new description brings it back."""
        self._write([Event(item=item, type="remove")])

    def _write(self, events: Iterable[Event]) -> None:
        self.apply([checked(event, self.settings.scale) for event in events])
