"""Audio filters as users might write them."""

import numpy as np

from voiceagents import AudioFilter


class Late(AudioFilter):
    def __init__(self, count=500):
        self.count = count
        self.kept = np.empty(0, np.int16)

    def process(self, heard, played):
        both = np.concatenate([self.kept, heard])
        self.kept = both[-self.count :]
        return both[: -self.count]
