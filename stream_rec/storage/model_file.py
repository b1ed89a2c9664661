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

import msgspec
import numpy as np

from stream_rec.runtime.core import Core
from stream_rec.settings import Settings, stored
from stream_rec.state.state import State
from stream_rec.state.tables import Packed

FORMAT = 1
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


def load(path: str | Path) -> Core:
    with Path(path).open("rb") as file:
        return read(file, str(path))


def write(core: Core, file: BinaryIO) -> None:
    """The same state always gives the same bytes."""
    settings, tables = msgspec.to_builtins(core.settings), layouts(core.state)
    header = {"format": FORMAT, "settings": settings, "tables": tables, "extras": core.extras}
    arrays = chain(dump_tables(core.state), core.examples.dump(), core.ranker.versions.dump())
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER), json.dumps(header))
        for name, array in arrays:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read(file: BinaryIO, name: str) -> Core:
    try:
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            header = json.loads(bytes(arrays[HEADER]))
            if header["format"] > FORMAT:
                raise NewerFormat(
                    f"{name} has format {header['format']}, and this release reads up to "
                    f"{FORMAT}: upgrade stream-rec"
                )
            return restore(header, arrays)
    except NewerFormat:
        raise
    except DAMAGE as error:
        raise ValueError(f"{name} cannot be read as a stream-rec model: {error}") from error


def restore(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Core:
    core = Core(Settings.of(**stored(header["settings"])))
    if header["tables"] != layouts(core.state):
        raise ValueError("its tables are not those of the models that it names")
    restore_tables(core.state, arrays)
    core.examples.restore(arrays)
    core.ranker.versions.restore(arrays)
    core.extras = header["extras"]
    return core


def layouts(state: State) -> dict[str, str]:
    return {name: table.layout for name, table in state.tables.items()}


def dump_tables(state: State) -> Arrays:
    for name, table in state.tables.items():
        packed = table.dump(np.arange(state.count(table.owner)))
        yield f"tables/{name}/lengths", packed.lengths
        yield f"tables/{name}/data", packed.data


def restore_tables(state: State, arrays: Mapping[str, np.ndarray]) -> None:
    for name in state.tables:
        packed = Packed(arrays[f"tables/{name}/lengths"], arrays[f"tables/{name}/data"])
        state.restore(name, np.arange(len(packed.lengths)), packed)


def sync_folder(folder: Path) -> None:
    """A rename is durable only once its folder is."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
