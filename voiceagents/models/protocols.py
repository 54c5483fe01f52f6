"""The five kinds of model. One object serves many calls at once, so it keeps no call's state."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, TypeVar

from voiceagents.audio import AudioFrame, Samples
from voiceagents.characters import WellFormed
from voiceagents.chat import ChatRequest, Progress, TokenUsage, ToolCall, Truncated
from voiceagents.streams import closing

if TYPE_CHECKING:
    from voiceagents.models.continuous import STTStream

T = TypeVar("T")

LLMOutput = str | ToolCall | Progress | TokenUsage | Truncated


async def _only(item: T) -> AsyncIterator[T]:
    yield item


@dataclass(frozen=True, slots=True)
class Word(WellFormed):
    """When a word sounds, in seconds from the start of its speech or stream."""

    text: str
    start: float
    end: float


@dataclass(frozen=True, slots=True)
class Transcript(WellFormed):
    """An interim transcript is replaced by the next one; final ones add up.

    The fields after `language` are for a `ContinuousSTT`.
    """

    text: str
    final: bool = True
    language: str | None = None
    end: float | None = None
    """How far into the stream the recogniser had listened, in seconds."""
    words: Sequence[Word] = ()
    end_of_turn: float | None = None
    """The recogniser's own probability that the turn is over."""


class Model:
    """The string `"plugin:name"` makes `Class("name")`, and `"plugin"` makes `Class()`."""

    async def load(self) -> None:
        """Fetch, load and run once, or raise `ModelError`. It may be called again."""

    async def aclose(self) -> None:
        """Release connections."""


class VAD(Model, ABC):
    window = 512
    """How many 16 kHz samples each score covers."""

    @abstractmethod
    def scorer(self) -> Callable[[Samples], Awaitable[float]]:
        """A function with one call's state, from the next window to the probability of speech."""


class TurnDetector(Model, ABC):
    @abstractmethod
    async def predict(self, audio: AudioFrame) -> float:
        """The probability that the turn is over, given its last seconds up to a short silence."""


class STT(Model):
    """A batch provider implements `transcribe`, a streaming one `stream`. Each gives the other."""

    rehear_seconds = 12.0
    """When the caller goes on after a pause, up to this much of the turn is sent again with what
    follows, because half a sentence is recognised badly. Streaming providers set it to 0."""
    flush_after = 0.0
    """The seconds of silence before it is made to give a final transcript."""

    def for_call(self) -> Self:
        """Override it to return a copy that holds one call's state. The session closes the copy."""
        return self

    def for_language(self, language: str) -> Self:
        """A copy that shares this one's weights and connections, and listens for that language.

        It is a code such as "es" or "pt-BR", or "auto". A language that the user gave the
        recogniser itself stands, and one that cannot be told returns itself.
        """
        return self

    def open_stream(self) -> "STTStream | None":
        """A `ContinuousSTT` gives a stream that lasts across pauses and turns."""
        return None

    def hear_pause(self, audio: AudioFrame) -> float | None:
        """Given each frame of a pause in a turn, between one `stream` and the next.

        A recogniser that can tell returns the probability that the turn is over, and stands in
        for the turn detector. It must neither block nor raise.
        """
        return None

    async def transcribe(self, audio: AudioFrame) -> Transcript:
        if type(self).stream is STT.stream:
            raise NotImplementedError(f"{type(self).__name__} needs transcribe() or stream().")
        finals = [part async for part in self.stream(_only(audio)) if part.final]
        language = next((part.language for part in finals if part.language), None)
        return Transcript(" ".join(part.text for part in finals if part.text), language=language)

    async def stream(self, audio: AsyncIterator[AudioFrame]) -> AsyncIterator[Transcript]:
        """`audio` arrives while the caller speaks, and ends when they pause."""
        yield await self.transcribe(AudioFrame.join([frame async for frame in audio]))


class LLM(Model, ABC):
    supports_tools = True
    """Read after `load`."""
    small = False
    """It follows only a rule or two, so it is given a short prompt. Read after `load`."""
    warm_up_seconds = 0.0
    """Further time allowed for the first output, where a server loads its model on demand."""

    @abstractmethod
    def generate(self, request: ChatRequest) -> AsyncIterator[LLMOutput]:
        """Text as it comes, and each tool call once it is whole. Closing it stops the work."""

    async def prime(self, request: ChatRequest) -> None:
        """A hint that later requests begin like this one, for a model that caches prompts."""


class TTS(Model):
    """A batch provider implements `synthesize`, a streaming one `stream`. Any rate will do."""

    language: str | None = None
    """Such as "en" or "de_DE", read after `load`. Prices, times and codes are spelt out for it."""
    reads_tags = False
    """It obeys tags such as `<break time="1s"/>`. Otherwise they are dropped from its text."""
    reads_directions = False
    """It acts on stage directions in square brackets, such as `[laughs]`, so they are kept."""
    concurrency = 1
    """How many pieces of a reply `synthesize` is given at once. 2 hides a server's round trip."""

    def for_language(self, language: str) -> Self:
        """A voice for that language, which may need `load`. One that the user chose stands."""
        return self

    async def synthesize(self, text: str) -> AsyncIterator[AudioFrame]:
        """Speak one clause or sentence."""
        async with closing(self.stream(_only(text))) as items:
            async for item in items:
                if isinstance(item, AudioFrame):
                    yield item

    def synthesize_timed(self, text: str) -> AsyncIterator[AudioFrame | Word]:
        """The same, with the word timings that a streaming provider gives."""
        streams = type(self).synthesize is TTS.synthesize
        return self.stream(_only(text)) if streams else self.synthesize(text)

    def stream(self, text: AsyncIterator[str]) -> AsyncIterator[AudioFrame | Word]:
        """Speak a whole reply whose pieces are still arriving, with word timings if known."""
        raise NotImplementedError(f"{type(self).__name__} needs synthesize() or stream().")
