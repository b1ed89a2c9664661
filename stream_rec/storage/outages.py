"""What Kafka and Redis share when they fail: how long to wait, and when waiting cannot help."""

import logging
import threading
import time
from collections.abc import Callable

WORKER_TIMEOUT = 30.0  # seconds that a learner, a trainer or an export waits for an answer
RETRY_SECONDS = 1.0

log = logging.getLogger(__name__)


class AccessDenied(ConnectionError):
    """A service refuses the login, or the login lacks a right."""


def wait_for_services(attempt: Callable[[], object], stopping: threading.Event) -> bool:
    """Repeat a process's first step until it succeeds. False if the process is stopped first."""
    while not stopping.is_set():
        try:
            attempt()
        except AccessDenied:
            raise
        except ConnectionError as error:
            log.warning("waiting for %s", error)
            stopping.wait(RETRY_SECONDS)
        else:
            return True
    return False


def until(done: Callable[[], bool], timeout: float) -> bool:
    """Ask, ever less often, until the answer is yes or the time is up."""
    start = time.monotonic()
    while not done():
        waited = time.monotonic() - start
        if waited >= timeout:
            return False
        time.sleep(min(0.0005 + waited / 8, 0.05, timeout - waited))
    return True
