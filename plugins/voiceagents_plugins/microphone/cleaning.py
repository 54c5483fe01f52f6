"""What a room's microphone needs besides the session's echo canceller, or in place of it."""

import numpy as np

from voiceagents import AudioFilter, AudioFrame, Samples
from voiceagents.toolkit import LISTENING_RATE

BLOCK = LISTENING_RATE // 100  # WebRTC takes 10 ms at a time
AUDIBLE = 60 / 32768  # an amplitude: -55 dBFS
ECHO_LASTS = 0.5  # seconds


class NoiseSuppressor(AudioFilter):
    """WebRTC's. It raises `ImportError` where LiveKit's native library cannot be loaded."""

    def __init__(self) -> None:
        from livekit import rtc

        self._frame = rtc.AudioFrame
        self._module = rtc.AudioProcessingModule(noise_suppression=True, high_pass_filter=True)
        self._left: Samples = np.empty(0, np.int16)

    def process(self, heard: Samples, played: Samples) -> Samples:
        samples: Samples = np.concatenate([self._left, heard])
        whole = len(samples) // BLOCK * BLOCK
        samples, self._left = samples[:whole], samples[whole:]
        for block in samples.reshape(-1, BLOCK):
            frame = self._frame(bytearray(block.data), LISTENING_RATE, 1, BLOCK)
            self._module.process_stream(frame)
            block[:] = np.frombuffer(frame.data, np.int16)
        return samples


class HalfDuplex:
    """Tells for how long the agent's sound could be coming back."""

    def __init__(self) -> None:
        self._seconds = 0.0

    @property
    def deaf(self) -> bool:
        return self._seconds > 0

    def note(self, played: AudioFrame) -> None:
        audible = played.to_float().std() > AUDIBLE
        self._seconds = ECHO_LASTS if audible else self._seconds - played.duration
