"""Events, resends and erasures in any order, and what a dictionary makes of them."""

import random

from streams import NOW

from stream_rec.events import Event

COUNT = 300  # seconds, with an event in each
USERS = [f"person-{number}-" for number in range(12)]


def shuffled(seed):
    """Each event's time is its own, but for some erasures that share one with an event."""
    rng, events = random.Random(seed), []
    for time in map(float, range(NOW, NOW + COUNT)):
        user, item = rng.choice(USERS), f"i{rng.randrange(8)}"
        choices = [
            Event(user, item, float(rng.randint(1, 5)), time),
            Event(user, item, None, time),
            Event(user, item, None, time, "unrate"),
        ]
        events += rng.choices(choices, [6, 2, 2])
        if rng.random() < 0.04:
            events.append(Event(user, None, None, time + rng.choice([0, 0.5, COUNT]), "forget"))
    events += rng.choices(events, k=COUNT // 2)
    rng.shuffle(events)
    return events


def expected(events):
    """By user, the rating of each item, or None if it was only viewed."""
    erased, ratings, views = dict.fromkeys(USERS, 0), {}, {}
    for event in events:
        if event.type == "forget":
            erased[event.user] = max(erased[event.user], event.timestamp)
    for event in sorted(events, key=lambda event: event.timestamp):
        if event.timestamp > erased[event.user]:
            is_view = event.type == "rating" and event.rating is None
            (views if is_view else ratings)[event.user, event.item] = event.rating
    standing = views | {pair: rating for pair, rating in ratings.items() if rating}
    return {u: {i: rating for (who, i), rating in standing.items() if who == u} for u in USERS}


def found(rec):
    return {user: {entry.item: entry.rating for entry in rec.history(user)} for user in USERS}
