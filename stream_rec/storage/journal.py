"""The events that a data folder has acknowledged, in order.

A position is a count of events. A file is named for the position at which it starts, and each
line is one write: a CRC-32 in hex, a space, and a JSON array of events. A line is on disk before
the next begins, so a crash can tear only the last one, which nobody was told had been stored.

A torn line looks like a damaged one. So the file `acknowledged` holds the position that writers
were last told of. It is never ahead of the lines, and only a power cut leaves it behind.
"""

import logging
import os
import tempfile
import zlib
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from stream_rec.events.schema import Event, encode
from stream_rec.storage.model_file import sync_folder

ACKNOWLEDGED = "acknowledged"
LEAST_ROOM = 64 * 1024  # bytes that a healthy disk has left

log = logging.getLogger(__name__)
_decode = msgspec.json.Decoder(list[Event]).decode


class Journal:
    """Call `recover` first. One writer at a time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.end = 0  # the position after the last event
        self._start = self._size = 0  # of the last file: its position, and its whole lines' bytes
        self._refused = 0  # bytes of the last write, if it failed

    @property
    def start(self) -> int:
        """The position of the oldest event that is kept."""
        return min(self._starts(), default=self.end)

    def recover(self, since: int, was_served: bool = False) -> Iterator[list[Event]]:
        """Yield the events from position `since` on, and stand ready to append after them."""
        starts, acknowledged, rest = self._starts(), self._acknowledged(), b""
        if was_served and not starts and acknowledged is None:
            raise self._damaged(f"its files are gone, with any event after the first {since:,}")
        self.end = min([since, *starts])
        for start in starts:
            if rest or start != self.end:
                raise self._damaged(self._lost(start, rest))
            self._start, self._size = start, 0
            with self._path(start).open("rb") as file:
                for line in file:
                    if not line.endswith(b"\n") or (events := _events(line)) is None:
                        rest = line + file.read()
                        break
                    yield events[max(since - self.end, 0) :]
                    self._size, self.end = self._size + len(line), self.end + len(events)
        # Format 1 noted no position. There, only what a killed process leaves passes for torn.
        torn = b"\n" not in rest[:-1] and (acknowledged is not None or not {*rest} & {*b"\0\n"})
        if self.end < (promised := max(since, acknowledged or 0)) or not torn:
            raise self._damaged(self._lost(promised, rest))
        if not starts:
            self.begin_file()
        elif rest:
            self._set_aside(rest)
        self._acknowledge(self.end)

    def salvage(self, since: int) -> Iterator[list[Event]]:
        """Yield every line that can be read and may hold events from position `since` on."""
        starts = self._starts()
        first = max((start for start in starts if start <= since), default=0)
        self.end = max(since, self._acknowledged() or 0, *starts)
        for start in starts[bisect_left(starts, first) :]:
            position, exact = start, True
            with self._path(start).open("rb") as file:
                for line in file:
                    if (events := _events(line.lstrip(b"\0"))) is None:
                        exact = False
                    else:
                        yield events[max(since - position, 0) * exact :]
                        position += len(events)
            self.end = max(self.end, position)

    def replace(self) -> None:
        """After `salvage` and a snapshot: go on in a new file, and keep the old ones aside."""
        for path in map(self._path, self._starts()):
            path.rename(path.with_name(f"damaged-{path.stem}-to-{self.end}.log"))
        self.begin_file()
        self._acknowledge(self.end)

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
            self._acknowledge(self.end + len(events))
        except OSError:
            self._refused = len(line)
            with suppress(OSError):
                os.truncate(path, self._size)
            raise
        self._size, self.end, self._refused = self._size + len(line), self.end + len(events), 0

    def check(self) -> None:
        """Raise the `OSError` that a write would. It changes nothing, so any thread may call it."""
        with (
            self._path(self._start).open("r+b"),
            tempfile.TemporaryFile(dir=self._folder) as probe,
        ):
            probe.seek(self._size)  # there may be a limit on the size of one file
            probe.write(os.urandom(max(self._refused, LEAST_ROOM)))  # zeros might be compressed
            probe.flush()
            if self._refused:
                os.fsync(probe.fileno())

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
                self._path(start).with_suffix(".torn").unlink(missing_ok=True)
                self._path(start).unlink()
                sync_folder(self._folder)

    def _acknowledged(self) -> int | None:
        with suppress(FileNotFoundError, ValueError):  # a power cut may leave it blank
            return int((self._folder / ACKNOWLEDGED).read_bytes())
        return None

    def _acknowledge(self, position: int) -> None:
        """Written in place, so that it needs no more room on the disk."""
        (path := self._folder / ACKNOWLEDGED).touch(0o600)
        with path.open("r+b") as file:
            file.write(b"%015d\n" % position)

    def _set_aside(self, torn: bytes) -> None:
        path = self._path(self._start)
        path.with_suffix(".torn").touch(0o600)
        with path.with_suffix(".torn").open("ab") as file:
            file.write(torn + b"\n")
        os.truncate(path, self._size)
        log.warning("%s ended in a write that was never acknowledged: moved to %s", path, file.name)

    def _starts(self) -> list[int]:
        return sorted(int(path.stem[8:]) for path in self._folder.glob("journal-[0-9]*.log"))

    def _path(self, start: int) -> Path:
        return self._folder / f"journal-{start:015}.log"

    def _lost(self, until: int, rest: bytes) -> str:
        bad = f"{self._path(self._start).name} has a bad line at byte {self._size:,}"
        missing = f"events {self.end:,} to {until:,} are missing"
        return ", and ".join([bad] * bool(rest) + [missing] * (until > self.end or not rest))

    def _damaged(self, how: str) -> ValueError:
        return ValueError(
            f"the journal in {self._folder} is damaged: {how}. Nothing was changed. Restore the "
            f"folder, or keep what can be read with `stream-rec rebuild --data {self._folder} "
            "--skip-damage`"
        )


def _events(line: bytes) -> list[Event] | None:
    """None unless the checksum holds. A copy through Windows may have ended the line in CRLF."""
    checksum, body = line[:9], line[9:].rstrip(b"\r\n")
    return _decode(body) if body and checksum == b"%08x " % zlib.crc32(body) else None
