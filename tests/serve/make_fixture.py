"""Writes the data folder of the current format that every later release must open.

    python tests/serve/make_fixture.py

Run it once when a format is released, and keep the archives of the earlier ones.
"""

import shutil
import tempfile
from contextlib import closing
from pathlib import Path

from stream_rec import Recommender
from stream_rec.events import Event
from stream_rec.storage.folder import FORMAT, Folder

FIXTURES = Path(__file__).with_name("fixtures")
TIME = 1_700_000_000.0
IN_SNAPSHOT = [
    Event(type="item", item="heat", title="Heat", categories=["Crime"]),
    Event("ann", "heat", 9.0, TIME),
    Event("ann", 7, 3.0, TIME + 1),
    Event("bo", "heat", 10.0, TIME + 2),
    Event("cy", "up", 8.0, TIME + 3),
]
IN_JOURNAL = [
    Event("bo", "alien", 8.0, TIME + 4),
    Event("bo", "up", None, TIME + 5),
    Event("ann", 7, timestamp=TIME + 6, type="unrate"),
    Event("cy", type="forget"),
    Event(type="item", item="alien", title="Alien 👽"),
]


def make(path):
    """As a killed server leaves it: a snapshot, a journal, and half a line after that."""
    model = Recommender(scale=(0, 10))
    model.apply(IN_SNAPSHOT)
    with closing(Folder(path, lambda: model)) as folder:
        folder.journal.append(IN_JOURNAL)
    with next(path.glob("journal-*")).open("ab") as journal:
        journal.write(b'0badc0de [{"user":"bo","item":"to')


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(scratch))
        print(shutil.make_archive(str(FIXTURES / f"data-folder-{FORMAT}"), "zip", scratch))
