"""Running a training job in a process of its own, which yields the processor to requests."""

import asyncio
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

from stream_rec.ranking.training import Outcome

Job = Callable[[], Outcome | None]
NICENESS = 5


async def run_apart(job: Job) -> Outcome | None:
    """The process ends with its job, so a killed server leaves none behind for long."""
    command = [sys.executable, "-P", "-m", __name__]
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, process_group=0)
    try:
        return await asyncio.to_thread(_exchange, process, job)
    finally:
        process.kill()


def _exchange(process: "subprocess.Popen[bytes]", job: Job) -> Outcome | None:
    assert process.stdin
    with process:
        pickle.dump(job, process.stdin, pickle.HIGHEST_PROTOCOL)
        answer, _ = process.communicate()
    if process.returncode:
        raise OSError(f"the training process ended with status {process.returncode}")
    return pickle.loads(answer)


if __name__ == "__main__":
    if os.name == "posix":
        os.nice(NICENESS)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly if nobody takes the answer
    with suppress(EOFError, pickle.UnpicklingError):  # the server has gone
        pickle.dump(pickle.load(sys.stdin.buffer)(), sys.stdout.buffer)
