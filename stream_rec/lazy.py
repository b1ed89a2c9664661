"""Names that a package imports on first use, because numba and DuckDB are slow to load."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def exports(package: str, **homes: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, given the submodule in which each name lives."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(homes[name], package), name)

    return find
