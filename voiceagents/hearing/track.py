"""The last seconds of a stream of sound, addressed by the count of samples since it began."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

BLOCK = 256  # samples: 16 ms
KEPT = 112 * BLOCK


class Track:
    """It begins with silence, so there is always a past to read."""

    def __init__(self) -> None:
        self._samples: Floats = np.zeros(KEPT + KEPT // 2, np.float32)
        self._first = -KEPT
        self.end = 0

    def add(self, samples: NDArray[np.int16] | Floats) -> None:
        """At most half of `KEPT` at a time."""
        at = self.end - self._first
        if at + len(samples) > len(self._samples):
            self._samples[:KEPT] = self._samples[at - KEPT : at]
            self._first, at = self.end - KEPT, KEPT
        self._samples[at : at + len(samples)] = samples
        self.end += len(samples)

    def move_to(self, end: int) -> None:
        """Go back a little, to write again, or forward over silence."""
        if end > self.end:
            self._samples[:] = 0
            self._first = end - KEPT
        self.end = end

    def between(self, start: int, end: int) -> Floats:
        return self._samples[start - self._first : end - self._first]

    def last(self, count: int) -> Floats:
        return self.between(self.end - count, self.end)


def power(samples: Floats) -> float:
    return float(samples.dot(samples)) / len(samples)


def is_flat(samples: Floats) -> bool:
    """Silence or a fixed level, but for a click or a step."""
    return bool(np.count_nonzero(samples[1:] != samples[:-1]) < min(len(samples) / 8, BLOCK))


def block_powers(samples: Floats) -> Floats:
    blocks = samples.reshape(-1, BLOCK)
    powers: Floats = np.einsum("ij,ij->i", blocks, blocks) / BLOCK
    return powers
