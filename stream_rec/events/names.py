"""The names that a column or a field may have: one set for files, frames and events."""

import functools
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from stream_rec.events import times

Names = dict[str, list[str]]  # for each role, the likeliest first


def _list(text: str) -> list[str]:
    return text.split()


def _ids(nouns: str) -> list[str]:
    """Any noun's id goes before a bare noun: `movie_id` is the item, and `movie` its title."""
    endings = ("id", "ids", "uuid", "idx", "key", "no", "nr", "number", "code", "")
    names = [noun + ending for ending in endings for noun in nouns.split()]
    return [*(f"id{noun}" for noun in nouns.split()), *names]


_USERS = _ids(
    "user customer cust visitor member client reviewer buyer shopper account person profile "
    "viewer reader listener player subscriber rater household"
)
_ITEMS = _ids(
    "item movie product film book article sku asin isbn stock track song video game anime "
    "recipe business content show listing course app beer wine joke restaurant hotel artist"
)
_TITLES = [
    noun + ending
    for ending in ("title", "name")
    for noun in _list("movie book item product film game song track video article course")
]
SESSIONS = _ids("session order invoice basket transaction visit")  # may stand in for a guest

INTERACTIONS: Names = {
    "user": [*_USERS, *_list("uid username customername email sessionid session")],
    "item": [*_ITEMS, "iid", "parentasin", "productsku", *_TITLES, "title"],
    "rating": _list(
        """rating ratings stars star starrating userrating myrating yourrating bookrating
        movierating productrating ratingvalue reviewrating overall overallrating score userscore
        reviewscore rate grade vote"""
    ),
    "timestamp": _list(
        """timestamp ts datetime eventtime eventtimestamp unixtime unixreviewtime ratedat
        ratingdate daterated date time createdat created when day epoch timestampms"""
    ),
    "kind": _list(
        """kind eventtype eventkind actiontype behaviortype behaviourtype interactiontype
        activitytype feedbacktype behavior behaviour event action"""
    ),
    "quantity": _list("quantity qty orderquantity orderqty quantityordered units"),
}
CATALOGUE: Names = {
    "item": [*(name for name in _ITEMS if name.endswith("id")), "id", *_ITEMS, "iid"],
    "title": ["title", "name", *_TITLES, *_list("label movie film product book")],
    "categories": _list(
        """categories category genres genre tags tag categoryname productcategory class labels
        department categoryid"""
    ),
    "hidden": _list("hidden ishidden hide"),
    "description": _list(
        "description productdescription itemdescription desc summary overview synopsis plot"
    ),
    "expires": _list("expires expiresat"),
    "attributes": ["attributes"],
}
# The kinds that every recommender knows, the most telling first, and how exports spell them.
KINDS: Names = {
    "return": _list("return returned returns refund refunded"),
    "dislike": _list("dislike disliked thumbsdown thumbdown downvote hate notinterested"),
    "purchase": _list(
        "purchase purchased buy bought order ordered transaction sale ordercompleted"
    ),
    "cart": _list("cart addtocart addedtocart addcart cartadd basket addtobasket productadded"),
    "like": _list(
        """like liked thumbsup thumbup upvote fav favorite favourite addtofavorites wishlist
        addtowishlist bookmark"""
    ),
    "skip": _list("skip skipped impression noclick notclicked"),
    "view": _list(
        """view viewed click clicked clicks clk pv pageview viewitem itemview productview
        productviewed detailview"""
    ),
}
_RATED = _list("rating rate rated review")
# Taking something back is no view, and no dislike either.
_REMOVAL = re.compile(
    "remov|delet|cancel|abandon|^un(lik|fav|follow|subscr|bookmark|sav|star|wish)"
)
_SPELLED = {spelling: kind for kind, spellings in KINDS.items() for spelling in spellings}

# In a single event these names say too little: `score` may be a list's score, sent back.
_VAGUE = _list("overall score rate grade vote")
_FIELDS = {name: [name] for name in ("type", "placement", "variant", *CATALOGUE)}
_FIELDS |= {role: INTERACTIONS[role] for role in ("rating", "timestamp", "kind")}
_FIELDS |= {"user": _USERS, "item": _ITEMS}
_FIELD_OF = {
    name: (rank, field)
    for field, known in _FIELDS.items()
    for rank, name in enumerate(known)
    if name not in _VAGUE
}


def key(name: str) -> str:
    """`User-ID`, `userId`, `user_id:token` and `User ID (hashed)` are one name."""
    name = re.sub(r"(?<=.)(:.*|\(.*\)|\[.*\])$", "", unicodedata.normalize("NFKC", name[:200]))
    return re.sub(r"[\W_]", "", name).casefold()


def words(name: str) -> str:
    """`showTime` and `show_time` are both `show time`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name))).casefold()


def best(known: list[str], keys: Sequence[str]) -> str | None:
    """The likeliest known name, or else the only key that ends in a known id: `hashed_user_id`."""
    if found := next((name for name in known if name in keys), None):
        return found
    ids = tuple(name for name in known if name.endswith(("id", "sku")) and len(name) > 5)
    ending = [key for key in keys if key.endswith(ids)]
    return ending[0] if len(ending) == 1 else None


def known_kind(spelling: str) -> str | None:
    """`Add-To-Cart` is a cart, and the flag `is_click` is about views."""
    return _SPELLED.get(key(spelling).removeprefix("is"))


def kind(spelling: str) -> str:
    """The kind that an export means. `rating` adds nothing to a rating, so it is no kind."""
    if _REMOVAL.search(key(spelling)):
        return "skip"
    return "" if key(spelling) in _RATED else known_kind(spelling) or spelling


def field_named(name: str) -> tuple[int, str, str] | None:
    """For a name in an event: how unlikely it is, the field that it stands for, and the name."""
    found = _FIELD_OF.get(_cached_key(name)) if len(name) < 40 else None
    return found and (*found, name)


def field_value(field: str, name: str, value: Any) -> Any:
    """The value, or None if it shows that the name meant something else, as in `"time": 35`."""
    if _cached_key(name) == field or field not in ("timestamp", "kind"):
        return value
    if field == "timestamp":
        is_day = isinstance(value, int) and re.fullmatch(times.COMPACT, str(value))
        return str(value) if is_day else value if times.is_moment(str(value)) else None
    if not isinstance(value, str):
        return None
    named = kind(value) or None
    return named if named in KINDS or _cached_key(name) not in ("event", "action") else None


_cached_key = functools.lru_cache(1024)(key)
