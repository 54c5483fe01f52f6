"""Anthropic's Messages API. Its version of Chat Completions does not cache prompts."""

import json
from collections.abc import Iterator
from typing import Any

from voiceagents import TokenUsage, ToolResult
from voiceagents_plugins._markup import Habit
from voiceagents_plugins.openai.address import Address
from voiceagents_plugins.openai.apis.completions import CLAUDE_BREAKPOINT
from voiceagents_plugins.openai.prompt import Prompt
from voiceagents_plugins.openai.reply import Reply

PATH = "/messages"
_MAX_TOKENS = 4096  # it requires a limit
_THINKING = {"none": "disabled", "minimal": "between_tools"}
_STOPS = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
    "schema_enforcement_failed": "error",
}


def body(prompt: Prompt) -> dict[str, Any]:
    """An `output_schema` is left to the prompt: this API takes only closed objects."""
    request, effort = prompt.request, prompt.settings.effort
    turns: list[dict[str, Any]] = []
    for role, block in _blocks(prompt):
        if not turns or turns[-1]["role"] != role:
            turns.append({"role": role, "content": []})
        turns[-1]["content"].append(block)
    fields: dict[str, Any] = {
        "system": turns.pop(0)["content"] if turns[0]["role"] == "system" else None,
        "messages": turns,
        "max_tokens": request.max_tokens or _MAX_TOKENS,
        "top_k": request.top_k,
    }
    if effort in _THINKING:
        fields["thinking"] = {"type": _THINKING[effort]}
    elif effort:
        fields["output_config"] = {"effort": effort}
    if request.tools:
        fields["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in request.tools
        ]
        if request.parallel_tool_calls is False:
            fields["tool_choice"] = {"type": "auto", "disable_parallel_tool_use": True}
    return fields


def _blocks(prompt: Prompt) -> Iterator[tuple[str, dict[str, Any]]]:
    results = (item for item in prompt.request.chat if isinstance(item, ToolResult))
    failed = {prompt.call_id(result.call_id) for result in results if result.is_error}
    for index, marked in enumerate(prompt.parts("text", CLAUDE_BREAKPOINT)):
        message = prompt.messages[index]
        role, text = message["role"], message["content"]
        plain = [{"type": "text", "text": text}] if text.strip() else []  # it refuses blank text
        if role == "tool":
            call_id = message["tool_call_id"]
            result = {"tool_use_id": call_id, "content": plain, "is_error": call_id in failed}
            yield "user", {"type": "tool_result", **result, **(CLAUDE_BREAKPOINT if marked else {})}
            continue
        if role == "user" and not plain:
            plain = [{"type": "text", "text": "..."}]
        for block in (*prompt.reasoning.get(index, ()), *(marked or plain)):
            yield role, block
        for call in message.get("tool_calls", ()):
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            yield role, {"type": "tool_use", "id": call["id"], "name": name, "input": arguments}


class Events(Reply):
    def __init__(self, prompt: Prompt, address: Address, habit: Habit) -> None:
        super().__init__(prompt, address, habit)
        self._counts: dict[str, int] = {}

    def _read_event(self, event: dict[str, Any]) -> str:
        match event["type"]:
            case "message_start":
                self._count(event["message"]["usage"])
            case "content_block_start":
                self.deltas += 1
                return self._start(event["index"], event["content_block"])
            case "content_block_delta":
                self.deltas += 1
                return self._add(event["index"], event["delta"])
            case "message_delta":
                self.finish_reason = _STOPS.get(event["delta"].get("stop_reason"), "stop")
                self._count(event["usage"])
            case "message_stop":
                self.done = True
        return ""

    def _start(self, index: int, block: dict[str, Any]) -> str:
        if block["type"] == "text":
            return self._text(" " * self.spoke + block["text"])
        if block["type"] == "tool_use":
            self._calls.push(
                {"index": index, "id": block["id"], "function": {"name": block["name"]}}
            )
        elif block["type"] in ("thinking", "redacted_thinking"):
            self._reasoning.append(block)
            return self._text("", thinking=True)
        return ""

    def _add(self, index: int, delta: dict[str, Any]) -> str:
        kind = delta.pop("type")
        if kind == "input_json_delta":
            self._calls.push({"index": index, "function": {"arguments": delta["partial_json"]}})
        elif kind in ("thinking_delta", "signature_delta"):
            self._reason({name: delta.get(name) for name in ("thinking", "signature")}, "thinking")
        return self._text(delta["text"]) if kind == "text_delta" else ""

    def _count(self, usage: dict[str, Any]) -> None:
        """Its `input_tokens` leaves out those that were read from the cache or written to it."""
        self._counts |= {name: count for name, count in usage.items() if isinstance(count, int)}
        fresh, cached, stored, written = (
            self._counts.get(f"{name}_tokens", 0)
            for name in ("input", "cache_read_input", "cache_creation_input", "output")
        )
        self._usage = TokenUsage(
            fresh + cached + stored, written, cached, cache_write_tokens=stored
        )
