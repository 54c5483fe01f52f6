"""Audio as the services send it."""

import base64

import numpy as np

from voiceagents.audio import AudioFrame


class PCMDecoder:
    """From base64 pieces of 16-bit samples, which may be cut inside a sample."""

    def __init__(self, sample_rate: int) -> None:
        self._rate = sample_rate
        self._odd = b""

    def push(self, piece: str) -> AudioFrame:
        data = bytearray(self._odd + base64.b64decode(piece))
        count, odd = divmod(len(data), 2)
        self._odd = bytes(data[len(data) - odd :])
        return AudioFrame(np.frombuffer(data, np.int16, count), self._rate)
