"""The model file: a zip of a JSON header and plain arrays, written whole or not at all."""

import json
import os
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from stream_rec.events.checks import InvalidField
from stream_rec.runtime import rebuild
from stream_rec.runtime.core import Core
from stream_rec.runtime.rebuild import FORMAT
from stream_rec.state.state import State

HEADER = "stream-rec.json"
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)
Arrays = Iterable[tuple[str, np.ndarray]]


class NewerFormat(ValueError):
    """Written by a later release."""


def save(core: Core, path: str | Path) -> None:
    path = Path(path)
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            write(core, file)
            file.flush()
            os.fsync(file.fileno())
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
    sync_folder(path.parent)


def load(path: str | Path, chosen: Mapping[str, Any] | None = None) -> Core:
    """With `chosen` settings, even none, its histories are learned again."""
    with Path(path).open("rb") as file:
        return read(file, str(path), chosen)


def is_current(path: Path, core: Core) -> bool:
    """Whether the file gave this core as it was stored, with nothing learned again."""
    with zipfile.ZipFile(path) as archive:
        return rebuild.fits(json.loads(archive.read(HEADER)), core)


def write(core: Core, file: BinaryIO) -> None:
    """The same state always gives the same bytes."""
    arrays = chain(dump_tables(core.state), core.examples.dump(), core.ranker.versions.dump())
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER), json.dumps(rebuild.header_of(core)))
        for name, array in arrays:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read(file: BinaryIO, name: str, chosen: Mapping[str, Any] | None = None) -> Core:
    try:
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            header = json.loads(bytes(arrays[HEADER]))
            if header["format"] > FORMAT:
                raise NewerFormat(
                    f"{name} has format {header['format']}, and this release reads up to "
                    f"{FORMAT}: upgrade stream-rec"
                )
            return rebuild.restore(header, arrays, chosen=chosen)
    except (NewerFormat, InvalidField):
        raise
    except DAMAGE as error:
        raise ValueError(f"{name} cannot be read as a stream-rec model: {error}") from error


def dump_tables(state: State) -> Arrays:
    for name in state.tables:
        packed = state.dump(name)
        yield f"tables/{name}/lengths", packed.lengths
        yield f"tables/{name}/data", packed.data


def sync_folder(folder: Path) -> None:
    """A rename is durable only once its folder is."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
