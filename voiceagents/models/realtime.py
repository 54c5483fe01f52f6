"""`Realtime`: a model that hears the caller's sound, and answers with its own."""

import asyncio
import math
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable
from typing import TypeVar

from voiceagents.audio import AudioFrame
from voiceagents.chat import ChatRequest, Progress, TokenUsage, ToolCall, Truncated
from voiceagents.errors import ModelError
from voiceagents.models.connection import RealtimeConnection, RealtimeSetup
from voiceagents.models.conversation import Conversation
from voiceagents.models.fallback import Providers
from voiceagents.models.meter import llm_request
from voiceagents.models.protocols import LLM, TTS, LLMOutput
from voiceagents.streams import closing

T = TypeVar("T")

REST = 30.0  # seconds for which a cascade answers once every provider has failed


class Realtime(LLM):
    """A speech-to-speech model. Where nobody is listening it serves as an LLM, by its words."""

    kind = "realtime"
    edits = False
    """Its connections can take back what they were told. Otherwise a new one takes over."""
    voice: TTS | None = None
    """A TTS that sounds like it, for greetings and other fixed phrases."""

    @abstractmethod
    def connect(self, setup: RealtimeSetup) -> RealtimeConnection:
        """A connection for one call, which can be used at once and opens meanwhile."""

    async def generate(self, request: ChatRequest) -> AsyncIterator[LLMOutput]:
        conversation = Conversation(self.connect, edits=self.edits, spoken=False)
        try:
            async with closing(conversation.respond(request)) as outputs:
                async for output in outputs:
                    if isinstance(output, str | ToolCall | Progress | TokenUsage | Truncated):
                        yield output
        finally:
            await conversation.aclose()

    @property
    def preferred(self) -> "Realtime | None":
        """The provider that would be asked now. None if all have just failed."""
        return self

    def ask(self, question: Callable[["Realtime"], AsyncIterator[T]]) -> AsyncIterator[T]:
        """The answer of whichever provider gives one."""
        return question(self)


class FailoverRealtime(Realtime):
    """A `Fallback`'s providers. Each has a conversation of its own with a call."""

    has_providers = True

    def __init__(self, providers: Providers) -> None:
        self._providers = providers
        self._rested_until = -math.inf

    @property
    def preferred(self) -> Realtime | None:
        first = self._providers.preferred()
        return first[0] if first else None

    @property
    def resting(self) -> bool:
        """All of them have just failed."""
        return asyncio.get_running_loop().time() < self._rested_until

    def connect(self, setup: RealtimeSetup) -> RealtimeConnection:
        raise NotImplementedError("Its providers have the connections.")

    def generate(self, request: ChatRequest) -> AsyncIterator[LLMOutput]:
        return self.ask(lambda model: llm_request(model, model.generate(request)))

    async def ask(self, question: Callable[[Realtime], AsyncIterator[T]]) -> AsyncIterator[T]:
        async def from_first_useful(model: Realtime) -> AsyncIterator[T]:
            early: list[T] = []
            useful = False
            async with closing(question(model)) as outputs:
                async for output in outputs:
                    early.append(output)
                    useful = useful or isinstance(output, str | ToolCall | AudioFrame | Progress)
                    while useful and early:
                        yield early.pop(0)

        try:
            async with closing(self._providers.race(from_first_useful)) as outputs:
                async for output in outputs:
                    yield output
        except ModelError:
            self._rested_until = asyncio.get_running_loop().time() + REST
            raise
