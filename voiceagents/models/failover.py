"""A `Fallback`'s providers in the shape of each kind of model."""

import asyncio
import copy
from collections.abc import AsyncIterator, Callable
from typing import Self

from voiceagents.audio import AudioFrame
from voiceagents.chat import ChatRequest, Progress, TokenUsage, Truncated
from voiceagents.errors import ModelError
from voiceagents.models.call_copies import CallCopies
from voiceagents.models.continuous import STTStream, Transcripts
from voiceagents.models.fallback import Providers
from voiceagents.models.meter import llm_request, tts_request
from voiceagents.models.protocols import LLM, STT, TTS, LLMOutput, Transcript, Word
from voiceagents.streams import Channel, alongside, closing


class FailoverLLM(LLM):
    has_providers = True

    def __init__(self, providers: Providers) -> None:
        self._providers = providers
        self.small = all(llm.small for llm in providers.loaded)
        self.supports_tools = all(llm.supports_tools for llm in providers.loaded)

    async def generate(self, request: ChatRequest) -> AsyncIterator[LLMOutput]:
        """One that fails while it is only thinking has said nothing, so the next is asked."""
        for others in reversed(range(len(self._providers.loaded))):
            thought = said = False
            try:
                async with closing(self._race(request)) as outputs:
                    async for output in outputs:
                        thought |= isinstance(output, Progress)
                        said |= not isinstance(output, Progress | TokenUsage)
                        yield output
            except ModelError:
                if said or not (thought and others):
                    raise
            else:
                return

    def _race(self, request: ChatRequest) -> AsyncIterator[LLMOutput]:
        async def from_first_useful(llm: LLM) -> AsyncIterator[LLMOutput]:
            useful = False
            async with closing(llm_request(llm, llm.generate(request))) as outputs:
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

    has_providers = True

    def __init__(self, providers: Providers) -> None:
        self._providers = providers

    def for_language(self, language: str) -> Self:
        return type(self)(self._providers.for_language(language))

    async def load(self) -> None:
        if not (providers := self._providers).loaded:
            await providers.load()
        self.concurrency = providers.loaded[0].concurrency
        self.language = providers.loaded[0].language
        self.reads_tags = all(tts.reads_tags for tts in providers.loaded)
        self.reads_directions = all(tts.reads_directions for tts in providers.loaded)

    def synthesize(self, text: str) -> AsyncIterator[AudioFrame]:
        return self._providers.race(lambda tts: tts_request(tts, text, tts.synthesize(text)))

    def synthesize_timed(self, text: str) -> AsyncIterator[AudioFrame | Word]:
        async def sound_first(tts: TTS) -> AsyncIterator[AudioFrame | Word]:
            """Timings alone are not an answer."""
            early: list[Word] = []
            sounding = False
            async with closing(tts_request(tts, text, tts.synthesize_timed(text))) as items:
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
    has_providers = True

    def __init__(self, providers: Providers) -> None:
        self._providers = providers
        self._own = CallCopies()
        self._answered: STT | None = None  # the copy whose transcript was last used

    def for_language(self, language: str) -> Self:
        return type(self)(self._providers.for_language(language))

    async def load(self) -> None:
        if not (providers := self._providers).loaded:
            await providers.load()
        self.rehear_seconds = providers.loaded[0].rehear_seconds
        self.flush_after = providers.loaded[0].flush_after

    def for_call(self) -> Self:
        own = copy.copy(self)
        own._own, own._answered = CallCopies(), None
        own._own.of(self._providers.loaded[0])  # so that it connects before the first turn
        return own

    def open_stream(self) -> STTStream | None:
        if not (preferred := self._providers.preferred()):
            return None
        stt, patience, rest = preferred
        stream = self._own.of(stt).open_stream()
        return stream and _WatchedStream(stt, stream, patience, rest)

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
            language: str | None = None
            async with closing(Transcripts(self._own.of(stt), feed)) as parts:
                async for part in parts:
                    results.put(Transcript(" ".join([*finals, part.text]), final=False))
                    finals += [part.text] if part.final and part.text else []
                    language = part.language or language
            self._answered = self._own.of(stt)
            yield Transcript(" ".join(finals), language=language)

        async with alongside(listen, lambda: results.pour(self._providers.race(whole, ended))):
            async for transcript in results:
                yield transcript


class _WatchedStream(STTStream):
    """A provider's stream. If it fails or is late the provider rests, so the next one is used."""

    def __init__(
        self, stt: STT, stream: STTStream, patience: float, rest: Callable[[BaseException], str]
    ) -> None:
        self.between_turns = stream.between_turns
        self.source = stt
        self._stream = stream
        self._patience = patience
        self._rest = rest
        self._results = Channel[Transcript]()
        self._deadline: asyncio.TimerHandle | None = None

    def push(self, audio: AudioFrame) -> None:
        self._stream.push(audio)

    def flush(self) -> None:
        self._stream.flush()
        if not self._deadline:
            late = ModelError(f"No answer in {self._patience:g} s.")
            loop = asyncio.get_running_loop()
            self._deadline = loop.call_later(self._patience, self._results.close, late)

    def end_turn(self) -> None:
        self._stream.end_turn()
        self._relax()

    def _relax(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = None

    async def transcripts(self) -> AsyncIterator[Transcript]:
        try:
            async with alongside(lambda: self._results.pour(self._stream.transcripts())):
                async for transcript in self._results:
                    self._relax()
                    yield transcript
        except Exception as error:
            raise ModelError(self._rest(error)) from error

    async def aclose(self) -> None:
        self._relax()
        await self._stream.aclose()
