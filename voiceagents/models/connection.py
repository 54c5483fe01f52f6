"""What a speech-to-speech vendor implements: one connection, and the conversation that it holds."""

import asyncio
import uuid
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field

from voiceagents.audio import AudioFrame
from voiceagents.chat import ChatItem, ChatMessage, ToolCall, ToolSpec, untagged
from voiceagents.models.protocols import LLMOutput, Word


@dataclass(frozen=True, slots=True)
class SoundEnded:
    """A response will give no more sound, though it is not over yet."""


RealtimeOutput = LLMOutput | AudioFrame | Word | SoundEnded


@dataclass(frozen=True, slots=True)
class RealtimeSetup:
    """All of a request but its conversation. A setting left at None is the model's own choice."""

    instructions: str = ""
    tools: tuple[ToolSpec, ...] = ()
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    max_tokens: int | None = None
    parallel_tool_calls: bool | None = None
    spoken: bool = True
    """With False nobody will hear the sound, so the model need not make any."""


@dataclass(eq=False)
class RealtimeItem:
    """A message, a tool call or a result in the provider's conversation."""

    content: ChatItem
    heard: bool = False
    """It is the caller's sound, which `hear` has been given. Its text is not for the provider."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:24])
    """That of a tool call which the model made is the call's own."""

    @property
    def role(self) -> str:
        """A message's role, or else "tool"."""
        return self.content.role if isinstance(self.content, ChatMessage) else "tool"

    @property
    def text(self) -> str:
        """The message, the arguments or the result. Only a system message can pass for guidance."""
        content = self.content
        if not isinstance(content, ChatMessage):
            return untagged(content.arguments if isinstance(content, ToolCall) else content.output)
        text = untagged(content.text)
        return f"<guidance>\n{text}\n</guidance>" if content.role == "system" else text


class RealtimeConnection(ABC):
    """It serves one call. Its plain methods queue messages, and never raise or wait.

    If it cannot make a change, or is lost, a new one is given the whole conversation.
    """

    @property
    @abstractmethod
    def usable(self) -> bool:
        """False once it has failed, or the provider is about to end it."""

    async def settle(self) -> None:
        """Wait for what the provider still owes, such as the ids of items. Changes follow it."""

    def accepts(self, items: Sequence[RealtimeItem]) -> bool:
        """Whether these could now be added."""
        return True

    @abstractmethod
    def hear(self, audio: AudioFrame) -> None:
        """More of the caller's sound, at 16 kHz. The next item that is `heard` is made of it."""

    @abstractmethod
    def add(self, item: RealtimeItem) -> None:
        """At the end. An item that is `heard` comes again if the caller went on after a pause."""

    @abstractmethod
    def respond(self, reply: RealtimeItem) -> AsyncIterator[RealtimeOutput]:
        """One response's sound, words and tool calls. Closing it stops the work.

        `reply` stands for its speech from now on. Raise a `ModelError` whose `passing` is true
        if another try may work.
        """

    @abstractmethod
    def close(self) -> asyncio.Future[None] | None:
        """Begin to close. What it returns is done when it has."""

    # Only for a model whose `edits` is true.

    def configure(self, setup: RealtimeSetup) -> None:
        raise NotImplementedError

    def clear(self) -> None:
        """Drop the sound that is not yet part of an item."""
        raise NotImplementedError

    def insert(self, item: RealtimeItem, after: RealtimeItem | None) -> None:
        """With None, at the start."""
        raise NotImplementedError

    def remove(self, item: RealtimeItem) -> None:
        raise NotImplementedError

    def truncate(self, reply: RealtimeItem, seconds: float) -> None:
        """Only so much of its sound was heard. Its text is already cut to match."""
        raise NotImplementedError
