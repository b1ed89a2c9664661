"""The model's settings. Each has one name in Python, on a command and in the environment."""

import math
import os
from pkgutil import resolve_name
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from stream_rec.events import limits
from stream_rec.events.checks import InvalidField, Scale, check_kind
from stream_rec.events.kinds import HATED_BELOW, LOW_BELOW, LUKEWARM, RATING, WORTH

ENVIRONMENT_PREFIX = "STREAM_REC_"
LIKED_SHARE = 0.8
#: The default models without a blender. With one, the sequence network is trained too.
MODELS = ("item_neighbours", "user_neighbours", "svdpp", "embedding", "puresvd", "content")

# Settings are stored and read back, so they never hold `module:Class`, the form that is imported.
ModelName = Annotated[str, Meta(pattern="^[^:]+$")]
Worth = Annotated[float, Meta(ge=-limits.WORTH, le=limits.WORTH)]


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    scale: Annotated[Scale, Meta(description="Lowest and highest rating, such as 0,10.")] = (0, 5)
    liked_from: Annotated[
        float, Meta(description="Lowest rating that counts as liked (0.8 x the highest).")
    ] = math.nan
    seed: Annotated[int, Meta(ge=0, lt=2**32, description="Seed of every random draw.")] = 0
    blend: Annotated[
        bool, Meta(description="Train the LightGBM blender; false ranks by a fixed formula.")
    ] = True
    exclude_seen: Annotated[
        Literal["all", "rated", "none"],
        Meta(description="Which of a user's own items stay off their list: all, rated or none."),
    ] = "all"
    models: Annotated[
        tuple[ModelName, ...],
        Meta(description="The models that feed the blender: names, or module:Class for your own."),
    ] = (*MODELS, "sequence")
    stored_lists: Annotated[
        bool, Meta(description="Keep every list in Redis too, for ZRANGE in any language.")
    ] = True
    factors: Annotated[int, Meta(ge=1, le=1024, description="Width of the rating factors.")] = 16
    optimiser: Annotated[
        Literal["sgd", "momentum", "adagrad", "rmsprop", "adam"],
        Meta(description="How gradient steps are taken: sgd, momentum, adagrad, rmsprop or adam."),
    ] = "sgd"
    learning_rate: Annotated[
        float, Meta(gt=0, le=0.2, description="Size of an SGD step; other optimisers scale it.")
    ] = 0.08
    regularisation: Annotated[
        float, Meta(ge=0, le=1, description="L2 penalty on the rating factors, for each rating.")
    ] = 0.02
    kinds: Annotated[
        dict[str, Worth],
        Meta(description="What each kind of event is worth, such as purchase=10,play=2."),
    ] = msgspec.field(default_factory=WORTH.copy)
    control: Annotated[
        float, Meta(ge=0, le=1, description="Share of users who get trending, to compare with.")
    ] = 0.0
    forget_after: Annotated[
        float, Meta(ge=0, le=1e6, description="Days without an event that erase a user; 0: never.")
    ] = 0.0

    @classmethod
    def of(cls, **chosen: Any) -> "Settings":
        """Check the chosen settings; the environment and then the defaults supply the rest."""
        chosen = from_environment() | chosen
        values = {name: parse(name, value) for name, value in chosen.items() if value is not None}
        low, high = values.setdefault("scale", (0.0, 5.0))
        if not -math.inf < low < high < math.inf:
            raise InvalidField("scale", (low, high), "must be two numbers, the lower one first")
        liked_from = values.setdefault("liked_from", _default_liked_from(low, high))
        if not low <= liked_from <= high:
            raise InvalidField("liked_from", liked_from, f"must be from {low:g} to {high:g}")
        if not values.get("blend", True):
            values.setdefault("models", MODELS)
        return cls(**values)

    def worth(self, kind: str | None, rating: float | None = None) -> float:
        """Of an event with a kind, a rating or both. What counts against the item prevails.

        >>> [Settings.of().worth(*event) for event in [("cart",), (None, 5), ("cart", 1), ("?",)]]
        [3.0, 3.0, -3.0, 1.0]
        """
        of_kind = self.kinds.get(kind or "view", self.kinds["view"])
        if rating is None:
            return of_kind
        low, high = self.scale
        share, rated = (rating - low) / (high - low), self.kinds["like"]
        if rating < self.liked_from:
            rated = (
                self.kinds["dislike"]
                if share < HATED_BELOW
                else rated * LUKEWARM * (share >= LOW_BELOW)
            )
        both = [rated] if kind in (None, RATING) else [rated, of_kind]
        return min(both) if min(both) < 0 else max(both)


FIELDS = {field.name: field.type for field in msgspec.structs.fields(Settings)}


def stored(values: Any) -> dict[str, Any]:
    """Check settings that were read from a file or a server, so that using them imports nothing."""
    return msgspec.structs.asdict(msgspec.convert(values, Settings))


def from_environment() -> dict[str, Any]:
    found = {name: os.environ.get(ENVIRONMENT_PREFIX + name.upper()) for name in FIELDS}
    return {name: parse(name, text) for name, text in found.items() if text}


def parse(name: str, value: Any) -> Any:
    """Convert a value, or text such as `0,10` or `false`, to the type of the setting `name`."""
    if name not in FIELDS:
        raise InvalidField("setting", name, f"must be one of {', '.join(FIELDS)}")
    plain = value
    if isinstance(value, str) and name in ("scale", "models"):
        plain = [part.strip(" '\"") for part in value.strip("()[]").split(",") if part.strip()]
    if isinstance(value, str) and name == "kinds":
        pairs = (part.partition("=") for part in value.split(",") if part.strip())
        plain = {kind.strip(): worth.strip() for kind, _, worth in pairs}
    if name == "models" and isinstance(plain, list | tuple | type):
        plain = [_model_name(model) for model in ([plain] if isinstance(plain, type) else plain)]
    try:
        plain = msgspec.to_builtins(plain, enc_hook=lambda number: number.tolist())  # NumPy's
        plain = msgspec.convert(plain, FIELDS[name], strict=False)
    except (msgspec.ValidationError, AttributeError) as error:
        raise InvalidField(name, value, f"is not valid ({error})") from None
    return _with_default_kinds(plain) if name == "kinds" else plain


def _with_default_kinds(chosen: dict[str, float]) -> dict[str, float]:
    kinds = WORTH | {check_kind(kind, "kinds"): worth for kind, worth in chosen.items()}
    if len(kinds) > limits.KINDS or RATING in kinds:
        rule = f"must list at most {limits.KINDS} kinds, and not {RATING}: set like and dislike"
        raise InvalidField("kinds", chosen, rule)
    return kinds


def _model_name(model: Any) -> Any:
    """A class, or `module:Class` once imported, goes by the name `module.Class`."""
    if isinstance(model, str) and ":" in model:
        try:
            model = resolve_name(model)
        except (ImportError, AttributeError, ValueError) as error:
            rule = f"names a class that cannot be imported ({error}; is it on PYTHONPATH?)"
            raise InvalidField("models", model, rule) from error
    return class_name(model) if isinstance(model, type) else model


def class_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _default_liked_from(low: float, high: float) -> float:
    usual = round(LIKED_SHARE * high, 9)
    return usual if low < usual <= high else low + LIKED_SHARE * (high - low)
