"""What the model reads: Whisper's log-mel spectrogram of exactly eight seconds."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from voiceagents.toolkit import LISTENING_RATE

SECONDS, _WINDOW, _HOP, BANDS = 8, 400, 160, 80
SAMPLES = SECONDS * LISTENING_RATE
FRAMES = SAMPLES // _HOP


def log_mel(samples: NDArray[np.float32]) -> NDArray[np.float32]:
    # As in training: the padding goes in front, and counts towards the mean and the variance.
    signal = np.pad(samples, (SAMPLES - len(samples), 0))
    signal = (signal - signal.mean()) / np.sqrt(signal.var() + 1e-7)
    frames = sliding_window_view(np.pad(signal, _WINDOW // 2, "reflect"), _WINDOW)[::_HOP]
    # Frames that lie wholly in the padding are all alike, so only the last of them is computed.
    alike = max(0, (SAMPLES - len(samples) - _WINDOW // 2) // _HOP)
    spectrum = np.fft.rfft(frames[alike:FRAMES] * np.hanning(_WINDOW + 1)[:-1])
    power = spectrum.real**2 + spectrum.imag**2
    # A matrix product would wake BLAS's threads, which then spin. Each band has only a few bins.
    bins, weights, starts = _mel_bands()
    mel = np.add.reduceat(power[:, bins] * weights, starts, axis=1).T
    level = np.log10(np.maximum(mel, 1e-10))
    level = (np.maximum(level, level.max() - 8) + 4) / 4
    return np.pad(level.astype(np.float32), ((0, 0), (alike, 0)), "edge")


@cache
def _mel_bands() -> tuple[NDArray[np.intp], NDArray[np.float64], NDArray[np.intp]]:
    """Slaney's triangles of equal area, end to end: bins, weights, and where each band starts."""
    step = np.log(6.4) / 27  # the scale is linear up to 1 kHz, which is 15 mel, then logarithmic
    mels = np.linspace(0, 15 + np.log(LISTENING_RATE / 2000) / step, BANDS + 2)
    corners = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))
    hertz = np.fft.rfftfreq(_WINDOW, 1 / LISTENING_RATE)
    triangles = np.array(
        [np.interp(hertz, c, [0, 2 / (c[2] - c[0]), 0]) for c in sliding_window_view(corners, 3)]
    )
    bands, bins = triangles.nonzero()
    return bins, triangles[bands, bins], np.searchsorted(bands, np.arange(BANDS))
