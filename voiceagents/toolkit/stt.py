"""Continuous recognition over one connection a call."""

import copy
from abc import abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing
from typing import Any, Self

import numpy as np

from voiceagents.audio import LISTENING_RATE, AudioFrame, Resampler
from voiceagents.models.continuous import ROUNDING, ContinuousSTT, STTStream
from voiceagents.models.protocols import Transcript, Word
from voiceagents.streams import alongside
from voiceagents.toolkit.link import Link
from voiceagents.toolkit.pool import Pool
from voiceagents.toolkit.service import MISREAD, Service
from voiceagents.toolkit.tape import Tape

CHUNK = 0.08  # seconds of audio in a message, as Deepgram advises


class SocketStream(STTStream):
    """A vendor's protocol, on a connection that an earlier stream of the call may have used."""

    def __init__(self, service: Service, link: Link) -> None:
        self.service = service
        self.link = link
        self.pool: Pool | None = None  # to which the link goes back
        self.owns_pool = False
        self.began = link.audio_seconds
        self.asked: float | None = None  # how much of the audio a transcript is awaited for
        self.over = False
        self._at_turn_end = False

    @property
    def sent(self) -> float:
        return self.link.audio_seconds - self.began

    @property
    @abstractmethod
    def idle(self) -> bool:
        """Whether no words are still to come, so that another stream could use the connection."""

    @abstractmethod
    def read(self, message: Any) -> Iterator[Transcript]: ...

    def encode(self, audio: AudioFrame) -> bytes:
        return audio.samples.tobytes()

    def ask(self) -> None:
        """Ask for a transcript now, if the vendor has a way."""

    def word(self, text: str, start: float, end: float) -> Word:
        return Word(text, start - self.began, end - self.began)

    def push(self, audio: AudioFrame) -> None:
        self.link.audio_seconds += audio.duration
        self._at_turn_end = False
        if data := self.encode(audio):  # to Deepgram, an empty message ends the stream
            self.link.send(data)

    def flush(self) -> None:
        self.asked = self.sent
        self.link.expect(self.service.timeout)
        self.ask()

    def end_turn(self) -> None:
        self.asked, self._at_turn_end = None, True
        self.link.expect(None)

    async def transcripts(self) -> AsyncGenerator[Transcript, None]:
        while not self.over:
            message = await self.link.receive()
            try:
                transcripts = list(self.read(message))
            except MISREAD as error:
                raise self.service.unreadable(error) from None
            for transcript in transcripts:
                if self.asked is not None and (transcript.end or 0.0) >= self.asked - ROUNDING:
                    self.asked = None
                    self.link.expect(None)
                yield transcript

    async def aclose(self) -> None:
        self.link.reusable = self._at_turn_end and self.idle
        if pool := self.pool:
            self.pool = None
            pool.give_back(self.link)
            if self.owns_pool:
                await pool.aclose()


class SocketSTT(ContinuousSTT):
    """A recogniser that speaks `stream_class`'s protocol to a service."""

    def __init__(self, service: Service, stream_class: type[SocketStream]) -> None:
        self._service = service
        self._stream_class = stream_class
        self._checked = False
        self._pool: Pool | None = None  # only a call's copy has one

    async def load(self) -> None:
        if not self._checked:
            async with aclosing(Pool(self._service)) as pool:
                await pool.check()
            self._checked = True

    def for_call(self) -> Self:
        """A connection is never shared, as the services keep earlier speech as context."""
        own = copy.copy(self)
        own._pool = Pool(self._service)
        own._pool.open()
        return own

    async def aclose(self) -> None:
        if self._pool:
            pool, self._pool = self._pool, None
            await pool.aclose()

    def open_stream(self) -> STTStream:
        pool = self._pool or Pool(self._service)
        stream = self._stream_class(self._service, pool.take())
        stream.pool, stream.owns_pool = pool, pool is not self._pool
        return stream

    async def stream(self, audio: AsyncIterator[AudioFrame]) -> AsyncGenerator[Transcript, None]:
        """After passing trouble, the audio that has no final transcript is sent again."""
        if not (pool := self._pool):
            async with aclosing(self.for_call()) as own, aclosing(own.stream(audio)) as parts:
                async for part in parts:
                    yield part
            return
        stretch = _Stretch(self._service, self._stream_class)
        async with (
            alongside(lambda: stretch.record(audio)),
            aclosing(pool.run(stretch.recognise)) as parts,
        ):
            async for part in parts:
                yield part
        if stretch.error:
            raise stretch.error


class _Stretch:
    def __init__(self, service: Service, stream_class: type[SocketStream]) -> None:
        self.error: Exception | None = None
        self._service = service
        self._stream_class = stream_class
        self._tape = Tape[bytes]()
        self._settled = 0.0  # seconds

    async def record(self, audio: AsyncIterator[AudioFrame]) -> None:
        resampler, held = Resampler(LISTENING_RATE), bytearray()
        size = 2 * round(CHUNK * LISTENING_RATE)
        try:
            async for frame in audio:
                held += resampler.push(frame).tobytes()
                while len(held) >= size:
                    self._tape.add(bytes(held[:size]))
                    del held[:size]
            self._tape.add(bytes(held) + resampler.flush().tobytes())
        except Exception as error:
            self.error = error
        self._tape.end()

    async def recognise(self, link: Link) -> AsyncGenerator[Transcript, None]:
        skipped = self._settled
        audio = (
            AudioFrame(np.frombuffer(chunk, np.int16), LISTENING_RATE)
            async for chunk in self._tape.play(2 * round(skipped * LISTENING_RATE))
        )
        async with aclosing(self._stream_class(self._service, link).transcribe(audio)) as parts:
            async for part in parts:
                if part.final and part.end is not None:
                    self._settled = skipped + part.end
                yield part
