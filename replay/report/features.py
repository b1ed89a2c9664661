"""Each feature of the default models in a few words. Any other goes by its name."""

_TRAITS = {
    "trend": "how much the item is trending",
    "mean": "the item's mean rating",
    "age": "the item's age",
    "stage": "how far into their history users meet the item",
}
_BY_MODEL = {
    "history": {
        "habit": "how often the user has had the item lately",
        "quick_habit": "the same item in the user's last few moments",
        "week": "the user's events on the item in about a week",
        "season": "the user's events on the item in about three months",
        "met_lately": "how few moments ago the user had the item",
        "regularity": "the share of the user's moments that had the item",
        "ongoing": "the user is still with the item",
        "met": "the user has had the item",
        "times": "how often the user has had the item",
        "invested": "the user's events on the item that were more than views",
        "last_worth": "the worth of the user's last event on the item",
        "since": "the time since the user last had the item",
        "overdue": "that time against the user's usual interval",
        "skips": "how often the user skipped the item",
        "disliked": "the user dislikes the item",
        "length": "how many items the user has had",
        "mean": "the user's mean rating",
        "variance": "how much the user's ratings vary",
        "last_rating": "the user's last rating against their mean",
        "recent_ratings": "the user's recent ratings against their mean",
        "idle": "the time since the user's last event",
        "last_gap": "the pause before the user's last event",
        "burst": "how many events the user's last moment had",
        "moments": "how many moments the user has had",
        "repeating": "how often the user comes back to items",
    },
    "popularity": {
        **_TRAITS,
        **{f"{t}_gap": f"{text}, above the user's latest items" for t, text in _TRAITS.items()},
        **{f"{t}_oddness": f"{text}, unlike the user's latest" for t, text in _TRAITS.items()},
        **{f"{t}_spread": f"how the user's latest items vary in {t}" for t in _TRAITS},
        **{
            f"share_{2**k}": f"the item's share of about {2**k:,} events"
            for k in (6, 9, 11, 12, 15)
        },
        "count": "how many users have had the item",
        "liked": "the share of the item's ratings that are high",
        "stage_ahead": "how much later than now users tend to meet the item",
        "repeated": "how often users come back to the item",
        "worth": "the mean worth of the item's events",
        "days": "the time since the item's first event",
        "newcomers": "how much new users favour the item",
    },
    "item_neighbours": {
        "flow": "met next to the user's latest items",
        "slow_flow": "met next to the user's items, looking further back",
        "broad_flow": "met next to many of the user's items",
        "forward": "met after the user's latest items",
        "backward": "met before the user's latest items",
        "latest": "met next to the user's last two items",
        "earlier": "met next to the user's earlier items",
        "lift": "met next to the user's items more than is usual for it",
        "mass": "how much the item is met next to any other",
        "liked_flow": "met next to items that the user rated highly",
        "similarity": "rated like the user's items",
        "deviation": "how the user rated similar items",
        "support": "how much evidence similar items give",
        "aversion": "met next to items that the user dislikes",
    },
    "user_neighbours": {
        "votes": "similar users had the item at this point",
        "closest_votes": "the most similar users had the item",
        "next_votes": "similar users had the item next",
        "fresh_votes": "similar users had the item lately",
        "lasting_votes": "users with a similar longer history had the item at this point",
        "voters": "how many similar users had the item",
        "met_before": "similar users had the item earlier",
        "met_ever": "similar users had the item at any point",
        "kin": "users with much of the same history had the item",
        "pearson": "similar users' ratings, by Pearson",
        "closest_pearson": "the most similar users' ratings",
        "cosine": "similar users' ratings, by cosine",
        "support": "how much evidence similar users' ratings give",
        "company": "how close the similar users are",
    },
    "svdpp": {
        "prediction": "the rating that the factors predict",
        "interaction": "the match of the user's and the item's factors",
        "item_bias": "how the item is rated above the mean",
        "user_bias": "how the user rates above the mean",
        "mood": "how the user's latest ratings beat the predictions",
    },
    "embedding": {
        "affinity": "likely to follow the user's latest items",
        "latest": "likely to follow the user's last item",
        "lasting": "likely to follow the user's longer history",
        "likeness": "used like the user's latest items",
    },
    "puresvd": {
        "whole": "goes with the user's whole history",
        "lately": "goes with the user's recent history",
        "liked": "goes with what the user liked",
        "residual": "how the user rated items that go with it, against their means",
        "support": "how many of the user's rated items go with it",
    },
    "content": {
        "likeness": "described like the user's items",
        "recent_likeness": "described like the user's latest items",
        "new_likeness": "a new item, described like the user's",
    },
    "sequence": {
        "affinity": "comes next, by the order of the user's items",
        "likeness": "close to where the user's sequence is heading",
    },
}
_MEANINGS = {
    f"{model}.{feature}": meaning
    for model, features in _BY_MODEL.items()
    for feature, meaning in features.items()
} | {"formula": "the fixed formula's score", "penalty": "what the user's dislikes take off"}


def meaning(name: str) -> str | None:
    plain = name.removesuffix(".relative")
    found = _MEANINGS.get(plain)
    return found if plain == name or not found else f"{found}, against the other candidates"
