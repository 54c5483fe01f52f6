"""A request as a speech-to-speech model is to hold it: text, and the caller's sound for some."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from voiceagents.audio import AudioFrame
from voiceagents.chat import ChatItem, ChatMessage, ChatRequest
from voiceagents.models.connection import RealtimeSetup


@dataclass(eq=False)
class Recording:
    """The sound of one turn. It may grow, and its first `end` frames hold the words `text`."""

    frames: list[AudioFrame] = field(default_factory=list)
    text: str = ""
    end: int = 0

    def mark(self, text: str) -> None:
        self.text, self.end = text, len(self.frames)


def setup_of(request: ChatRequest, *, spoken: bool) -> RealtimeSetup:
    system = (m.text for m in takewhile(is_guidance, request.chat) if isinstance(m, ChatMessage))
    return RealtimeSetup(
        "\n\n".join(filter(None, system)),
        request.tools,
        request.temperature,
        request.top_p,
        request.top_k,
        request.max_tokens,
        request.parallel_tool_calls,
        spoken,
    )


def items_of(request: ChatRequest, recorded: Sequence[str]) -> list[ChatItem]:
    """The conversation, in an order that stays still while a turn grows.

    `recorded` are the words of the turns that there is sound for, oldest first.
    """
    items: list[ChatItem] = []
    turn_at: int | None = None  # where the last item begins, if it is the caller's
    for item in request.chat.items[len(list(takewhile(is_guidance, request.chat))) :]:
        if isinstance(item, ChatMessage) and not item.text.strip():
            continue
        if isinstance(item, ChatMessage) and item.role == "user":
            turn_at = len(items)
            items += _turn(item, recorded)
        elif is_guidance(item) and turn_at is not None:
            items.insert(turn_at, item)
            turn_at += 1
        else:
            items.append(item)
            turn_at = None
    return items


def _turn(message: ChatMessage, recorded: Sequence[str]) -> Iterator[ChatMessage]:
    """History joins a turn's fragments into one message, and each has a recording of its own."""
    if message.speaker:
        yield ChatMessage("user", f"{message.speaker}:")
    for text in _fragments(message.text, recorded):
        yield ChatMessage("user", text)


def _fragments(text: str, recorded: Sequence[str]) -> Sequence[str]:
    for first in () if text in recorded else range(len(recorded)):
        last = first + 1
        while last < len(recorded) and text.startswith(" ".join(recorded[first:last]) + " "):
            if text == " ".join(recorded[first : (last := last + 1)]):
                return recorded[first:last]
    return [text]


def is_guidance(item: ChatItem) -> bool:
    return isinstance(item, ChatMessage) and item.role == "system"
