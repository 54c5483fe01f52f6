"""The conversation as an LLM reads it."""

import json
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, overload

from voiceagents.characters import WellFormed, well_formed, well_formed_json

Role = Literal["system", "user", "assistant"]

# Many chat templates insist that the user speaks first and last.
CALL_BEGINS = "(The call begins.)"
CONTINUE = "(Continue.)"
NOTED = "Understood."
# The bracket that opens the tag, however the tag is spaced or padded with invisible characters.
_PADDED_NAME = r"[\xad\u200b-\u200f\u2060\ufeff]*".join("guidance")
GUIDANCE_TAG = re.compile(rf"([<＜])(?=[\s/]*+[\W_]{{,8}}\s*+{_PADDED_NAME})", re.IGNORECASE)


@dataclass(slots=True)
class ChatMessage:
    role: Role
    text: str
    agent: str | None = None
    interrupted: bool = False
    speaker: str | None = None
    """Who said it, where a call has several people."""
    language: str | None = field(default=None, compare=False)
    """What the recogniser heard, where it says."""

    def __post_init__(self) -> None:
        self.text = well_formed(self.text)


def _new_call_id() -> str:
    return f"call_{uuid.uuid4().hex[:24]}"


@dataclass(frozen=True, slots=True)
class ToolCall(WellFormed):
    """`arguments` is the JSON text as the model wrote it, which may be broken.

    `extra` holds opaque provider fields, which go back with the call unchanged.
    """

    name: str
    arguments: str = "{}"
    id: str = field(default_factory=_new_call_id)
    extra: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        WellFormed.__post_init__(self)
        object.__setattr__(self, "arguments", well_formed_json(self.arguments))


@dataclass(frozen=True, slots=True)
class ToolResult(WellFormed):
    call_id: str
    name: str
    output: str
    is_error: bool = False


ChatItem = ChatMessage | ToolCall | ToolResult


class ChatContext:
    """An editable list of messages, tool calls and results. It copies the messages it is given."""

    def __init__(self, items: Iterable[ChatItem] = ()) -> None:
        self.items: list[ChatItem] = [
            ChatMessage(
                item.role, item.text, item.agent, item.interrupted, item.speaker, item.language
            )
            if isinstance(item, ChatMessage)
            else item
            for item in items
        ]

    def add(self, role: Role, text: str) -> ChatMessage:
        self.items.append(message := ChatMessage(role, text))
        return message

    @property
    def messages(self) -> list[ChatMessage]:
        return [item for item in self.items if isinstance(item, ChatMessage)]

    @property
    def last_user_text(self) -> str:
        return next((m.text for m in reversed(self.messages) if m.role == "user"), "")

    def paired(self) -> "ChatContext":
        """A copy without the calls and results that trimming has left without their partner."""
        called = {item.id for item in self.items if isinstance(item, ToolCall)}
        answered = {item.call_id for item in self.items if isinstance(item, ToolResult)}
        whole = called & answered
        return ChatContext(
            item
            for item in self.items
            if isinstance(item, ChatMessage)
            or (item.id if isinstance(item, ToolCall) else item.call_id) in whole
        )

    def __iter__(self) -> Iterator[ChatItem]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    @overload
    def __getitem__(self, index: int) -> ChatItem: ...
    @overload
    def __getitem__(self, index: slice) -> "ChatContext": ...
    def __getitem__(self, index: int | slice) -> "ChatItem | ChatContext":
        return ChatContext(self.items[index]) if isinstance(index, slice) else self.items[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ChatContext) and self.items == other.items

    def __repr__(self) -> str:
        return f"ChatContext({self.items!r})"


@dataclass(frozen=True, slots=True)
class ToolSpec(WellFormed):
    """What a model is told of a tool. `parameters` is a JSON schema."""

    name: str
    description: str
    parameters: Mapping[str, Any]

    def as_function(self) -> dict[str, Any]:
        """The form that OpenAI's API and chat templates share."""
        function = {"name": self.name, "description": self.description}
        return {"type": "function", "function": {**function, "parameters": self.parameters}}


@dataclass(frozen=True, slots=True)
class TokenUsage:
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """Those of `input_tokens` that the provider read from its cache."""
    input_audio_tokens: int = 0
    """These three are the parts of the first three that were sound."""
    output_audio_tokens: int = 0
    cached_audio_tokens: int = 0
    cache_write_tokens: int = 0
    """Those of `input_tokens` that the provider wrote to its cache, which may cost more."""


