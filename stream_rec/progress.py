"""Showing how far a long job has come."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

#: Is told how many are done, and how many there are.
Progress = Callable[[int, int], None]

_REDRAW_SECONDS = 0.1
_LOG_SECONDS = 10


@contextmanager
def progress_bar(job: str = "Replaying", unit: str = "events") -> Iterator[Progress]:
    """A bar on stderr, or a line now and then if that is a log."""
    from rich import progress  # slow to load, and few runs need it
    from rich.console import Console

    console = Console(stderr=True, highlight=False)
    live = console.is_terminal
    pause = _REDRAW_SECONDS if live else _LOG_SECONDS
    columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
    bar = progress.Progress(
        *columns, console=console, transient=True, auto_refresh=False, disable=not live
    )
    task, due = bar.add_task(job, total=None), 0.0

    def advance(done: int, total: int) -> None:
        nonlocal due
        if total and (now := time.monotonic()) >= due:
            due = now + pause
            bar.update(task, completed=done, total=total, refresh=live)
            if not live:
                console.print(f"{job}: {done / total:.0%} of {total:,} {unit}")

    if live:
        bar.start()
    try:
        yield advance
    finally:
        if live:
            bar.stop()
