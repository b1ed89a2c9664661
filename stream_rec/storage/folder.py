"""A data folder: a snapshot of the model, and a journal of the events since."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import filelock
import msgspec

from stream_rec.events.checks import Id
from stream_rec.recommender import Recommender
from stream_rec.runtime import erasure
from stream_rec.runtime.rebuild import rebuild
from stream_rec.storage import model_file
from stream_rec.storage.journal import Journal
from stream_rec.storage.model_file import NewerFormat

FORMAT = 2
SNAPSHOT = "model.rec"


class Notes(msgspec.Struct):
    """What a snapshot says about its folder. It is saved among the model's extras."""

    format: int = FORMAT
    position: int = 0  # of the first journalled event that the model has not learned
    earlier: int = 0  # events that the model had learned when the folder was made


class Folder:
    """Locked from here until `close`. `new_model` is called only if the folder has no model.

    With `chosen` settings, even none, the histories are learned again.
    """

    def __init__(
        self,
        path: Path,
        new_model: Callable[[], Recommender] = Recommender,
        chosen: Mapping[str, Any] | None = None,
        skip_damage: bool = False,
    ) -> None:
        if path.is_file():
            raise ValueError(f"{path} is a file, not a data folder; a saved model goes in --model")
        path.mkdir(0o700, parents=True, exist_ok=True)
        self.path, self.journal = path, Journal(path)
        self._was_served = (path / "lock").exists()  # a snapshot that stands alone is a backup
        self._lock = filelock.FileLock(path / "lock", blocking=False, thread_local=False)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise OSError(f"{path} is in use by another stream-rec server") from None
        try:
            self._open(new_model, chosen)
            self._catch_up(chosen is not None, skip_damage)
        except BaseException:
            self.close()
            raise

    def save(self) -> None:
        self.core.extras = {"folder": msgspec.to_builtins(self.notes, str_keys=True)}
        model_file.save(self.core, self.path / SNAPSHOT)

    def close(self) -> None:
        self._lock.release()

    def _open(self, new_model: Callable[[], Recommender], chosen: Mapping[str, Any] | None) -> None:
        for draft in self.path.glob(f".{SNAPSHOT}.*"):  # of a save that was cut short
            draft.unlink()
        if (self.path / SNAPSHOT).exists():
            self.core = model_file.load(self.path / SNAPSHOT, chosen)
            self.notes = self._stored_notes()
        elif self.journal.start:
            raise ValueError(f"{self.path} has a journal, but its {SNAPSHOT} is missing")
        else:
            (model := new_model()).flush()
            self.core = model.core
            self.notes = Notes(earlier=self.core.engine.history.steps)
            self.core.ranker.versions.date()
            self.journal.begin_file()
            self.save()

    def _catch_up(self, rebuilding: bool, skip_damage: bool) -> None:
        """What was learned again replaces the snapshot in one step, once it holds the journal."""
        journal, notes, engine = self.journal, self.notes, self.core.engine
        since = notes.position
        undated: dict[Id, float] = {}  # format 1's erasures, and the stream's clock at each
        lines = journal.salvage(since) if skip_damage else journal.recover(since, self._was_served)
        for events in lines:
            self.core.apply(events, backlog=None)
            erased = (each for each in events if each.type == "forget" and each.timestamp is None)
            undated |= {each.user: engine.history.now for each in erased}
        for user, latest in undated.items():
            erasure.note_past(engine, user, min(latest, time.time()))
        if rebuilding and journal.end > notes.position:
            self.core = rebuild(self.core, self.core.settings)
        notes.position = journal.end
        if rebuilding or not model_file.is_current(self.path / SNAPSHOT, self.core):
            notes.format = FORMAT
            self.core.ranker.versions.date()
            self.save()
        if skip_damage:
            journal.replace()
        elif rebuilding:  # the journal may name users who were erased
            journal.drop_before(journal.begin_file())

    def _stored_notes(self) -> Notes:
        if not (stored := self.core.extras.get("folder")):
            raise ValueError(
                f"{self.path / SNAPSHOT} was not written by a server: "
                "start a new folder from it with --model"
            )
        if stored["format"] > FORMAT:
            raise NewerFormat(
                f"{self.path} has format {stored['format']}, and this release reads up to "
                f"{FORMAT}: upgrade stream-rec"
            )
        return msgspec.convert(stored, Notes, str_keys=True)
