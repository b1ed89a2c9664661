"""How to read a file, and the flags that say so on every command that reads one."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option

from stream_rec.commands.options import with_parameters

from .. import reader  # which loads its modules on first use

Source = Annotated[str, Argument(help="A file or folder of events, or a name such as ml-100k.")]
Items = Annotated[
    str | None, Option(metavar="FILE", help="A catalogue: item, title, categories, attributes.")
]
Text = str | None
_WORTH = re.compile(r"=\s*-?[\d.]+\s*$")


class Reading(NamedTuple):
    """What the user has said about their files. The reader works out the rest."""

    columns: Annotated[
        Text, Option(help="Which column is which: user,item,-,timestamp or user=Kunde,kind=3.")
    ] = None
    kinds: Annotated[
        Text, Option(help="The file's kinds, as 0=view,1=purchase; their worth, as purchase=10.")
    ] = None
    unrated: Annotated[Text, Option(help="The rating that means not rated, or none.")] = None
    date_order: Annotated[Text, Option(help="How to read 01/02/20: dmy, mdy or ymd.")] = None
    encoding: Annotated[Text, Option(help="Such as cp1252, if it is detected wrongly.")] = None
    integer_ids: Annotated[bool, Option("--integer-ids", help="Read the id 17.0 as 17.")] = False

    def ratings(self, source: str, chosen: dict[str, Any]) -> "reader.RatingsFile":
        """Read events under the `chosen` settings. A kind that these list keeps its spelling."""
        kinds = [f"{kind}={kind}" for kind in chosen.get("kinds", ())]
        how: dict[str, Any] = self._asdict() | {"kinds": ",".join([*kinds, self.kinds or ""])}
        return reader.read_ratings(source, scale=chosen.get("scale"), **how)

    def items(self, source: str, of: "reader.RatingsFile | None" = None) -> dict[str, Any]:
        how: Any = {name: getattr(self, name) for name in ("encoding", "integer_ids", "date_order")}
        return reader.read_items(source, of=of, **how)


def with_reading(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each field of `Reading`, which its parameter `reading` receives.

    The setting `kinds` has the same flag, so pairs such as `purchase=10` are passed on to it.
    """
    own = {n: p for n, p in inspect.signature(command).parameters.items() if n != "reading"}
    flags = inspect.signature(Reading).parameters

    @functools.wraps(command)
    def run(**options: Any) -> None:
        reading = Reading(**{name: options.pop(name) for name in flags})
        if "kinds" in own:
            pairs = (reading.kinds or "").split(",")
            options["kinds"] = ",".join(filter(_WORTH.search, pairs)) or None
            reading = reading._replace(kinds=",".join(p for p in pairs if not _WORTH.search(p)))
        command(reading=reading, **options)

    return with_parameters(run, (own | flags).values())
