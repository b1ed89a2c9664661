"""The journal gives back exactly what it acknowledged."""

import os
from itertools import chain

import pytest

from stream_rec.events import Event
from stream_rec.storage.journal import ACKNOWLEDGED, Journal

EVENTS = [Event("ann\n", item, 4.5, 1e9 + item) for item in range(6)]


def reopened(folder, since=0):
    journal = Journal(folder)
    return journal, [event for events in journal.recover(since) for event in events]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def written(folder, files=1):
    journal, _ = reopened(folder)
    for at in range(3):
        if 0 < at < files:
            journal.begin_file()
        journal.append(EVENTS[2 * at : 2 * at + 2])
    return sorted(folder.glob("*.log"))


def test_it_resumes_from_any_position(tmp_path):
    written(tmp_path, files=3)
    for since in range(len(EVENTS) + 1):
        assert reopened(tmp_path, since)[1] == EVENTS[since:]


@pytest.mark.parametrize("padding", [b"", b"\0\0"], ids=["kill", "power cut"])
def test_a_write_torn_at_any_byte_is_set_aside_and_writing_goes_on(tmp_path, padding):
    journal, _ = reopened(tmp_path)
    journal.append(EVENTS[:4])
    [path], before = tmp_path.glob("*.log"), contents(tmp_path)
    journal.append(EVENTS[4:])
    line = path.read_bytes()[len(before[path.name]) :]
    for cut in range(1, len(line)):
        (tmp_path / ACKNOWLEDGED).write_bytes(before[ACKNOWLEDGED])
        path.write_bytes(before[path.name] + line[:cut] + padding)
        journal, found = reopened(tmp_path)
        assert found == EVENTS[:4]
        assert path.with_suffix(".torn").read_bytes().endswith(line[:cut] + padding + b"\n")
        journal.append(EVENTS[:1])
        assert reopened(tmp_path)[1] == EVENTS[:4] + EVENTS[:1]
    journal.drop_before(journal.begin_file())
    assert not any(b"ann" in content for content in contents(tmp_path).values())


def test_a_write_that_could_not_be_synced_does_not_come_back(tmp_path, monkeypatch):
    def fail(_):
        raise OSError("the disk failed")

    journal, _ = reopened(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(os, "fsync", fail)
        journal.append(EVENTS)
    assert (journal.end, reopened(tmp_path)[1]) == (0, [])


def _with_bad_lines(whole, which):
    lines = whole.splitlines(keepends=True)
    lines[which] = [line.replace(b"4.5", b"1.5") for line in lines[which]]
    return b"".join(lines)


DAMAGE = {
    "the first line": lambda whole: _with_bad_lines(whole, slice(1)),
    "the last line": lambda whole: _with_bad_lines(whole, slice(-1, None)),
    "the last lines": lambda whole: _with_bad_lines(whole, slice(1, None)),
    "a zeroed end": lambda whole: whole[:-200] + bytes(200),
}


@pytest.mark.parametrize("format", [1, 2])
@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_named_and_left_as_it_is(tmp_path, damage, format):
    [path] = written(tmp_path)
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    if format == 1:
        (tmp_path / ACKNOWLEDGED).unlink()
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=f"{path.name} has a bad line at byte"):
        reopened(tmp_path)
    assert contents(tmp_path) == before


def test_acknowledged_events_that_are_cut_off_or_gone_are_missed(tmp_path):
    [path] = written(tmp_path)
    for length, gap in [(path.stat().st_size - 9, "4 to 6"), (0, "0 to 6")]:
        os.truncate(path, length)
        with pytest.raises(ValueError, match=f"events {gap} are missing"):
            reopened(tmp_path)
    path.unlink()
    with pytest.raises(ValueError, match="events 0 to 6 are missing"):
        reopened(tmp_path)


def test_salvage_keeps_the_lines_around_the_damage_and_the_damaged_file(tmp_path):
    [path] = written(tmp_path)
    path.write_bytes(damaged := _with_bad_lines(path.read_bytes(), slice(1, 2)))
    journal = Journal(tmp_path)
    assert [*chain(*journal.salvage(1))] == EVENTS[1:2] + EVENTS[4:]
    journal.replace()
    journal.append(EVENTS[:1])
    assert reopened(tmp_path, len(EVENTS))[1] == EVENTS[:1]
    assert damaged in contents(tmp_path).values()


def test_line_ends_may_be_crlf(tmp_path):
    written(tmp_path, files=2)
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    journal, found = reopened(tmp_path)
    journal.append(EVENTS[:1])
    assert (found, reopened(tmp_path)[1]) == (EVENTS, EVENTS + EVENTS[:1])


@pytest.mark.parametrize(("file", "gap"), [(0, "0 to 2"), (1, "2 to 4")])
def test_a_missing_file_is_named(tmp_path, file, gap):
    written(tmp_path, files=3)[file].unlink()
    with pytest.raises(ValueError, match=f"events {gap} are missing"):
        reopened(tmp_path)
