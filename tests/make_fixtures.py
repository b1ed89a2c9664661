"""Writes the model file and the data folder of the present format, which later releases must open.

    python tests/make_fixtures.py

Run it when a format is released, and keep the files of the earlier formats.
"""

import json
import lzma
import shutil
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np

from stream_rec import Recommender
from stream_rec.events import Event
from stream_rec.replay.generate import Shape, generate

MODELS, FOLDERS = Path(__file__).parent / "engine/stored", Path(__file__).parent / "serve/fixtures"
LEARNED = 3_000  # events; the later ones judge the lists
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
    Event("cy", timestamp=TIME + 7, type="forget"),
    Event(type="item", item="alien", title="Alien 👽"),
]


def contents(rec):
    return {
        "histories": [
            [user, sorted(list(e[:3]) for e in rec.history(user))] for user in rec.users()
        ],
        "items": [[i.title, list(i.categories), i.hidden] for i in rec.items([1, 2, "new"])],
        "settings": [list(rec.settings.scale), rec.settings.liked_from, rec.settings.seed],
    }


def hits(rec, later):
    """How many of the later (user, item) pairs are in their user's top ten."""
    return sum(item in [entry.item for entry in rec.recommend(user)] for user, item in later)


def make_model(path):
    stream = generate(Shape(events=2 * LEARNED, users=250, items=200))
    rows = list(
        zip(*(stream[c].tolist() for c in ("user", "item", "rating", "timestamp")), strict=True)
    )
    rec, end = Recommender(scale=(0, 10), liked_from=7, seed=3), rows[LEARNED][3]
    for user, item, rating, time in rows[:LEARNED]:
        rec.learn_one(user, item, 2 * rating, time)
    rec.learn_one("ann", 3, None, end - 9)  # viewed, then rated
    rec.learn_one("ann", 3, 7.3, end - 8)
    rec.learn_one("ann", 4, 9, end - 7)  # rated, then unrated
    rec.unrate("ann", 4, end - 6)
    rec.learn_one("ann", 5, None, end - 5)
    rec.learn_one("erased", 6, 10, end - 4)
    rec.forget("erased")
    rec.set_item(1, title="Heat 🔥", categories=["Crime", "Drama"])
    rec.set_item(2, hidden=True)
    rec.set_item("new", title="Nobody has met it")
    rec.flush()
    rec.core.examples.count = 20  # examples would be most of the file
    rec.core.examples.forget(np.arange(len(rec.users()) + 1))
    rec.save(path)
    later = [row[:2] for row in rows[LEARNED:]]
    with zipfile.ZipFile(path) as archive:
        stem = MODELS / f"films-{json.loads(archive.read('stream-rec.json'))['format']}"
    stem.with_suffix(".rec.xz").write_bytes(lzma.compress(path.read_bytes()))
    expected = {"contents": contents(rec), "end": end, "later": later, "hits": hits(rec, later)}
    stem.with_suffix(".json.xz").write_bytes(lzma.compress(json.dumps(expected).encode()))


def make_folder(path):
    """As a killed server leaves it: a snapshot, a journal, and half a line after that."""
    from stream_rec.storage.folder import FORMAT, Folder

    model = Recommender(scale=(0, 10))
    model.apply(IN_SNAPSHOT)
    with closing(Folder(path, lambda: model)) as folder:
        folder.journal.append(IN_JOURNAL)
    with next(path.glob("journal-*")).open("ab") as journal:
        journal.write(b'0badc0de [{"user":"bo","item":"to')
    shutil.make_archive(str(FOLDERS / f"data-folder-{FORMAT}"), "zip", path)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make_model(Path(scratch, "model"))
        make_folder(Path(scratch, "folder"))
