"""Clocks for the benchmarks that run in one process."""

import time

import numpy as np


def seconds(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def median_seconds(ask, users):
    return np.median([seconds(ask, user) for user in users])


def markdown(rows):
    """A table whose first row is its header."""
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])
