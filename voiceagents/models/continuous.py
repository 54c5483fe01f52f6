"""The continuous form of STT: one stream of audio across pauses and turns."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import replace
from typing import Self

import numpy as np

from voiceagents.audio import LISTENING_RATE, AudioFrame, Resampler
from voiceagents.errors import ModelError
from voiceagents.models.meter import counter
from voiceagents.models.protocols import STT, Transcript
from voiceagents.streams import Channel, alongside, closing

# In seconds.
DECODED = 0.15  # past the end of a word, by when an interim transcript holds it
ROUNDING = 0.02
PADDING = 0.1  # of silence at a time, once the real audio has run out

LIKELY_OVER = 0.4


def covers(transcript: Transcript, position: float, slack: float = ROUNDING) -> bool:
    """Whether it holds every word up to this position. A final may end `slack` short of it."""
    if transcript.end is None:
        return transcript.final
    if transcript.final:
        return transcript.end >= position - slack
    judged = (transcript.end_of_turn or 0.0) >= LIKELY_OVER
    return transcript.end >= position + (0.0 if judged else DECODED)


class STTStream(ABC):
    """One connection to a recogniser. Only `transcripts` may wait or raise."""

    between_turns = True
    """With False, it is sent only the audio of turns, with their pauses."""
    source: STT | None = None
    """The recogniser whose usage it is, if that is not the one that opened it."""

    @abstractmethod
    def push(self, audio: AudioFrame) -> None:
        """The next 16 kHz mono audio."""

    @abstractmethod
    def flush(self) -> None:
        """The caller has paused, and no transcript covers their speech yet. Audio goes on."""

    def end_turn(self) -> None:
        """The session has taken the words so far, and awaits no more."""

    @abstractmethod
    def transcripts(self) -> AsyncIterator[Transcript]:
        """In order. If it ends or raises, the audio after its last final goes to a new stream."""

    async def aclose(self) -> None:
        """Release the connection."""

    async def transcribe(
        self, audio: AsyncIterator[AudioFrame]
    ) -> AsyncGenerator[Transcript, None]:
        """Use a new stream for one stretch of speech, and close it."""
        results, ended = Channel[Transcript](), None
        latest = Transcript("", end=0.0)

        async def feed() -> None:
            nonlocal ended
            resampler, count = Resampler(LISTENING_RATE), 0
            try:
                async for frame in audio:
                    count += len(samples := resampler.push(frame))
                    self.push(AudioFrame(samples, LISTENING_RATE))
            except Exception as error:
                return results.close(error)
            self.push(AudioFrame(rest := resampler.flush(), LISTENING_RATE))
            ended = (count + len(rest)) / LISTENING_RATE
            if latest.end is not None and covers(latest, ended):
                return results.put(Transcript("", end=ended))
            self.flush()
            while True:  # some recognisers report only as audio comes
                await asyncio.sleep(PADDING)
                silence = np.zeros(round(PADDING * LISTENING_RATE), np.int16)
                self.push(AudioFrame(silence, LISTENING_RATE))

        try:
            async with alongside(feed, lambda: results.pour(self.transcripts())):
                async for latest in results:
                    if ended is not None and covers(latest, ended):
                        break
                    yield latest
                else:
                    raise ModelError("The recogniser's stream ended before its transcript did.")
            self.end_turn()
        finally:
            await self.aclose()
        yield replace(latest, final=True)


class ContinuousSTT(STT, ABC):
    """A recogniser that listens all the time. It implements `open_stream`, which gives the rest."""

    rehear_seconds = 0.0
    flush_after = 0.2

    @abstractmethod
    def open_stream(self) -> STTStream:
        """It returns at once: audio that is pushed before the connection opens waits for it."""

    async def stream(self, audio: AsyncIterator[AudioFrame]) -> AsyncIterator[Transcript]:
        async with closing(self.open_stream().transcribe(audio)) as transcripts:
            async for transcript in transcripts:
                yield transcript


class Transcripts:
    """What the default `stt_node` returns, by which a session sees that nothing wraps its STT."""

    def __init__(self, stt: STT, audio: AsyncIterator[AudioFrame]) -> None:
        self.stt = stt
        self.audio = audio
        self._stream: AsyncIterator[Transcript] | None = None
        self._count = counter("stt", stt)
        self._uncounted = 0.0  # seconds

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Transcript:
        if not self._stream:
            self._count(requests=1)
            self._stream = aiter(self.stt.stream(self._measured()))
        try:
            return await anext(self._stream)
        finally:
            self._count(audio_seconds=self._uncounted)
            self._uncounted = 0.0

    async def _measured(self) -> AsyncIterator[AudioFrame]:
        async for frame in self.audio:
            self._uncounted += frame.duration
            yield frame

    async def aclose(self) -> None:
        if self._stream:
            async with closing(self._stream):
                pass
