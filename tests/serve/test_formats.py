"""Data folders of released formats, as make_fixtures.py wrote them, and `rebuild --data`."""

import shutil
from contextlib import closing

import pytest
from make_fixtures import FOLDERS

from stream_rec import Recommender
from stream_rec.commands.rebuild import rebuild
from stream_rec.events import Event
from stream_rec.settings import FIELDS
from stream_rec.storage.folder import FORMAT, SNAPSHOT, Folder
from stream_rec.storage.journal import Journal


def unpack(path, format=FORMAT):
    shutil.unpack_archive(FOLDERS / f"data-folder-{format}.zip", path)


def opened(path):
    with closing(Folder(path, None)) as folder:
        return Recommender.of(folder.core)


def run_rebuild(**flags):
    rebuild(**dict.fromkeys(FIELDS) | {"assignments": None} | flags)


def assert_whole(model):
    assert (model.settings.scale, model.users()) == ((0, 10), ["ann", "bo"])
    assert [rated[:2] for rated in model.history("ann")] == [("heat", 9)]
    assert [rated[:2] for rated in model.history("bo")] == [
        ("heat", 10),
        ("alien", 8),
        ("up", None),
    ]
    assert [item.title for item in model.items(["heat", "alien"])] == ["Heat", "Alien 👽"]
    assert {"alien", "up"} <= {entry.item for entry in model.recommend("ann")}


@pytest.mark.parametrize("format", range(1, FORMAT + 1))
def test_a_folder_of_every_released_format_opens_and_is_upgraded_once(tmp_path, format):
    unpack(tmp_path, format)
    assert_whole(opened(tmp_path))
    upgraded = (tmp_path / SNAPSHOT).stat()
    assert_whole(opened(tmp_path))
    assert (tmp_path / SNAPSHOT).stat().st_ino == upgraded.st_ino
    assert Recommender.load(tmp_path / SNAPSHOT).core.extras["folder"]["format"] == FORMAT


@pytest.mark.parametrize("format", range(1, FORMAT + 1))
def test_rebuild_takes_in_the_journal_and_waits_for_the_server(tmp_path, format):
    unpack(tmp_path, format)
    run_rebuild(data=tmp_path, factors="4")
    assert_whole(Recommender.load(tmp_path / SNAPSHOT))
    with closing(Folder(tmp_path, None)) as folder:
        assert folder.core.settings.factors == 4
        with pytest.raises(OSError, match="in use"):
            run_rebuild(data=tmp_path)


def test_a_damaged_folder_goes_on_only_when_told_to(tmp_path):
    unpack(tmp_path)
    [journal] = tmp_path.glob("journal-*")
    journal.write_bytes(b"noise\n" + journal.read_bytes())
    for attempt in (opened, lambda path: run_rebuild(data=path)):
        with pytest.raises(ValueError, match=r"bad line at byte 0.*--skip-damage"):
            attempt(tmp_path)
    run_rebuild(data=tmp_path, skip_damage=True)
    assert_whole(opened(tmp_path))


def test_a_snapshot_alone_is_a_backup(tmp_path):
    unpack(tmp_path / "old")
    run_rebuild(data=tmp_path / "old")
    (tmp_path / "new").mkdir()
    shutil.copy(tmp_path / "old" / SNAPSHOT, tmp_path / "new")
    assert_whole(opened(tmp_path / "new"))


def test_a_released_folder_whose_journal_is_gone_is_damaged(tmp_path):
    unpack(tmp_path, 1)
    next(tmp_path.glob("journal-*")).unlink()
    for _ in range(2):
        with pytest.raises(ValueError, match=r"files are gone.*--skip-damage"):
            opened(tmp_path)
    run_rebuild(data=tmp_path, skip_damage=True)
    assert opened(tmp_path).settings.scale == (0, 10)


def test_an_erasure_in_a_released_journal_holds_and_leaves_no_name_after_a_rebuild(tmp_path):
    unpack(tmp_path, 1)
    journal, rating = Journal(tmp_path), Event("zebedee", "heat", 5.0, 1e9)
    list(journal.recover(0))
    journal.append([rating, Event("zebedee", type="forget")])
    run_rebuild(data=tmp_path)
    assert not any(b"zebedee" in path.read_bytes() for path in tmp_path.iterdir())
    (model := opened(tmp_path)).apply([rating])
    assert_whole(model)
