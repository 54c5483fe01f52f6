"""A request's messages, made ready for one model: its own reasoning, and its cache breakpoints."""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any

from voiceagents import ChatRequest
from voiceagents_plugins.openai.address import Address
from voiceagents_plugins.openai.settings import Settings
from voiceagents_plugins.openai.vendors import ANTHROPIC, AZURE, GEMINI, OPENAI

REASONING = "signed_reasoning"
"""The field of `ToolCall.extra` for the reasoning that led to a call, and who may have it back."""

_CALL_FIELDS = ("id", "type", "function")
_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_CACHED_FROM_BYTES = 2500  # less than the 1,024 tokens from which OpenAI caches


class Prompt:
    """`messages` are in the form of Chat Completions, which the other APIs translate."""

    def __init__(
        self, request: ChatRequest, settings: Settings, address: Address, *, signed: bool = True
    ) -> None:
        """Without `signed`, nothing that a model has signed goes back to it."""
        self.request = request
        self.settings = settings
        self.messages = messages = request.messages()
        self.turn_start = max(i for i, message in enumerate(messages) if message["role"] == "user")
        self.reasoning: dict[int, list[dict[str, Any]]] = {}
        """What goes back with the message at each index."""
        self.has_signatures = False
        self._system = messages[0]["content"] if messages[0]["role"] == "system" else ""
        self._address = address
        for index, message in enumerate(messages):
            for call in message.get("tool_calls", ()):
                self._sort_fields(call, index, signed)
                call["id"] = self.call_id(call["id"])
            if "tool_call_id" in message:
                message["tool_call_id"] = self.call_id(message["tool_call_id"])

    @property
    def issuer(self) -> str:
        """Reasoning is valid only for the model that wrote it. Claude's is bound to its prompt."""
        model = str(self._address), self.settings.model
        bound = (self._system, repr(self.request.tools)) if self._for_claude else ()
        return _digest(*model, *bound)

    def _sort_fields(self, call: dict[str, Any], index: int, signed: bool) -> None:
        """Under a `Fallback` or after a handoff, a call may carry another vendor's fields."""
        reasoning = call.pop(REASONING, None)
        if signed and reasoning and index > self.turn_start and reasoning["by"] == self.issuer:
            self.reasoning.setdefault(index, []).extend(reasoning["parts"])
            self.has_signatures = True
        vendor = self.settings.vendor
        takes_any = vendor is GEMINI or (vendor is OPENAI and not self._address.is_openai)
        for name in call.keys() - _CALL_FIELDS:
            if signed and takes_any:
                self.has_signatures = True
            else:
                del call[name]

    def call_id(self, given: str) -> str:
        """OpenAI and Anthropic refuse the ids that some other models give."""
        settings = self.settings
        strict = settings.family.maker in ("openai", "anthropic") or self._address.is_openai
        if (strict or settings.vendor in (ANTHROPIC, AZURE)) and not _PORTABLE_ID.fullmatch(given):
            return f"call_{_digest(given)}"
        return given

    @property
    def _fixed(self) -> str:
        fixed = self.request.fixed_prompt
        return fixed if fixed and self._system.startswith(fixed) else self._system

    @property
    def cache_key(self) -> str:
        """It sends the calls of one agent to the same cache."""
        return _digest(self._fixed, *(tool.name for tool in self.request.tools))

    @property
    def marks(self) -> bool:
        """A prompt too short for OpenAI to cache keeps the plain form that every gateway takes."""
        if not self.settings.marks_breakpoints:
            return False
        size = sum(len(message["content"].encode()) for message in self.messages)
        return self._for_claude or size + len(repr(self.request.tools)) >= _CACHED_FROM_BYTES

    @property
    def _for_claude(self) -> bool:
        return self.settings.vendor is ANTHROPIC or self.settings.family.maker == "anthropic"

    def _breakpoints(self) -> set[int]:
        """The messages at whose ends the cache is read or written, apart from the fixed prompt.

        They are the last one that the next turn will repeat, and the one that was so a turn ago.
        Claude also needs the very last marked, which OpenAI marks itself.
        """
        messages = self.messages
        end = len(messages)
        for index in (self.turn_start, self.turn_start - 2):
            if index >= 0 and messages[index]["content"].startswith("<guidance>"):
                end = index
        inputs = [i for i in range(end) if messages[i]["role"] != "assistant"]
        turn = max((i for i in inputs if messages[i]["role"] == "user"), default=0)
        marked = {*[i for i in inputs if i < turn][-1:], *inputs[-1:]}
        marked |= {len(messages) - 1} if self._for_claude else set()
        return {i for i in marked if messages[i]["content"].strip()}

    def parts(self, kind: str, mark: dict[str, Any]) -> Iterator[list[dict[str, Any]] | None]:
        """For each message, its text as parts of that `kind` if any of them bears the `mark`."""
        marks = self.marks
        marked = self._breakpoints() if marks else set()
        for index, message in enumerate(self.messages):
            text, parts = message["content"], []
            if marks and message["role"] == "system" and text.strip():
                fixed = self._fixed if text[len(self._fixed) :].strip() else text
                parts, text = [{"type": kind, "text": fixed, **mark}], text[len(fixed) :]
            if text and (parts or index in marked):
                parts.append({"type": kind, "text": text, **(mark if index in marked else {})})
            yield parts or None


def _digest(*texts: str) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:32]
