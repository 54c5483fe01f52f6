"""Keeps the agent from hearing itself.

WebRTC's canceller does most of it, and has three faults that are made up for here. It lets scraps
of echo through until it has found the delay, and seconds of it when the delay jumps. And it
garbles a caller who talks over the agent, which subtracting `EchoPath`'s prediction does not.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from voiceagents import Samples
from voiceagents.toolkit import LISTENING_RATE
from voiceagents_plugins.microphone.echo_path import BLOCK, SPAN, EchoPath, Floats
from voiceagents_plugins.microphone.pairing import Pair

AUDIBLE = 60  # an amplitude: -55 dBFS
WEBRTC_DELAY = 224  # samples by which its output lags
# In blocks.
JUDGED = 3  # over which loudness is compared
OVERLAP = 25  # for which a caller who was heard over the agent is taken to go on
LEARNING = 120  # of the agent's sound, before the cancellers are trusted
SETTLING = 40  # from a slip until its echo has come back


class HalfDuplex:
    """Silences the microphone for as long as the agent's sound could be coming back."""

    def __init__(self) -> None:
        self._deaf_for = 0

    def clean(self, pair: Pair) -> Samples:
        self._deaf_for = SPAN if _power(pair.played) > AUDIBLE**2 else max(self._deaf_for - 1, 0)
        return np.zeros_like(pair.heard) if self._deaf_for else pair.heard


class _WebRTC:
    def __init__(self) -> None:
        from livekit import rtc

        self._frame = rtc.AudioFrame
        self._module = rtc.AudioProcessingModule(
            echo_cancellation=True, noise_suppression=True, high_pass_filter=True
        )

    def clean(self, heard: Samples, played: Samples) -> Samples:
        far, near = (
            self._frame(bytearray(s.data), LISTENING_RATE, 1, BLOCK) for s in (played, heard)
        )
        self._module.process_reverse_stream(far)
        self._module.process_stream(near)
        return np.frombuffer(near.data, np.int16)


class _Powers(NamedTuple):
    heard: float
    rest: float  # after the predicted echo is subtracted
    cleaned: float  # by WebRTC

    @property
    def shows_moved_echo(self) -> bool:
        """Sound is getting through, and subtracting the prediction only adds to it."""
        return min(self.heard, self.cleaned) > AUDIBLE**2 and self.rest > 1.3 * self.heard

    @property
    def shows_only_echo(self) -> bool:
        """The prediction accounts for most of what was heard."""
        return self.rest < 0.3 * self.heard

    @property
    def shows_overlap(self) -> bool:
        """There is echo to subtract, and both cancellers find something besides."""
        return self.rest < 0.9 * self.heard and self.cleaned > max(0.1 * self.rest, AUDIBLE**2)


class Canceller:
    """It raises `ImportError` where LiveKit's native library cannot be loaded."""

    def __init__(self) -> None:
        self._path = EchoPath()
        self._played: deque[Samples] = deque(maxlen=SPAN)
        self._played_powers: deque[float] = deque(maxlen=SPAN)
        self._powers: deque[_Powers] = deque(maxlen=JUDGED)
        self._rest: Floats = np.zeros(WEBRTC_DELAY + BLOCK, np.float32)
        self._settling = 0
        self._restart()

    def _restart(self) -> None:
        self._webrtc = _WebRTC()
        for played in self._played:  # their echo is still to come
            self._webrtc.clean(np.zeros_like(played), played)
        self._path.forget()
        self._learning = LEARNING
        self._overlap = 0

    def clean(self, pair: Pair) -> Samples:
        self._played.append(pair.played)
        self._played_powers.append(_power(pair.played))
        cleaned = self._webrtc.clean(pair.heard, pair.played)
        rest = self._path.subtract(pair.heard.astype(np.float32), pair.played.astype(np.float32))
        self._rest = np.concatenate([self._rest[BLOCK:], rest])
        self._powers.append(_Powers(_power(pair.heard), _power(rest), _power(cleaned)))
        self._overlap = max(self._overlap - 1, 0)
        self._settling = SETTLING if pair.slipped else self._settling

        may_echo = max(self._played_powers) > AUDIBLE**2
        if self._settling:
            self._settling -= 1
            if not self._settling:  # any sooner, it would learn the delay from before the slip
                self._restart()
            return np.zeros_like(cleaned) if may_echo else cleaned
        if not (may_echo or self._overlap):
            return cleaned
        power = _Powers(*np.mean(self._powers, axis=0))
        if self._learning < LEARNING / 2 and power.shows_moved_echo:
            self._restart()
            return np.zeros_like(cleaned)
        return (self._warily if self._learning else self._trustingly)(cleaned, power)

    def _warily(self, cleaned: Samples, power: _Powers) -> Samples:
        """Only a voice within 10 dB of the agent's own is let through."""
        self._learning -= self._played_powers[-1] > AUDIBLE**2
        if power.cleaned > 0.1 * max(self._played_powers):
            self._overlap = OVERLAP
        return cleaned if self._overlap else np.zeros_like(cleaned)

    def _trustingly(self, cleaned: Samples, power: _Powers) -> Samples:
        if power.shows_overlap and not power.shows_only_echo:
            self._overlap = OVERLAP
        if self._overlap:
            return self._rest[:BLOCK].clip(-32768, 32767).astype(np.int16)
        return np.zeros_like(cleaned) if power.shows_only_echo else cleaned


def _power(samples: Samples | Floats) -> float:
    floats = samples.astype(np.float32)
    return float(floats @ floats) / len(floats)
