"""Looks for the agent's sound in what was heard, at every delay at once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voiceagents.hearing.track import Floats, is_flat

# In samples.
SEARCHED = 16_384  # of played sound
WINDOW = 3072  # of heard sound, which leaves 832 ms for the delay
SAME_DELAY = 2  # the most by which two matches of one echo differ

# In bins of about 1 Hz.
LOW, HIGH = 128, 3520  # what a telephone carries
SMOOTHED = 32


class Match(NamedTuple):
    delay: int  # samples
    likeness: float  # a correlation: another voice seldom reaches 0.3, and a bare echo nears 1
    gain: float  # of power


def find_echo(heard: Floats, played: Floats, delay: int | None = None) -> Match:
    """The two end at the same moment, and are `WINDOW` and `SEARCHED` samples long.

    Given a `delay`, it looks only there, where chance makes far less of a likeness.
    """
    if is_flat(heard) or is_flat(played):
        return Match(0, 0.0, 0.0)  # any click or step is like any other
    near = np.fft.rfft(heard - heard.mean(), SEARCHED)[: SEARCHED // 4 + 1]
    far = np.fft.rfft(played)[: SEARCHED // 4 + 1]
    # Unless the spectrum is flattened, any two vowels of one pitch are alike.
    weights = np.zeros(len(near), np.float32)
    envelope = _envelope(near)
    above_hiss = np.maximum(1 - 2 * np.sort(envelope)[len(envelope) // 3] / envelope, 0.1)
    weights[LOW:HIGH] = np.repeat(above_hiss * (envelope * _envelope(far)) ** -0.25, SMOOTHED)
    near, far = near * weights, far * weights
    products = 2 * np.fft.irfft(far * near.conj(), SEARCHED)[: SEARCHED - WINDOW + 1]
    # Half the rate is enough for the energies.
    sums = np.concatenate([[0.0], np.cumsum(np.fft.irfft(far) ** 2, dtype=np.float64)])
    energies = np.repeat(sums[WINDOW // 2 :] - sums[: -WINDOW // 2], 2)[:-1]
    energies += 1e-3 * energies.max() + 1e-9
    energy = float(np.vdot(near, near).real) * 4 / SEARCHED + 1e-9
    scores = products**2 / energies
    if delay is not None:
        scores[np.abs(SEARCHED - WINDOW - np.arange(len(scores)) - delay) > SAME_DELAY] = 0
    at = int(scores.argmax())
    return Match(SEARCHED - WINDOW - at, float(scores[at] / energy) ** 0.5, energy / energies[at])


def _envelope(spectrum: NDArray[np.complexfloating]) -> Floats:
    powers = (np.abs(spectrum[LOW:HIGH]) ** 2).reshape(-1, SMOOTHED).mean(axis=1, dtype=np.float64)
    floored: Floats = powers + 1e-3 * powers.mean() + 1
    return floored
