"""The plugin's face: its options, and what it remembers of a call."""

import copy
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal, Self

import voiceagents
from voiceagents import AudioFrame, ConfigError, Samples, Transcript
from voiceagents.toolkit import LISTENING_RATE, Worker
from voiceagents_plugins._cores import model_threads
from voiceagents_plugins.whisper.checkpoint import DEFAULT_MODEL, model_folder
from voiceagents_plugins.whisper.engine import Engine, Stop
from voiceagents_plugins.whisper.hearing import Hearing, hear
from voiceagents_plugins.whisper.live import Listener, Pass
from voiceagents_plugins.whisper.pieces import LONGEST, first_piece

UNSPACED = {"zh", "yue", "ja", "th", "lo", "km", "my", "bo"}


@dataclass(slots=True)
class Memory:
    """What earlier audio from the same speaker showed."""

    language: str | None
    last: Hearing | None = None


class STT(voiceagents.STT):
    """Whisper, from a hub name, a size such as `"small"`, or a folder.

    `language=None` detects the language, and keeps it for the rest of a call once it is sure.
    `interims=False` saves processor time, but the final transcript then comes later.
    """

    rehear_seconds = 20.0  # hearing a turn again costs little, as its encoding is kept

    def __init__(
        self,
        model: str = DEFAULT_MODEL,
        *,
        language: str | None = "en",
        device: Literal["auto", "cpu", "cuda"] = "auto",
        compute_type: str | None = None,
        threads: int | None = None,
        interims: bool = True,
    ) -> None:
        if device not in ("auto", "cpu", "cuda"):
            raise ConfigError(f"Whisper has no device {device!r}. Use 'auto', 'cpu' or 'cuda'.")
        if threads is not None and threads < 1:
            raise ConfigError(f"Whisper cannot run on {threads} threads. Give 1 or more.")
        # Whisper knows no regions: "pt-BR" is "pt".
        self._language = language and language.lower().replace("_", "-").partition("-")[0]
        self._interims = interims
        self._call: Memory | None = None
        self._listeners: set[Listener] = set()
        self._worker = Worker("whisper")
        self._engine = cache(partial(_open, model, self._language, device, compute_type, threads))

    async def load(self) -> None:
        await self._worker.run(self._engine)

    def for_call(self) -> Self:
        own = copy.copy(self)
        own._call = Memory(self._language)
        return own

    async def transcribe(self, audio: AudioFrame) -> Transcript:
        frame = await self._worker.run(partial(audio.convert, LISTENING_RATE))
        return await self._transcribe(frame.samples, self._call or Memory(self._language))

    async def stream(self, audio: AsyncIterator[AudioFrame]) -> AsyncIterator[Transcript]:
        if not self._interims:
            yield await self.transcribe(AudioFrame.join([frame async for frame in audio]))
            return
        memory = self._call or Memory(self._language)
        listener = Listener(
            partial(self._hear, memory=memory, background=True), self._listeners.__len__
        )
        self._listeners.add(listener)
        told = ""
        try:
            async for interim in listener.interims(audio, memory.last):
                if interim.text and interim.text != told:
                    told = interim.text
                    yield Transcript(told, final=False, language=interim.language)
            if early := await listener.head_start():
                yield Transcript(early.text, language=early.language)
            else:
                yield await self._transcribe(listener.samples, memory)
        finally:
            self._listeners.discard(listener)
            listener.stop()
            if len(listener.samples) > self.rehear_seconds * LISTENING_RATE:
                memory.last = None  # it will not be heard again, and its encoding is large

    async def _transcribe(self, samples: Samples, memory: Memory) -> Transcript:
        texts, language = [], memory.language
        while len(samples):  # a job a piece, so that a long recording does not hold up live calls
            long = len(samples) > LONGEST
            piece = await self._worker.run(partial(first_piece, samples)) if long else samples
            hearing = await self._hear(Pass(piece), memory)
            samples = samples[len(hearing.samples) :]
            if hearing.text:
                texts.append(hearing.text)
                language = hearing.language
        return Transcript(("" if language in UNSPACED else " ").join(texts), language=language)

    async def _hear(self, run: Pass, memory: Memory, *, background: bool = False) -> Hearing:
        stop = Stop()

        def job() -> Hearing:
            run.started = True
            engine, language = self._engine(), memory.language
            memory.last = hear(engine, run.samples, language, memory.last, stop)
            if memory.last.sure_of_language:
                memory.language = memory.last.language
            return memory.last

        try:
            return await self._worker.run(job, background=background)
        finally:
            stop.request()


def _open(
    model: str, language: str | None, device: str, compute_type: str | None, threads: int | None
) -> Engine:
    from voiceagents_plugins.whisper.loading import open_engine  # slow: it imports the runtimes

    engine = open_engine(model_folder(model), device, compute_type, threads or model_threads())
    if language is not None and language not in engine.languages:
        raise ConfigError(
            f"'{model}' has no language {language!r}. "
            f"Use None to detect it, or one of: {', '.join(sorted(engine.languages))}."
        )
    return engine
