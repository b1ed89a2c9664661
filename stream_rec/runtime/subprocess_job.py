"""Running a training job in a process of its own, which yields the processor to requests."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")
NICENESS = 5


def run_apart(job: Callable[[], T], stopping: threading.Event) -> T:
    """The process ends with its job, so a killed server leaves none behind for long."""
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, process_group=0) as process:
        assert process.stdin
        pickle.dump(job, process.stdin, pickle.HIGHEST_PROTOCOL)
        while not stopping.is_set():
            with suppress(subprocess.TimeoutExpired):
                answer, _ = process.communicate(timeout=0.1)
                if process.returncode:
                    raise OSError(f"the training process ended with status {process.returncode}")
                return pickle.loads(answer)
        process.kill()
    raise OSError("the server is stopping")


if __name__ == "__main__":
    if os.name == "posix":
        os.nice(NICENESS)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly if nobody takes the answer
    with suppress(EOFError, pickle.UnpicklingError):  # the server has gone
        pickle.dump(pickle.load(sys.stdin.buffer)(), sys.stdout.buffer)
