"""The level of the caller's line, which shows the edges of speech sooner than a VAD does."""

import math

import numpy as np

from voiceagents.audio import AudioFrame

# In decibels. Full scale is 90.
FAINTEST = 20.0
DRIFT = 3.0  # a second, at which the background's level may rise and the voice's may fall
LOUD = 15.0  # above the background
FADING = 15.0  # below the voice
HUSHED = 30.0  # below the voice, unless the background is higher
AUDIBLE = 6.0  # above the background

MEMORY = 0.3  # seconds for which a VAD score counts as evidence
ENOUGH = 1.4  # times the speech threshold
WINDOW = 0.032  # seconds for which one score counts in full


def mean_square(window: AudioFrame) -> float:
    samples = window.samples.astype(np.float32)
    return float(samples.dot(samples)) / len(samples)


class Loudness:
    def __init__(self, speech_threshold: float) -> None:
        self._threshold = speech_threshold
        self._background = math.inf
        self._voice = FAINTEST
        self._evidence = 0.0
        self.loud_for = 0.0
        self.hushed_for = 0.0
        self.fading = True

    def use(self, speech_threshold: float) -> None:
        self._threshold = speech_threshold

    @property
    def voice_like(self) -> bool:
        """A loud sound with middling scores, as a VAD gives a hum or a long first vowel."""
        return self._evidence >= ENOUGH * self._threshold

    def measure(self, power: float, score: float, seconds: float, *, admitted: bool) -> None:
        level = 10 * math.log10(power + 1)
        self._background = max(FAINTEST, min(level, self._background + DRIFT * seconds))
        if score >= self._threshold:
            self._voice = max(level, self._voice - DRIFT * seconds)
        if admitted and level > self._background + LOUD:
            self.loud_for += seconds
            self._evidence = self._evidence * math.exp(-seconds / MEMORY) + score * seconds / WINDOW
        else:
            self.loud_for = self._evidence = 0.0
        self.fading = level < self._voice - FADING
        hushed = self.fading and level < max(self._voice - HUSHED, self._background + AUDIBLE)
        self.hushed_for = self.hushed_for + seconds if hushed else 0.0
