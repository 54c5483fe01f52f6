"""Lines up what was heard with what was played, in 10 ms blocks at the listening rate."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from voiceagents import Samples
from voiceagents.toolkit import LISTENING_RATE, Resampler
from voiceagents_plugins.microphone.echo_path import BLOCK
from voiceagents_plugins.microphone.streams import Block

WATCHED = 50  # blocks for which a backlog must last before it is dropped


class Pair(NamedTuple):
    heard: Samples
    played: Samples
    slipped: bool
    """The two sides have moved against each other, so the echo has a new delay."""


class Pairing:
    """It goes by sample counts, which hold the echo's delay steady as arrival times do not."""

    def __init__(self, buffer: float) -> None:
        # Sound that waited here for longer than in the devices would come after its own echo.
        self._most_waiting = round(buffer * LISTENING_RATE) + BLOCK
        self._resamplers = {"input": Resampler(LISTENING_RATE), "output": Resampler(LISTENING_RATE)}
        self._heard: Samples = np.empty(0, np.int16)
        self._played: Samples = np.empty(0, np.int16)
        self._waiting: deque[int] = deque(maxlen=WATCHED)
        self._slipped = False

    def push(self, block: Block) -> Iterator[Pair]:
        samples = self._resamplers[block.kind].push(block.audio)
        self._slipped |= block.after_gap
        if block.kind == "output":
            self._played = np.concatenate([self._played, samples])
            return
        self._heard = np.concatenate([self._heard, samples])
        while len(self._heard) >= BLOCK:
            self._keep_in_step()
            pair = Pair(self._heard[:BLOCK], self._played[:BLOCK], self._slipped)
            self._heard, self._played = self._heard[BLOCK:], self._played[BLOCK:]
            self._slipped = False
            yield pair

    def _keep_in_step(self) -> None:
        """The devices start at different times, lose blocks, and have clocks that drift apart."""
        spare = len(self._played) - BLOCK
        least = min([spare, *self._waiting])
        behind = len(self._waiting) == WATCHED and least > self._most_waiting
        if not self._waiting or spare < 0 or behind:
            # Leave the least backlog at half of what is allowed: room for jitter either way.
            shift = self._most_waiting // 2 - least
            padding = np.zeros(max(shift, 0), np.int16)
            self._played = np.concatenate([padding, self._played[max(-shift, 0) :]])
            self._slipped = bool(self._waiting)
            self._waiting.clear()
        self._waiting.append(len(self._played) - BLOCK)
