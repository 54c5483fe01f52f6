"""The plugin's face: its options, and what it remembers of a call."""

import copy
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal, Self

import voiceagents
from voiceagents import AudioFrame, ConfigError, Samples, Transcript
from voiceagents.toolkit import AUTO, LISTENING_RATE, Copies, Worker, bare
from voiceagents_plugins._cores import model_threads
from voiceagents_plugins.whisper.checkpoint import DEFAULT_MODEL, model_folder
from voiceagents_plugins.whisper.engine import Engine, Stop
from voiceagents_plugins.whisper.hearing import Hearing, hear
from voiceagents_plugins.whisper.leaning import Leaning
from voiceagents_plugins.whisper.live import Listener, Pass
from voiceagents_plugins.whisper.pieces import LONGEST, first_piece

UNSPACED = {"zh", "yue", "ja", "th", "lo", "km", "my", "bo"}


@dataclass(slots=True)
class Memory:
    """What earlier audio from the same speaker showed."""

    expected: str | Leaning
    last: Hearing | None = None


class STT(voiceagents.STT):
    """Whisper, from a hub name, a size such as `"small"`, or a folder.

    It listens for the call's language, or else English, unless it is given a `language` of its
    own. With `None` or `"auto"` it detects that of each turn.
    `interims=False` saves processor time, but the final transcript then comes later.
    """

    rehear_seconds = 20.0  # hearing a turn again costs little, as its encoding is kept

    def __init__(
        self,
        model: str = DEFAULT_MODEL,
        *,
        language: str | None = "",
        device: Literal["auto", "cpu", "cuda"] = "auto",
        compute_type: str | None = None,
        threads: int | None = None,
        interims: bool = True,
    ) -> None:
        if device not in ("auto", "cpu", "cuda"):
            raise ConfigError(f"Whisper has no device {device!r}. Use 'auto', 'cpu' or 'cuda'.")
        if threads is not None and threads < 1:
            raise ConfigError(f"Whisper cannot run on {threads} threads. Give 1 or more.")
        self._model = model
        self._language = AUTO if language is None else bare(language or "en")
        self._follows_call = language == ""
        self._copies = Copies()
        self._interims = interims
        self._call: Memory | None = None
        self._listeners: set[Listener] = set()
        self._worker = Worker("whisper", turn_seconds=0.3)
        self._engine = cache(partial(_open, model, device, compute_type, threads))

    async def load(self) -> None:
        await self._worker.run(self._checked_engine)

    def for_language(self, language: str) -> Self:
        if not self._follows_call or bare(language) == self._language:
            return self
        return self._copies.get(self, bare(language), STT._listen_for)

    def _listen_for(self, language: str) -> None:
        self._language, self._call = language, None

    def for_call(self) -> Self:
        own = copy.copy(self)
        own._call = self._new_memory()
        return own

    async def transcribe(self, audio: AudioFrame) -> Transcript:
        frame = await self._worker.run(partial(audio.convert, LISTENING_RATE))
        return await self._transcribe(frame.samples, self._call or self._new_memory())

    async def stream(self, audio: AsyncIterator[AudioFrame]) -> AsyncIterator[Transcript]:
        if not self._interims:
            yield await self.transcribe(AudioFrame.join([frame async for frame in audio]))
            return
        memory = self._call or self._new_memory()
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

    def _new_memory(self) -> Memory:
        return Memory(Leaning() if self._language == AUTO else self._language)

    def _checked_engine(self) -> Engine:
        engine, language = self._engine(), self._language
        if engine.languages == ["en"] and language != "en":
            if language == AUTO and not self._follows_call:
                return engine  # asked to detect among the languages that it has
            raise ConfigError(
                f"'{self._model}' knows only English, so it cannot listen for {language!r}. "
                "Name a Whisper model without '.en', such as 'base' or 'small'."
            )
        if language != AUTO and language not in engine.languages:
            raise ConfigError(
                f"'{self._model}' has no language {language!r}. "
                f"Use 'auto' to detect it, or one of: {', '.join(sorted(engine.languages))}."
            )
        return engine

    async def _transcribe(self, samples: Samples, memory: Memory) -> Transcript:
        texts, expected = [], memory.expected
        language = expected.language if isinstance(expected, Leaning) else expected
        while len(samples):  # a job a piece, so that a long recording does not hold up live calls
            long = len(samples) > LONGEST
            piece = await self._worker.run(partial(first_piece, samples)) if long else samples
            hearing = await self._hear(Pass(piece), memory)
            samples = samples[len(hearing.samples) :]
            if hearing.text:
                texts.append(hearing.text)
                language = hearing.language or language
        return Transcript(("" if language in UNSPACED else " ").join(texts), language=language)

    async def _hear(self, run: Pass, memory: Memory, *, background: bool = False) -> Hearing:
        stop = Stop()

        def job() -> Hearing:
            run.started = True
            memory.last = hear(
                self._checked_engine(), run.samples, memory.expected, memory.last, stop
            )
            memory.expected = memory.last.after or memory.expected
            return memory.last

        try:
            return await self._worker.run(job, background=background)
        finally:
            stop.request()


def _open(model: str, device: str, compute_type: str | None, threads: int | None) -> Engine:
    from voiceagents_plugins.whisper.loading import open_engine  # slow: it imports the runtimes

    return open_engine(model_folder(model), device, compute_type, threads or model_threads())
