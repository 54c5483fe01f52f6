"""A linear model of the way from the agent's sound to the caller's microphone.

It is a Kalman filter for each frequency and each block of reverberation. Subtracting its
prediction does no harm to a caller who talks at the same time.
"""

import numpy as np

from voiceagents.hearing.track import BLOCK, Floats

SPAN = 12  # blocks
WANDER = 1e-3  # the share of a weight's power by which it may change in a block
# The share of an echo's power that is looked for in each block: the direct sound, then the room.
SHAPE = np.array([1, *(0.15 * 0.65 ** np.arange(SPAN - 1))], np.float32)[:, None]


class EchoPath:
    def __init__(self) -> None:
        self._played = np.zeros((SPAN, BLOCK + 1), np.complex64)
        self._weights = np.zeros_like(self._played)
        self._doubt = np.zeros(self._played.shape, np.float32)
        self._noise = np.zeros(BLOCK + 1, np.float32)
        self._drift = 0 * SHAPE

    def restart(self, played: Floats, gain: float) -> None:
        """Trust the weights no longer. `played` is the `SPAN + 1` blocks before the next."""
        pairs = np.lib.stride_tricks.sliding_window_view(played, 2 * BLOCK)[::-BLOCK]
        self._played[:] = np.fft.rfft(pairs)
        self._doubt[:] = gain * SHAPE
        self._drift = 0.03 * WANDER * gain * SHAPE
        self._noise[:] = 0

    def subtract(self, heard: Floats, played: Floats) -> Floats:
        """One block less its echo. `played` is that block's sound and the one before."""
        self._played[1:] = self._played[:-1]
        self._played[0] = np.fft.rfft(played)
        if not heard.any():  # a muted line says nothing of the room
            return heard
        echo = np.fft.irfft((self._weights * self._played).sum(axis=0))[BLOCK:]
        rest = heard - echo.astype(np.float32)
        self._learn(rest)
        return rest

    def _learn(self, rest: Floats) -> None:
        error = np.fft.rfft(np.concatenate([np.zeros_like(rest), rest]))
        powers = np.abs(self._played) ** 2
        self._noise += 0.3 * (np.abs(error) ** 2 - self._noise)
        gain = self._doubt / ((self._doubt * powers).sum(axis=0) + 2 * self._noise + 1.0)
        # Only the first half of each block's response is real; the rest is the FFT's wrap-around.
        step = np.fft.irfft(gain * self._played.conj() * error)[:, :BLOCK]
        self._weights += np.fft.rfft(step, 2 * BLOCK)
        self._doubt *= 1 - 0.25 * gain * powers
        self._doubt += WANDER * np.abs(self._weights) ** 2 + self._drift
