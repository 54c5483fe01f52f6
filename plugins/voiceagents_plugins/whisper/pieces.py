"""Cuts a long recording into pieces that fit Whisper's window, where no word is split."""

import numpy as np

from voiceagents import AudioFrame, Samples
from voiceagents.toolkit import LISTENING_RATE
from voiceagents_plugins.whisper.guards import VAD_WINDOW, speech_probabilities

LONGEST = 28 * LISTENING_RATE
SHORTEST = 10 * LISTENING_RATE
GAP_WINDOWS = 9  # longer than the silence inside a word


def first_piece(samples: Samples) -> Samples:
    """Of a recording that is longer than `LONGEST`."""
    audio = AudioFrame(samples[SHORTEST:LONGEST], LISTENING_RATE).to_float()
    windows = len(audio) // VAD_WINDOW
    loudness = audio[: windows * VAD_WINDOW].reshape(windows, -1).std(axis=1)
    # Loudness decides where the voice never stops.
    busy = speech_probabilities(audio)[:windows] + loudness / (loudness.max() + 1e-9)
    gap = int(np.convolve(busy, np.ones(GAP_WINDOWS), "valid").argmin())
    return samples[: SHORTEST + (gap + GAP_WINDOWS // 2) * VAD_WINDOW]
