"""Rationing work that may be left out."""

import time


class Budget:
    """A token bucket: it gains `rate` a second, and holds at most `most`."""

    def __init__(self, rate: float, most: float) -> None:
        self._rate, self._most = rate, most
        self._left, self._at = most, time.monotonic()

    def left(self) -> float:
        now = time.monotonic()
        self._left, self._at = min(self._left + self._rate * (now - self._at), self._most), now
        return self._left

    def spend(self, amount: float) -> None:
        """It may go into debt, by as much as it can hold."""
        self._left = max(self.left() - amount, -self._most)

    def seconds_in_debt(self) -> float:
        return max(-self.left(), 0) / self._rate
