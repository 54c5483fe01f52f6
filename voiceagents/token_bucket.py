"""A rate limit."""

import time


class TokenBucket:
    """It starts at `burst`, and grows back to it at `per_second`."""

    def __init__(self, per_second: float, burst: float) -> None:
        self._per_second = per_second
        self._burst = self._left = burst
        self._at = time.monotonic()

    def spend(self, amount: float = 1.0) -> bool:
        before, self._at = self._at, time.monotonic()
        self._left = min(self._burst, self._left + (self._at - before) * self._per_second)
        if enough := amount <= self._left:
            self._left -= amount
        return enough
