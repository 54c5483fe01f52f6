"""A `Fallback`'s providers in the shape of each kind of model."""

import asyncio
import copy
from collections.abc import AsyncIterator
from typing import Self

from voiceagents.audio import AudioFrame
from voiceagents.chat import ChatRequest, TokenUsage, Truncated
from voiceagents.errors import ModelError
from voiceagents.models.call_copies import CallCopies
from voiceagents.models.fallback import Providers
from voiceagents.models.protocols import LLM, STT, TTS, LLMOutput, Transcript, Word
from voiceagents.streams import Channel, alongside, closing


class FailoverLLM(LLM):
    def __init__(self, providers: Providers) -> None:
        self._providers = providers
        self.supports_tools = all(llm.supports_tools for llm in providers.loaded)

    def generate(self, request: ChatRequest) -> AsyncIterator[LLMOutput]:
        async def from_first_useful(llm: LLM) -> AsyncIterator[LLMOutput]:
            useful = False
            async with closing(llm.generate(request)) as outputs:
                async for output in outputs:
                    blank = isinstance(output, str) and not output.strip()
                    idle = blank or isinstance(output, TokenUsage | Truncated)
                    if useful := useful or not idle:
                        yield output
                    elif isinstance(output, Truncated):  # nothing was heard, so another may answer
                        raise ModelError(output.message)
            last = request.chat[-1] if request.chat else None
            if not useful and getattr(last, "role", None) != "user":
                yield ""  # after a tool, having nothing to add is an answer

        return self._providers.race(from_first_useful)

    async def prime(self, request: ChatRequest) -> None:
        for llm in self._providers.loaded:
            await llm.prime(request)


class FailoverTTS(TTS):
    """It goes piece by piece, so that another voice can take over in mid-reply."""

    def __init__(self, providers: Providers) -> None:
        self._providers = providers
        self.concurrency = providers.loaded[0].concurrency
        self.language = providers.loaded[0].language
        self.reads_tags = all(tts.reads_tags for tts in providers.loaded)
        self.reads_directions = all(tts.reads_directions for tts in providers.loaded)

    def synthesize(self, text: str) -> AsyncIterator[AudioFrame]:
        return self._providers.race(lambda tts: tts.synthesize(text))

    def synthesize_timed(self, text: str) -> AsyncIterator[AudioFrame | Word]:
        async def sound_first(tts: TTS) -> AsyncIterator[AudioFrame | Word]:
            """Timings alone are not an answer."""
            early: list[Word] = []
            sounding = False
            async with closing(tts.synthesize_timed(text)) as items:
                async for item in items:
                    if isinstance(item, Word) and not sounding:
                        early.append(item)
                        continue
                    sounding = True
                    yield item
                    while early:
                        yield early.pop(0)

        return self._providers.race(sound_first)


class FailoverSTT(STT):
    def __init__(self, providers: Providers) -> None:
        self._providers = providers
        self._own = CallCopies()
        self._answered: STT | None = None  # the copy whose transcript was last used
        self.rehear_seconds = providers.loaded[0].rehear_seconds

    def for_call(self) -> Self:
        own = copy.copy(self)
        own._own, own._answered = CallCopies(), None
        own._own.of(self._providers.loaded[0])  # so that it connects before the first turn
        return own

    def hear_pause(self, audio: AudioFrame) -> float | None:
        return self._answered.hear_pause(audio) if self._answered else None

    async def aclose(self) -> None:
        await self._own.aclose()

    async def stream(self, audio: AsyncIterator[AudioFrame]) -> AsyncIterator[Transcript]:
        """Each provider gets all of the audio, and counts only once it has finished."""
        heard: list[AudioFrame] = []
        feeds: list[Channel[AudioFrame]] = []
        ended, results = asyncio.Event(), Channel[Transcript]()
        self._answered = None

        async def listen() -> None:
            try:
                async for frame in audio:
                    heard.append(frame)
                    for feed in feeds:
                        feed.put(frame)
            finally:
                ended.set()
                for feed in feeds:
                    feed.close()

        async def whole(stt: STT) -> AsyncIterator[Transcript]:
            feeds.append(feed := Channel[AudioFrame]())
            for frame in heard:
                feed.put(frame)
            if ended.is_set():
                feed.close()
            finals: list[str] = []
            async with closing(self._own.of(stt).stream(feed)) as parts:
                async for part in parts:
                    results.put(Transcript(" ".join([*finals, part.text]), final=False))
                    finals += [part.text] if part.final and part.text else []
            self._answered = self._own.of(stt)
            yield Transcript(" ".join(finals))

        async with alongside(listen, lambda: results.pour(self._providers.race(whole, ended))):
            async for transcript in results:
                yield transcript
