"""Runs a call's filters on the caller's sound."""

from collections import deque
from collections.abc import Callable

import numpy as np

from voiceagents.audio import LISTENING_RATE, AudioFrame, Resampler, Samples
from voiceagents.hearing.filters import AudioFilter, AudioFilters
from voiceagents.hearing.reference import NOTHING, Reference

RECALLED = LISTENING_RATE  # samples of played sound whose echo may be yet to come
MOST_TALKERS = 16  # whose filters are kept

OnError = Callable[[Exception], None]


class _Chain:
    """One talker's filters. One that fails is reported and left out from then on."""

    def __init__(self, makers: AudioFilters, on_error: OnError) -> None:
        self._on_error = on_error
        # Each with the played sound that goes with the samples which earlier ones have kept back.
        self._steps: list[tuple[AudioFilter, Samples]] = []
        self._kept_back = 0
        for make in makers:
            try:
                if not isinstance(made := make(), AudioFilter):
                    raise TypeError(f"{make!r} in audio_filters must return an AudioFilter.")
                self._steps.append((made, NOTHING))
            except Exception as error:
                on_error(error)

    def process(self, heard: Samples, played: Samples) -> Samples:
        self._kept_back += len(heard)
        steps = []
        for step, waiting in self._steps:
            due, count = played, len(heard)
            if len(waiting) or len(played) != count:
                due = np.concatenate([waiting, played])
                due, waiting = np.pad(due[:count], (0, max(0, count - len(due)))), due[count:]
                waiting = waiting[-RECALLED:]
            try:
                if count and (cleaned := step.process(heard, due)) is not heard:
                    heard = _checked(step, cleaned)
                steps.append((step, waiting))
            except Exception as error:
                self._on_error(error)
        self._steps = steps
        self._kept_back -= len(heard)
        return heard

    def catch_up(self, played: Samples) -> Samples:
        """Tell of sound that was played while nothing came in. Returns what had been kept back."""
        if not played.any():
            return NOTHING
        owed, played = max(0, self._kept_back), played[-RECALLED:]
        return self.process(np.zeros_like(played), played)[:owed]


def _checked(step: AudioFilter, samples: Samples) -> Samples:
    if getattr(samples, "dtype", None) != np.int16 or samples.ndim != 1:
        raise TypeError(f"{type(step).__name__}.process must return a flat int16 array.")
    return samples


class InputStage:
    def __init__(self, makers: AudioFilters, reference: Reference, on_error: OnError) -> None:
        self._makers = makers
        self._reference = reference
        self._on_error = on_error
        self._resampler = Resampler(LISTENING_RATE)
        self._talker: str | None = None
        self._chains: dict[str | None, _Chain] = {}
        self._recent: deque[Samples] = deque(maxlen=100)  # a second, or more, of what was played

    def listen_to(self, talker: str) -> None:
        """Each person in a room has a line of their own, with its own echo."""
        if talker != self._talker and self._makers:
            self._talker = talker
            self._chain().catch_up(np.concatenate([NOTHING, *self._recent]))

    def process(self, frame: AudioFrame, now: float) -> AudioFrame:
        """`now` is when the frame came in. The result may be shorter or longer, or empty."""
        if not self._makers:
            return frame
        cleaned = heard = self._resampler.push(frame)
        if count := len(heard):
            chain, missed = self._chain(), self._reference.missed(count, now)
            played = self._reference.take(count, now)
            if len(missed):
                self._recent.append(missed)
                cleaned = np.concatenate([chain.catch_up(missed), chain.process(heard, played)])
            else:
                cleaned = chain.process(heard, played)
            self._recent.append(played)
        return frame if cleaned is frame.samples else AudioFrame(cleaned, LISTENING_RATE)

    def _chain(self) -> _Chain:
        if not (chain := self._chains.get(self._talker)):
            if len(self._chains) == MOST_TALKERS:
                del self._chains[next(iter(self._chains))]
            chain = self._chains[self._talker] = _Chain(self._makers, self._on_error)
        return chain
