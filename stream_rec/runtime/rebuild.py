"""Opening stored state of any released format, and learning it again under other settings.

The record is what callers gave: ids, histories, the catalogue, erasures, results, settings and
offsets. It is always kept. Models' tables, examples and blenders are derived from it. If any of
them no longer fits its name and layout, all are learned again from the histories, since examples
and blenders hold only for the tables that they came from. The old state is only ever read.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import asdict

from stream_rec.events.checks import InvalidField
from stream_rec.progress import Progress, progress_bar
from stream_rec.runtime import training
from stream_rec.runtime.core import Core
from stream_rec.settings import Settings, stored
from stream_rec.state.migration import Format1
from stream_rec.state.tables import Packed

FORMAT = 2
HISTORIES = ("history.cells", "history.log")
IDS = ("ids.users", "ids.items", "ids.erasures", "ids.tombstones", "history.kinds")
RECORD = (*IDS, *HISTORIES, "catalogue.", "erasures.", "results.", "turnover.")  # names' starts
TRAINED_ON = 500_000  # the latest events; before them no example is logged and no blender trained
LEAST_PART, PARTS = 250, 200  # a retrain that is due waits for the end of a part of the events


def header_of(core: Core) -> dict[str, Any]:
    """What is stored beside the arrays, as plain JSON."""
    settings = msgspec.to_builtins(core.settings)
    notes = {"extras": core.extras, "redated": core.redated.copy()}
    return {"format": FORMAT, "settings": settings} | notes | _shapes(core)


def fits(header: Mapping[str, Any], core: Core) -> bool:
    """Whether state with this header can go into the core as it is."""
    return all(header.get(part) == shape for part, shape in _shapes(core).items())


def restore(
    header: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray],
    progress: Progress | None = None,
    chosen: Mapping[str, Any] | None = None,
) -> Core:
    """With `chosen` settings, even none, all is learned again whether or not it fits."""
    settings = stored(header["settings"])
    if header["format"] == 1 and settings["models"] == Format1.DEFAULT_MODELS:
        settings["models"] = None  # today's, which depend on `blend`
    core = Core(changed(settings, chosen or {}))
    core.redated = header.get("redated", {})
    core.extras, rows = header["extras"], partial(Packed.stored, arrays)
    if header["format"] == 1:
        _put(core, Format1.KEPT, rows)
        core.apply(list(Format1(arrays).descriptions()))
        _learn(core, Format1(arrays).events(), progress)
    elif chosen is None and fits(header, core):
        _put(core, core.state.tables, rows)
        core.examples.restore(arrays)
        core.ranker.versions.restore(arrays)
    else:
        layouts = {name: header["tables"].get(name) for name in _record(core)}
        for name, layout in layouts.items():
            if layout not in (None, core.state.tables[name].layout):
                raise ValueError(f"its table {name} has a layout that no release has written")
        _relearn(core, [name for name in layouts if layouts[name]], rows, progress)
    return core


def rebuild(old: Core, settings: Settings, progress: Progress | None = None) -> Core:
    """A new core with the old one's record, and all else learned from it."""
    core = Core(changed(asdict(old.settings), asdict(settings)))
    core.extras, core.redated = old.extras, old.redated
    _relearn(core, _record(core), old.state.dump, progress)
    return core


def changed(settings: Mapping[str, Any], chosen: Mapping[str, Any]) -> Settings:
    """Stored settings, with the chosen ones in their place."""
    low, high = settings["scale"]
    if tuple(scale := chosen.get("scale", (low, high))) != (low, high):
        rule = f"must stay {low:g},{high:g}, on which the stored ratings were given. For another"
        raise InvalidField(
            "scale", scale, f"{rule} scale, start a new model from converted ratings"
        )
    return Settings.of(**{**settings, **chosen})


def _shapes(core: Core) -> dict[str, Any]:
    return {
        "tables": {name: table.layout for name, table in core.state.tables.items()},
        "features": core.ranker.builder.names,
        "examples": {name: str(array.dtype) for name, array in core.examples.dump()},
    }


def _record(core: Core) -> list[str]:
    return [name for name in core.state.tables if name.startswith(RECORD)]


def _put(core: Core, names: Iterable[str], rows: Callable[[str], Packed]) -> None:
    for name in names:
        packed = rows(name)
        core.state.restore(name, np.arange(len(packed.lengths)), packed)


def _relearn(
    core: Core, record: list[str], rows: Callable[[str], Packed], progress: Progress | None
) -> None:
    _put(core, record, rows)
    engine, users = core.engine, np.arange(core.state.users.count)
    engine.turnover.catch_up(users)  # a partition's checkpoint may be older than the last sweep
    events = engine.history.events(users.tolist())
    histories = {name: core.state.dump(name) for name in HISTORIES}
    for table in engine.history.tables.values():  # or every event would be taken for a resend
        table.clear(users)
    for item, entry in enumerate(engine.catalogue.values):
        for model in engine.models if entry else ():
            model.item_described(item)
    _learn(core, events, progress)
    _put(core, HISTORIES, histories.__getitem__)  # they count more repeats than they give back


def _learn(core: Core, events: np.ndarray, progress: Progress | None) -> None:
    """As the stream was learned: each blender starts from the one before it."""
    size = max(min(len(events), TRAINED_ON) // PARTS, LEAST_PART)
    with nullcontext(progress) if progress else progress_bar("Rebuilding") as advance:
        for start in range(0, len(events), size):
            advance(start, len(events))
            trains = len(events) - start <= TRAINED_ON
            core.learn(events[start : start + size], 0 if trains else None)
            is_due = training.is_due(core) or (core.settings.blend and start + size >= len(events))
            if trains and is_due and (outcome := training.job(core)()):
                core.ranker.versions.record(outcome)
        advance(len(events), len(events))
