"""From the bytes of a streamed reply to text, tool calls and usage. No I/O."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NoReturn

from voiceagents import (
    LLMOutput,
    ModelError,
    Progress,
    TokenUsage,
    ToolCall,
    Truncated,
)
from voiceagents.toolkit import error_summary
from voiceagents_plugins._markup import Habit, MarkupFilter, WrittenCall
from voiceagents_plugins.openai.address import Address
from voiceagents_plugins.openai.calls import CallAssembler
from voiceagents_plugins.openai.failures import rejection
from voiceagents_plugins.openai.prompt import REASONING, Prompt

_CUT = ("length", "model_length")  # the second is Mistral's word for a full context
_FILTERED = "was stopped by a content filter. Check the instructions, or the filter's level."
_BROKE = "failed in mid-reply. Try again, or look at the server's log."
_FAILED = {"content_filter": _FILTERED, "error": _BROKE, "abort": _BROKE}


class Reply(ABC):
    """Each API reads its own events, and gives `finish_reason` in the words of Chat Completions."""

    def __init__(self, prompt: Prompt, address: Address, habit: Habit) -> None:
        self.model = ""
        """As the server names it."""
        self.deltas = 0
        """How many events have carried work, thinking included."""
        self.done = False
        self.finish_reason = ""
        self.spoke = False
        self._prompt = prompt
        self._address = address
        call = '{"name"' if prompt.request.tools else ""
        self._markup = MarkupFilter(habit, prompt.messages, call=call)
        self._reasoning: list[dict[str, Any]] = []
        self._written_call = ""
        self._calls = CallAssembler()
        self._usage: TokenUsage | None = None
        self._thought = False
        self._line = b""
        self._not_events = b""

    def push(self, data: bytes) -> Iterator[str | Progress]:
        """Empty `data` is the end of the body."""
        *lines, self._line = (self._line + (data or b"\n")).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                event = line[5:].strip()
                if event == b"[DONE]":
                    self.done = True
                    return
                deltas = self.deltas
                if event and (text := self._read(event)):
                    yield text
                elif self.deltas > deltas and (self._calls or self._thought):
                    yield Progress()
                if self.done:
                    return
            elif line.startswith(b"error:"):
                raise rejection(self._address, None, line[6:].decode(errors="replace"))
            elif not line.startswith((b":", b"event:", b"id:", b"retry:")):
                self._not_events += line.strip()
        if not data and self._not_events and not self.deltas:
            # A server that ignores `stream` sends one whole completion.
            if text := self._read(self._not_events):
                yield text
            self.done = True

    def _read(self, event: bytes) -> str:
        source = event.decode(errors="replace")
        try:
            data = json.loads(source)
            if data.get("error") or "error" in (data.get("object"), data.get("type")):
                self._fail(data)
            return self._read_event(data)
        except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
            raise ModelError(
                f"{self._address} sent something other than a chat completion: "
                f"{error_summary(self._address.redact(source))}. "
                "Check the base URL, which usually ends in /v1."
            ) from None

    @abstractmethod
    def _read_event(self, event: dict[str, Any]) -> str:
        """Note what it holds, and return the text that can now be said."""

    def _fail(self, error: object) -> NoReturn:
        raise rejection(self._address, None, json.dumps(error, ensure_ascii=False))

    def _text(self, content: str, *, thinking: bool = False) -> str:
        if thinking:
            self._markup.reasons_elsewhere()
        text = self._spoken(self._markup.push(content))
        self._thought = thinking or self._markup.thinking
        return text

    def _reason(self, piece: dict[str, Any], *texts: str) -> None:
        """Add to the latest part of the reasoning. Its `texts` come in pieces."""
        part = self._reasoning[-1]
        joined = {name: (part.get(name) or "") + piece[name] for name in texts if piece.get(name)}
        part |= {name: value for name, value in piece.items() if value} | joined

    def _spoken(self, parts: list[str | WrittenCall]) -> str:
        """What follows a call that did not run would speak of a result that is made up."""
        text = ""
        for part in parts:
            if isinstance(part, WrittenCall):
                self._written_call = self._written_call or part.text
            elif not self._written_call:
                text += part
        self.spoke |= bool(text)
        return text

    def finish(self) -> Iterator[LLMOutput]:
        if not (self.done or self.finish_reason):
            raise ModelError(
                f"The reply from {self._address} ended before it was complete. "
                "Try again, or look at the server's log."
            )
        cut = self.finish_reason in _CUT
        answered = not (cut or self._calls or self.finish_reason in _FAILED)
        if text := self._spoken(self._markup.finish(answered=answered)):
            yield text
        fault = self._fault()
        if self._calls and not fault:
            taken = {item.id for item in self._prompt.request.chat if isinstance(item, ToolCall)}
            parts = self._reasoning
            signed = {REASONING: {"by": self._prompt.issuer, "parts": parts}} if parts else {}
            yield from self._calls.finish(taken, signed, cut=cut)
        if self._usage:
            yield self._usage
        if fault:
            raise ModelError(f"The model at {self._address} {fault}")
        if cut:
            yield Truncated()

    def _fault(self) -> str | None:
        if self.finish_reason in _FAILED:
            return _FAILED[self.finish_reason]
        if self._calls:
            return None
        if markup := self._written_call:
            return (
                f"wrote a tool call as text, which was neither spoken nor run: {markup[:80]!r}. "
                "Turn on the server's tool parser (vLLM: --enable-auto-tool-choice "
                "--tool-call-parser; llama.cpp: --jinja), or use a model that it supports."
            )
        if not self.spoke and (self.finish_reason in _CUT or self._markup.thinking):
            return "stopped before it said anything. Raise max_tokens, or turn its thinking off."
        return None
