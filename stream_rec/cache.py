"""Where compiled kernels and downloads are kept."""

import functools
import tempfile
from pathlib import Path

_scratch = functools.cache(tempfile.TemporaryDirectory)  # the cache keeps it until the exit


def writable(folder: Path) -> Path:
    """The folder, or where that cannot be written, one that lasts as long as the process."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return Path(_scratch().name)
    return folder
