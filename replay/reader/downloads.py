"""MovieLens by name: downloaded from its publisher once, and verified."""

import os
import re
from pathlib import Path

import platformdirs

from stream_rec.cache import writable

PUBLISHER = "https://files.grouplens.org/datasets/movielens"
# Where no MD5 is pinned, the one that the publisher keeps beside the archive is used.
ARCHIVES = {
    "ml-100k": "0e33842e24a9c977be4e0107933c0723",
    "ml-1m": "c4d9eecfca2ab87c1945afe126590906",
    **dict.fromkeys(("ml-10m", "ml-20m", "ml-25m", "ml-32m", "ml-latest-small", "ml-latest")),
}
_TIMEOUT = 30  # seconds of silence


def fetch(name: str) -> Path:
    """Return the archive's path in the cache. Only a verified download is ever put there."""
    cache = Path(os.environ.get("STREAM_REC_CACHE") or platformdirs.user_cache_dir("stream-rec"))
    archive = cache / "datasets" / f"{name}.zip"
    if not os.access(archive, os.R_OK):
        archive = writable(archive.parent) / archive.name
    if archive.exists():
        return archive
    import pooch  # slow to import, and seldom needed

    url = f"{os.environ.get('STREAM_REC_MOVIELENS_URL', PUBLISHER).rstrip('/')}/{archive.name}"
    try:
        checksum = ARCHIVES[name] or _published_checksum(url)
        downloader = pooch.HTTPDownloader(timeout=_TIMEOUT)
        pooch.retrieve(url, f"md5:{checksum}", archive.name, archive.parent, downloader=downloader)
    except OSError as error:
        raise OSError(f"cannot download {url} ({error}); fetch it and pass its path") from None
    return archive


def _published_checksum(url: str) -> str:
    from urllib.request import urlopen

    with urlopen(f"{url}.md5", timeout=_TIMEOUT) as answer:
        found = re.search(rb"\b[0-9a-f]{32}\b", answer.read(1024))
    if not found:
        raise ValueError(f"{url}.md5 holds no checksum; fetch the archive and pass its path")
    return found.group().decode()
