"""Runs a call's filters on the caller's sound."""

from collections import deque
from collections.abc import Callable

import numpy as np

from voiceagents.audio import LISTENING_RATE, AudioFrame, Resampler, Samples
from voiceagents.hearing.filters import AudioFilter, AudioFilters
from voiceagents.hearing.reference import NOTHING, Reference

RECALLED = LISTENING_RATE  # samples of played sound whose echo may be yet to come
MOST_KEPT = LISTENING_RATE  # samples that a filter may keep back
MOST_TALKERS = 16  # whose filters are kept

OnError = Callable[[Exception], None]


class _Step:
    def __init__(self, made: AudioFilter) -> None:
        self._filter = made
        self._waiting = NOTHING  # played sound that goes with what earlier filters have kept back
        self.kept_back = 0

    def process(self, heard: Samples, played: Samples) -> Samples:
        count = len(heard)
        if len(self._waiting) or len(played) != count:
            due = np.concatenate([self._waiting, played])
            played, self._waiting = np.pad(due[:count], (0, max(0, count - len(due)))), due[count:]
        if not count or (cleaned := self._filter.process(heard, played)) is heard:
            return heard
        name = type(self._filter).__name__
        if getattr(cleaned, "dtype", None) != np.int16 or cleaned.ndim != 1:
            raise TypeError(f"{name}.process must return a flat int16 array.")
        self.kept_back += count - len(cleaned)
        if not 0 <= self.kept_back <= MOST_KEPT:
            raise ValueError(
                f"{name}.process returned too {'many' if self.kept_back < 0 else 'few'} samples. "
                "Return one for each that it is given, within a second, and zeros for silence."
            )
        return cleaned


class _Chain:
    """One talker's filters. One that fails is reported and left out from then on."""

    def __init__(self, makers: AudioFilters, on_error: OnError) -> None:
        self._on_error = on_error
        self._steps: list[_Step] = []
        self.kept_back = 0
        for make in makers:
            try:
                if not isinstance(made := make(), AudioFilter):
                    raise TypeError(f"{make!r} in audio_filters must return an AudioFilter.")
                self._steps.append(_Step(made))
            except Exception as error:
                on_error(error)

    def process(self, heard: Samples, played: Samples) -> Samples:
        self.kept_back = 0
        for step in tuple(self._steps):
            try:
                heard = step.process(heard, played)
                self.kept_back += step.kept_back
            except Exception as error:
                self._steps.remove(step)
                self._on_error(error)
        return heard

    def catch_up(self, played: Samples) -> Samples:
        """Tell of sound that was played while nothing came in. Returns what had been kept back."""
        if not played.any():
            return NOTHING
        owed, played = self.kept_back, played[-RECALLED:]
        return self.process(np.zeros_like(played), played)[:owed]


class InputStage:
    def __init__(self, makers: AudioFilters, reference: Reference, on_error: OnError) -> None:
        self._makers = makers
        self._reference = reference
        self._on_error = on_error
        self._resampler = Resampler(LISTENING_RATE)
        self._talker: str | None = None
        self._chains: dict[str | None, _Chain] = {}
        self._recent: deque[Samples] = deque(maxlen=100)  # a second, or more, of what was played

    @property
    def kept_back(self) -> float:
        """The seconds of sound that have gone in and not yet come out."""
        chain = self._chains.get(self._talker)
        return chain.kept_back / LISTENING_RATE if chain else 0.0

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