@dataclass(frozen=True, slots=True)
class Progress:
    """An LLM is thinking, or writing a tool call: it has not stalled, and its text can be said."""


@dataclass(frozen=True, slots=True)
class Truncated:
    """An LLM's last output, when a limit cut its reply short. The text before it stands.

    The session reports `message` as an `llm` error. No fallback or apology follows.
    """

    message: str = "The reply was cut off by the token limit. Raise max_tokens."


@dataclass(frozen=True, slots=True)
class ChatRequest:
    """One question to an LLM. A setting left at None is the model's own choice."""

    chat: ChatContext
    tools: tuple[ToolSpec, ...] = ()
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    max_tokens: int | None = None
    parallel_tool_calls: bool | None = None
    output_schema: Mapping[str, Any] | None = None
    """The answer should be a JSON object of this schema. The prompt says so too."""
    fixed_prompt: str = field(default="", compare=False)
    """The start of the system prompt that other calls share, for a cache that must be told."""

    def messages(self) -> list[dict[str, Any]]:
        """The form that OpenAI's API and chat templates share, shaped for the strictest of them.

        One leading system message, then roles that alternate, with the user first and the
        assistant never last. A later system message is guidance for one turn. It becomes an
        exchange of its own just before the caller's words, so that all before it can be cached.
        """
        system: list[str] = []
        turns: list[dict[str, Any]] = []

        def turn_of(role: str) -> dict[str, Any]:
            if not turns and role != "user":
                turns.append({"role": "user", "content": CALL_BEGINS})
            if not turns or turns[-1]["role"] != role:
                turns.append({"role": role, "content": ""})
            return turns[-1]

        for item in self.chat:
            if isinstance(item, ToolCall):
                turn_of("assistant").setdefault("tool_calls", []).append(_replayed(item))
            elif isinstance(item, ToolResult):
                turns.append({"role": "tool", "tool_call_id": item.call_id, "content": item.output})
            elif item.role == "system" and not turns:
                system.append(item.text)
            elif item.role == "system" and item.text:
                if turns[-1]["role"] == "assistant" and "tool_calls" not in turns[-1]:
                    turn_of("user")
                latest = next(turn for turn in reversed(turns) if turn["role"] == "user")
                latest.setdefault("guidance", []).append(item.text)
            elif item.text:
                turn = turn_of(item.role)
                said = f"\n{item.speaker}: {item.text}" if item.speaker else f" {item.text}"
                turn["content"] = (turn["content"] + said).lstrip()
        if not turns or turns[-1]["role"] == "assistant":
            turns.append({"role": "user", "content": CONTINUE if turns else CALL_BEGINS})
        prompt = "\n\n".join(filter(None, system))
        messages: list[dict[str, Any]] = [{"role": "system", "content": prompt}] if prompt else []
        for turn in turns:
            if "guidance" in turn or "<" in turn["content"] or "＜" in turn["content"]:
                messages += _guided(turn)
            else:
                messages.append(turn)
        for message in messages:  # a hook may have set a message's text after it was made
            message["content"] = well_formed(message["content"])
        return messages


def untagged(text: str) -> str:
    """So that it cannot pass for guidance."""
    return GUIDANCE_TAG.sub("(", text)


def _guided(turn: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The turn, after its guidance."""
    turn["content"] = untagged(turn["content"])
    if "guidance" in turn:
        text = untagged("\n\n".join(turn.pop("guidance")))
        yield {"role": "user", "content": f"<guidance>\n{text}\n</guidance>"}
        if not turn["content"]:
            return
        yield {"role": "assistant", "content": NOTED}
    yield turn


def _replayed(call: ToolCall) -> dict[str, Any]:
    """Servers reject a history whose arguments are not a JSON object, so broken ones are quoted."""
    arguments = call.arguments.strip() or "{}"
    try:
        if not isinstance(given := json.loads(arguments), dict):
            raise ValueError
        # A server's template decodes them, so a tag may hide behind JSON's escapes.
        if (safe := _untagged_values(given)) != given:
            arguments = json.dumps(safe, ensure_ascii=False)
    except (ValueError, RecursionError):
        arguments = json.dumps({"invalid_arguments": untagged(arguments)})
    function = {"name": untagged(call.name), "arguments": untagged(arguments)}
    return {**call.extra, "id": call.id, "type": "function", "function": function}


def _untagged_values(value: object) -> object:
    if isinstance(value, dict):
        return {untagged(key): _untagged_values(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_untagged_values(item) for item in value]
    return untagged(value) if isinstance(value, str) else value
