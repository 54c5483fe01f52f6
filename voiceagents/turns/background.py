"""How loud the sound behind the caller is, and whether it is people talking."""

import math
from collections import deque
from collections.abc import Collection
from typing import NamedTuple

# In decibels, to stand out.
ABOVE = 4.0  # its higher peaks
MOST_ABOVE = 9.0  # its usual ones

DRIFT = 3.0  # decibels a second, at which the floor may rise

# In blocks.
MEMORY = 16
HOLD = 16  # for which other people are expected to go on after a pause


class Block(NamedTuple):
    """About a syllable of the line. Levels are in decibels, with full scale at 90."""

    peak: float = 0.0
    clear: bool = False
    """The VAD was sure of a voice."""
    admitted: bool = False
    """Some of it was taken for the caller."""


class Estimate(NamedTuple):
    bar: float = -math.inf
    """What stands out from it."""
    level: float = -math.inf
    """Its usual peaks."""
    talks: bool = False


def estimate(blocks: Collection[Block]) -> Estimate:
    peaks = sorted(block.peak for block in blocks)
    usual, higher = peaks[(len(peaks) - 1) // 2], peaks[(len(peaks) - 1) * 9 // 10]
    voiced = sum(block.clear and block.peak <= usual + MOST_ABOVE for block in blocks)
    bar = min(higher + ABOVE, usual + MOST_ABOVE)
    return Estimate(bar, usual, talks=voiced >= min(2, len(peaks) / 4))


class Background:
    def __init__(self) -> None:
        self._blocks: deque[Block] = deque(maxlen=MEMORY)
        self._estimates: deque[Estimate] = deque(maxlen=HOLD)
        self.now = Estimate()
        self.floor = math.inf
        """The line's lowest level of late. It dips between one voice's words, but not in a din."""

    def measure(self, level: float, seconds: float) -> None:
        self.floor = min(level, self.floor + DRIFT * seconds)

    def add(self, *blocks: Block) -> None:
        """Those that are not the caller. While the caller speaks, the estimate stands."""
        self._blocks.extend(blocks)
        if len(self._blocks) > 1:
            self._estimates.append(latest := estimate(self._blocks))
            self.now = max((each for each in self._estimates if each.talks), default=latest)

    def begin_again(self, blocks: Collection[Block] = ()) -> None:
        self._blocks.clear()
        self._estimates.clear()
        self.now = Estimate()
        self.add(*blocks)
