"""The rules for a recogniser's continuous stream."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import numpy as np

from voiceagents.audio import LISTENING_RATE, AudioFrame, Samples
from voiceagents.models.continuous import PADDING, ROUNDING, STTStream, covers
from voiceagents.models.protocols import Transcript
from voiceagents.streams import Channel, alongside
from voiceagents.testing.conformance.rules import Rule, expect
from voiceagents.turns.live_transcription import VAD_LAG
from voiceagents.turns.live_words import LiveWords

FRAME = 1280  # samples
PAUSE = 0.2  # seconds before a flush


class _Call:
    """Uses a stream as a session does."""

    def __init__(self, stream: STTStream) -> None:
        self.stream = stream
        self.results = Channel[Transcript]()
        self._words = LiveWords()
        self._sent = self._settled = 0.0

    def _push(self, samples: Samples) -> None:
        for at in range(0, len(samples), FRAME):
            self.stream.push(AudioFrame(samples[at : at + FRAME].copy(), LISTENING_RATE))
        self._sent += len(samples) / LISTENING_RATE

    def _push_silence(self, seconds: float) -> None:
        self._push(np.zeros(round(seconds * LISTENING_RATE), np.int16))

    async def say(self, samples: Samples) -> None:
        self._push(samples)
        ended = self._sent
        self._push_silence(PAUSE)
        self.stream.flush()
        while True:
            try:
                async with asyncio.timeout(PADDING):
                    part = await anext(self.results, None)
            except TimeoutError:
                self._push_silence(PADDING)
                continue
            if not isinstance(part, Transcript):
                raise AssertionError(f"it yielded {part!r}" if part else "its stream ended")
            self._check(part)
            self._words.add(part)
            if covers(part, ended, VAD_LAG):
                return

    def _check(self, part: Transcript) -> None:
        expect(part.end is not None or not part.final, f"a final transcript has no end: {part}")
        end = self._sent if part.end is None else part.end
        in_order = self._settled - ROUNDING <= end <= self._sent + ROUNDING
        expect(
            in_order, f"after {self._sent:.2f} s, final to {self._settled:.2f} s, it gave {part}"
        )
        timely = all(word.start <= word.end <= end + VAD_LAG for word in part.words)
        expect(timely, f"its words lie outside their transcript: {part}")
        expect(0 <= (part.end_of_turn or 0) <= 1, f"end_of_turn is no probability: {part}")
        self._settled = end if part.final else self._settled

    def end_turn(self) -> str:
        text = self._words.text
        self._words.end_turn()
        self.stream.end_turn()
        return text


async def stream_rules(
    open_stream: Callable[[], STTStream | None], speech: Samples, heard: Callable[[str, int], None]
) -> list[Rule]:
    """`heard` checks that a text holds the recording's words so many times.

    There are none for a recogniser that has no stream.
    """

    @asynccontextmanager
    async def calling() -> AsyncIterator[_Call]:
        if not (stream := open_stream()):
            raise AssertionError("it gave no further stream")
        call = _Call(stream)
        try:
            async with alongside(lambda: call.results.pour(stream.transcripts())):
                yield call
        finally:
            await stream.aclose()

    async def a_stream_gives_each_turn_its_own_words() -> None:
        async with calling() as call:
            for stretches in (1, 2):
                for _ in range(stretches):
                    await call.say(speech)
                heard(call.end_turn(), stretches)

    async def a_stream_reports_on_a_sound_with_no_words() -> None:
        async with calling() as call:
            await call.say(np.zeros(LISTENING_RATE // 2, np.int16))
            heard(call.end_turn(), 0)

    if not (first := open_stream()):
        return []
    await first.aclose()
    return [a_stream_gives_each_turn_its_own_words, a_stream_reports_on_a_sound_with_no_words]
