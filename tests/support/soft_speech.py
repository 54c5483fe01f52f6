"""Speech that a recogniser hears and the VAD does not."""

import numpy as np

from voiceagents import VAD, AudioFrame
from voiceagents.testing.models import LOUD, sound


def audio(*parts):
    """Words, and seconds of silence. A word in brackets is too soft for `HardOfHearing`."""

    def samples(part):
        if not isinstance(part, str):
            return np.zeros(round(16_000 * part), np.int16)
        word = sound(0.32, part.strip("()"))
        word[20:] = 50 if part.startswith("(") else LOUD
        return word

    return AudioFrame(np.concatenate([samples(part) for part in parts]), 16_000)


class HardOfHearing(VAD):
    def scorer(self):
        async def score(window):
            return float(np.median(window) == LOUD)

        return score
