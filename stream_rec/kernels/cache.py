"""Where compiled kernels are kept between runs.

numba misses a change to a function that a kernel calls in another file. So a module's kernels go
in a folder that is named for its source and for the source of the modules that it imports.
"""

import functools
import hashlib
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numba
from numba.core.caching import UserProvidedCacheLocator
from platformdirs import user_cache_path

from stream_rec.cache import writable

_PACKAGE = Path(__file__).parents[1]
# An import, or a `module:Class` by which the registry names a model.
_IMPORT = re.compile(r"stream_rec\.((?:kernels|models|ranking|state)[\w.]*)(?: import (.*)|:)")


class Locator(UserProvidedCacheLocator):
    def __init__(self, py_func: object, py_file: str) -> None:
        super().__init__(py_func, py_file)
        self._cache_path = str(_folder() / _fingerprint(Path(py_file)))

    @classmethod
    def from_function(cls, py_func: object, py_file: str) -> "Locator":
        return cls(py_func, py_file)


@contextmanager
def located() -> Iterator[None]:
    """Functions that are decorated in this context use `Locator`. Other users of numba do not."""
    theirs = numba.config.CACHE_LOCATOR_CLASSES
    numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}.Locator"
    try:
        yield
    finally:
        numba.config.CACHE_LOCATOR_CLASSES = theirs


@functools.cache
def announce_compiling() -> None:
    """Explain a first run's pause, once."""
    if not any((_folder() / _fingerprint(_PACKAGE / "state" / "history.py")).glob("*.nbi")):
        print("stream-rec: compiling its kernels, which takes a while.", file=sys.stderr)


@functools.cache
def _folder() -> Path:
    return writable(Path(numba.config.CACHE_DIR or user_cache_path("stream-rec")) / "kernels")


@functools.cache
def _fingerprint(module: Path) -> str:
    reached = [module]
    for path in reached:
        reached += [each for each in _imports(path) if each not in reached]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in reached)).hexdigest()
    return f"{module.stem}-{digest[:16]}"


@functools.cache
def _imports(module: Path) -> list[Path]:
    """The files of the packages with kernels that a module imports, or imports names from."""
    found: list[Path] = []
    for source, names in _IMPORT.findall(module.read_text("utf-8")):
        home = _PACKAGE.joinpath(*source.split("."))
        found += [home.with_suffix(".py"), *(home / f"{name}.py" for name in names.split(", "))]
    return [path for path in dict.fromkeys(found) if path.is_file()]
