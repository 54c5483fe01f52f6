"""Audio as plain data, and conversion between rates and channel counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import av
import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.int16]

LISTENING_RATE = 16_000
"""The rate at which a session hands mono audio to VAD, STT and turn detector."""


@dataclass(frozen=True, slots=True, eq=False)
class AudioFrame:
    """Any length of 16-bit audio, shaped `(samples,)` or `(samples, channels)`."""

    samples: Samples
    sample_rate: int

    def __post_init__(self) -> None:
        if getattr(self.samples, "dtype", None) != np.int16 or self.samples.ndim not in (1, 2):
            raise TypeError(
                "AudioFrame needs an int16 array shaped (samples,) or (samples, channels). "
                "For floats, use AudioFrame.from_float."
            )
        if self.sample_rate <= 0:
            raise ValueError(f"sample_rate must be positive, not {self.sample_rate}.")

    @classmethod
    def from_float(cls, samples: NDArray[np.floating], sample_rate: int) -> Self:
        """From samples between -1 and 1; louder ones are clipped."""
        return cls(np.rint(samples * 32768).clip(-32768, 32767).astype(np.int16), sample_rate)

    @classmethod
    def join(cls, frames: Sequence["AudioFrame"]) -> Self:
        """One mono frame at the rate of the first."""
        if not frames:
            return cls(np.empty(0, np.int16), LISTENING_RATE)
        rate = frames[0].sample_rate
        return cls(np.concatenate([frame.convert(rate).samples for frame in frames]), rate)

    @property
    def duration(self) -> float:
        """In seconds."""
        return len(self.samples) / self.sample_rate

    def to_float(self) -> NDArray[np.float32]:
        return self.samples.astype(np.float32) / np.float32(32768)

    def mono(self) -> "AudioFrame":
        if self.samples.ndim == 1:
            return self
        return AudioFrame(self.samples.mean(axis=1).astype(np.int16), self.sample_rate)

    def convert(self, sample_rate: int) -> "AudioFrame":
        """Mono at `sample_rate`. For the pieces of a stream use `Resampler`, which has no seams."""
        frame = self.mono()
        if frame.sample_rate == sample_rate:
            return frame
        resampler = Resampler(sample_rate)
        return AudioFrame(np.concatenate([resampler.push(frame), resampler.flush()]), sample_rate)


class Resampler:
    """Turns a stream of frames, whose rate and channels may change, into mono at one rate."""

    def __init__(self, sample_rate: int) -> None:
        self._rate = self._source_rate = sample_rate
        # FFmpeg's filter holds back 2 ms; soxr's holds back up to 115 ms of a phone call.
        self._filter: av.AudioResampler | None = None

    def push(self, frame: AudioFrame) -> Samples:
        samples = frame.mono().samples
        if frame.sample_rate != self._source_rate:
            tail = self.flush()
            self._source_rate = frame.sample_rate
            if frame.sample_rate != self._rate:
                # Left to choose, FFmpeg starts a thread for each core, and gives them no work.
                self._filter = av.AudioResampler("s16", "mono", self._rate, threads=1)
            return np.concatenate([tail, self.push(frame)])
        if self._filter is None or not len(samples):
            return samples
        source = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples)[None], "s16", "mono")
        source.sample_rate = frame.sample_rate
        return _samples(self._filter.resample(source))

    def flush(self) -> Samples:
        """What the filter still holds. The resampler can be used again afterwards."""
        used, self._filter, self._source_rate = self._filter, None, self._rate
        return _samples(used.resample(None) if used else [])


def _samples(frames: Sequence[av.AudioFrame]) -> Samples:
    parts = [np.frombuffer(memoryview(f.planes[0]), np.int16, f.samples) for f in frames]
    return np.concatenate([np.empty(0, np.int16), *parts])
