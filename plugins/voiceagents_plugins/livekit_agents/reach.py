"""How far into the audio a plugin's final transcripts reach. No I/O.

Plugins tell only when their words ended, if that. Where there is doubt the earlier point is taken,
since a short last word may follow it.
"""

import math
from collections import deque

import numpy as np

from voiceagents import AudioFrame
from voiceagents.toolkit import LISTENING_RATE

# In seconds.
NEAR = 0.55  # within which words may be the last before a flush. The flush's own pause is in it
TAIL = 0.1  # by which a word may sound for longer than its vendor says
LAG = 0.25  # the least by which a transcript is behind the audio
COMPARED = 1.0  # of the last words, by whose loudness what follows them is judged
KEPT = 4.0

STEP = LISTENING_RATE // 50  # samples
QUIET = 0.1  # of the words' highest level


class Reach:
    """Positions are seconds into the audio. `patience` is the longest that a vendor takes."""

    def __init__(self, patience: float, *, timed: bool) -> None:
        self.sent = 0.0
        self.timed = timed
        """The plugin's times are on this clock."""
        self._patience = patience
        self._until = self._words_end = -math.inf
        self._pauses = deque[float]()  # that no final transcript has reached
        self._audio = deque[AudioFrame]()
        self._kept = 0.0

    def hear(self, audio: AudioFrame) -> None:
        self.sent += audio.duration
        self._kept += audio.duration
        self._audio.append(audio)
        while self._kept - self._audio[0].duration >= KEPT:
            self._kept -= self._audio.popleft().duration

    def pause(self) -> None:
        self._pauses.append(self.sent)

    def final(self, end: float) -> float:
        """Note a final transcript whose words end there, or 0, and return its reach."""
        if 0 < end < self._words_end - NEAR:  # the plugin has reconnected by itself
            self.timed = False
        pauses = self._pauses
        while pauses and pauses[0] < self.sent - self._patience:
            pauses.popleft()
        if self.timed and end:
            self._until = self._words_end = end
        else:
            self._until = pauses[0] if pauses else self.sent - LAG
        while pauses and not self.short_of(pauses[0]):
            pauses.popleft()
        return self._until

    def short_of(self, position: float) -> float:
        """The seconds before it in which there may be words that have not come."""
        short = max(0.0, position - self._until)
        near = 0 < short <= NEAR and self._until == self._words_end
        return 0.0 if near and self._is_quiet_until(position) else short

    def _is_quiet_until(self, position: float) -> bool:
        samples, start = AudioFrame.join(list(self._audio)).samples, self.sent - self._kept

        def levels(since: float, until: float) -> np.ndarray:
            first, last = (max(0, round((at - start) * LISTENING_RATE)) for at in (since, until))
            part = samples[first:last]
            return np.asarray(part[: len(part) // STEP * STEP].reshape(-1, STEP).std(axis=1))

        loudest = levels(self._until - COMPARED, self._until).max(initial=0.0)
        loud = int((levels(self._until, position) > QUIET * loudest).sum())
        return loud * STEP <= TAIL * LISTENING_RATE
