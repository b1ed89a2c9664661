"""The journal gives back exactly what it acknowledged."""

import os

import pytest

from stream_rec.events import Event
from stream_rec.storage.journal import Journal

EVENTS = [Event("ann\n", item, 4.5, 1e9 + item) for item in range(6)]


def reopened(folder, since=0):
    journal = Journal(folder)
    return journal, [event for events in journal.recover(since) for event in events]


def written(folder, files=1):
    journal, _ = reopened(folder)
    for at in range(3):
        if 0 < at < files:
            journal.begin_file()
        journal.append(EVENTS[2 * at : 2 * at + 2])
    return sorted(folder.iterdir())


def test_it_resumes_from_any_position(tmp_path):
    written(tmp_path, files=3)
    for since in range(len(EVENTS) + 1):
        assert reopened(tmp_path, since)[1] == EVENTS[since:]


def test_a_write_torn_at_any_byte_is_dropped_whole_and_writing_goes_on(tmp_path):
    [path] = written(tmp_path)
    whole = path.read_bytes()
    last_line = whole.rindex(b"\n", 0, -1) + 1
    for cut in range(last_line, len(whole)):
        path.write_bytes(whole[:cut] + b"\0" * (cut % 2))
        journal, found = reopened(tmp_path)
        assert found == EVENTS[:4]
        journal.append(EVENTS[:1])
        assert reopened(tmp_path)[1] == EVENTS[:4] + EVENTS[:1]


def test_a_write_that_could_not_be_synced_does_not_come_back(tmp_path, monkeypatch):
    def fail(_):
        raise OSError("the disk failed")

    journal, _ = reopened(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(os, "fsync", fail)
        journal.append(EVENTS)
    assert (journal.end, reopened(tmp_path)[1]) == (0, [])


def test_damage_before_the_end_is_named_and_left_as_it_is(tmp_path):
    [path] = written(tmp_path)
    damaged = path.read_bytes().replace(b"4.5", b"1.5", 1)
    path.write_bytes(damaged)
    with pytest.raises(ValueError, match="bad line at byte 0"):
        reopened(tmp_path)
    assert path.read_bytes() == damaged


@pytest.mark.parametrize(("file", "gap"), [(0, "0 to 2"), (1, "2 to 4")])
def test_a_missing_file_is_named(tmp_path, file, gap):
    written(tmp_path, files=3)[file].unlink()
    with pytest.raises(ValueError, match=f"events {gap} are missing"):
        reopened(tmp_path)
