"""The events that a data folder has acknowledged, in order.

A position is a count of events. A file is named for the position at which it starts, and each
line is one write: a CRC-32 in hex, a space, and a JSON array of events. A line is on disk before
the next begins, so a crash can tear only the last one, which nobody was told had been stored.
"""

import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from stream_rec.events.schema import Event, encode
from stream_rec.storage.model_file import sync_folder

_decode = msgspec.json.Decoder(list[Event]).decode


class Journal:
    """Call `recover` first. One writer at a time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.end = 0  # the position after the last event
        self._start = self._size = 0  # of the last file: its position, and its whole lines' bytes

    @property
    def start(self) -> int:
        """The position of the oldest event that is kept."""
        return min(self._starts(), default=self.end)

    def recover(self, since: int) -> Iterator[list[Event]]:
        """Yield the events from position `since` on, and stand ready to append after them."""
        starts = self._starts()
        self.end = min([since, *starts])
        for start in starts:
            if start != self.end:
                raise self._damaged(f"events {self.end:,} to {start:,} are missing")
            for events in self._read(start):
                yield events[max(since - self.end, 0) :]
                self.end += len(events)
        if self.end < since:
            raise self._damaged(f"it ends at event {self.end:,}, and the model at {since:,}")
        if not starts:
            self.begin_file()

    def append(self, events: Sequence[Event]) -> None:
        """Return once the events are on disk. After an `OSError` none of them counts."""
        body, path = encode(events), self._path(self._start)
        line = b"%08x %b\n" % (zlib.crc32(body), body)
        try:
            with path.open("r+b") as file:
                file.seek(self._size)
                file.truncate()
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            with suppress(OSError):
                os.truncate(path, self._size)
            raise
        self._size += len(line)
        self.end += len(events)

    def begin_file(self) -> int:
        """Send later events to a new file, and return the position at which it starts."""
        self._path(self.end).touch(0o600)
        self._start, self._size = self.end, 0
        sync_folder(self._folder)
        return self.end

    def drop_before(self, position: int) -> None:
        """Delete what came before the file that starts at `position`, oldest first."""
        for start in self._starts():
            if start < position:
                self._path(start).unlink()
                sync_folder(self._folder)

    def _read(self, start: int) -> Iterator[list[Event]]:
        self._start, self._size, torn = start, 0, False
        path = self._path(start)
        with path.open("rb") as file:
            for line in file:
                checksum, body = line[:9], line[9:-1]
                if checksum != b"%08x " % zlib.crc32(body) or not body:
                    torn = True
                elif torn:
                    raise self._damaged(f"{path.name} has a bad line at byte {self._size:,}")
                else:
                    self._size += len(line)
                    yield _decode(body)
        if torn and start == self._starts()[-1]:
            os.truncate(path, self._size)

    def _starts(self) -> list[int]:
        return sorted(int(path.stem[8:]) for path in self._folder.glob("journal-[0-9]*.log"))

    def _path(self, start: int) -> Path:
        return self._folder / f"journal-{start:015}.log"

    def _damaged(self, how: str) -> ValueError:
        return ValueError(
            f"the journal in {self._folder} is damaged: {how}. Restore the folder, or move its "
            "journal files away to go on from the last snapshot"
        )
