"""A continuous recogniser with no weights, which reads the words of simulated speech."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

import numpy as np

from voiceagents.audio import LISTENING_RATE, AudioFrame, Samples
from voiceagents.models.continuous import ContinuousSTT, STTStream
from voiceagents.models.protocols import Transcript, Word
from voiceagents.streams import Channel
from voiceagents.testing.models import WORD_MARK, words_in


@dataclass(eq=False)
class SimulatedContinuousSTT(ContinuousSTT):
    """Times are in seconds. `streams` are those that it has opened."""

    delay: float = 0.1
    endpointing: float | None = 0.02
    """The silence after which it gives a final transcript by itself."""
    interim_every: float = 0.25
    answers_flush: bool = True
    timed: bool = True
    streams: list["SimulatedStream"] = field(default_factory=list)

    def open_stream(self) -> "SimulatedStream":
        self.streams.append(SimulatedStream(self))
        return self.streams[-1]


class SimulatedStream(STTStream):
    def __init__(self, stt: SimulatedContinuousSTT) -> None:
        self.seconds = 0.0
        self.flushes = 0
        self.closed = False
        self._stt = stt
        self._audio: Samples = np.empty(0, np.int16)  # since the last final transcript
        self._reported = 0.0
        self._results = Channel[tuple[float, Transcript]]()

    def push(self, audio: AudioFrame) -> None:
        self._audio = np.concatenate([self._audio, audio.samples])
        self.seconds += audio.duration
        sounds, pause = np.flatnonzero(self._audio), self._stt.endpointing
        if len(sounds) and pause and len(self._audio) - sounds[-1] > pause * LISTENING_RATE:
            self._report(final=True)
        elif self.seconds >= self._reported + self._stt.interim_every:
            self._report(final=False)

    def flush(self) -> None:
        self.flushes += 1
        if self._stt.answers_flush:
            self._report(final=True)

    def fail(self, error: Exception) -> None:
        """Break the connection. Transcripts that are on their way are lost."""
        self.closed = True
        self._results.close(error)

    async def transcripts(self) -> AsyncIterator[Transcript]:
        async for due, transcript in self._results:
            await asyncio.sleep(due - asyncio.get_running_loop().time())
            if not self.closed:
                yield transcript

    async def aclose(self) -> None:
        self.closed = True

    def _report(self, *, final: bool) -> None:
        audio, words = self._audio, list[Word]()
        zero = self.seconds - len(audio) / LISTENING_RATE
        breaks = np.append(np.flatnonzero((audio == 0) | (audio > WORD_MARK)), len(audio))
        for start in np.flatnonzero(audio > WORD_MARK):
            end = breaks[np.searchsorted(breaks, start, "right")]
            if final or end < len(audio):  # an interim leaves out the word that is being spoken
                text = words_in(AudioFrame(audio[start:end], LISTENING_RATE))
                words.append(Word(text, zero + start / LISTENING_RATE, zero + end / LISTENING_RATE))
        text, timings = " ".join(word.text for word in words), words if self._stt.timed else ()
        due = asyncio.get_running_loop().time() + self._stt.delay
        self._results.put((due, Transcript(text, final, end=self.seconds, words=timings)))
        self._reported = self.seconds
        if final:
            self._audio = audio[:0]
