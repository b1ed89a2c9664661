"""`stream-rec rebuild`."""

from contextlib import closing
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stream_rec.commands.options import with_settings
from stream_rec.storage.deployment import Deployment

if TYPE_CHECKING:  # it loads numba, so the work is imported once the flags are read
    from stream_rec.runtime.core import Core


@with_settings
def rebuild(
    chosen: dict[str, Any],
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A model file, which is replaced.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A data folder whose server has stopped.")
    ] = None,
    skip_damage: Annotated[
        bool, typer.Option("--skip-damage", help="Keep what can be read of a damaged journal.")
    ] = False,
) -> None:
    """Learn the stored histories again: of a model file, a data folder, or else Redis.

    Settings that are not given stay as they are. If it is interrupted, the old state stays whole.
    """
    if model and data:
        raise ValueError("give --model or --data, not both")
    if skip_damage and not data:
        raise ValueError("--skip-damage needs --data")
    if model:
        _report(model, _rebuild_file(model, chosen))
    elif data:
        _report(data, _rebuild_folder(data, chosen, skip_damage))
    else:
        resolve_name("stream_rec.consumers.upgrade:rebuild_redis")(Deployment.of(), chosen)


def _report(path: Path, core: "Core") -> None:
    users, items = len(core.state.users.rows), len(core.state.items.rows)
    print(f"Rebuilt {path}: {users:,} users and {items:,} items")


def _rebuild_file(path: Path, chosen: dict[str, Any]) -> "Core":
    from stream_rec.storage import model_file

    core = model_file.load(path, chosen)
    model_file.save(core, path)
    return core


def _rebuild_folder(path: Path, chosen: dict[str, Any], skip_damage: bool) -> "Core":
    from stream_rec.storage.folder import SNAPSHOT, Folder

    if not (path / SNAPSHOT).is_file():
        raise FileNotFoundError(f"{path} is not a data folder: it has no {SNAPSHOT}")
    with closing(Folder(path, chosen=chosen, skip_damage=skip_damage)) as folder:
        return folder.core
