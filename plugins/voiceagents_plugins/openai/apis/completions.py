"""Chat Completions, which OpenAI and most other servers have."""

from typing import Any

from voiceagents import TokenUsage
from voiceagents_plugins.openai.prompt import Prompt
from voiceagents_plugins.openai.reply import Reply
from voiceagents_plugins.openai.vendors import OPENROUTER

PATH = "/chat/completions"
BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
CLAUDE_BREAKPOINT = {"cache_control": {"type": "ephemeral"}}
_UNSIGNED = "skip_thought_signature_validator"  # Google's value for a call that Gemini did not make


def body(prompt: Prompt) -> dict[str, Any]:
    request, settings = prompt.request, prompt.settings
    fields: dict[str, Any] = {
        "messages": _messages(prompt),
        "stream_options": {"include_usage": True},
        "reasoning_effort": settings.effort,
        "top_k": request.top_k,
        settings.limit_field: request.max_tokens,
    }
    if settings.vendor is OPENROUTER and settings.effort:
        fields["reasoning"] = {"effort": settings.effort}
    if settings.family.maker == "openai" and prompt.marks:
        fields["prompt_cache_key"] = prompt.cache_key
    if request.tools:
        fields["tools"] = [tool.as_function() for tool in request.tools]
        fields["parallel_tool_calls"] = request.parallel_tool_calls
    if request.output_schema:  # not strict, which refuses defaults and open dicts
        schema = {"name": "output", "schema": request.output_schema}
        fields["response_format"] = {"type": "json_schema", "json_schema": schema}
    return fields


def _messages(prompt: Prompt) -> list[dict[str, Any]]:
    maker = prompt.settings.family.maker
    parts = prompt.parts("text", CLAUDE_BREAKPOINT if maker == "anthropic" else BREAKPOINT)
    messages = [
        {**message, "content": marked or message["content"]}
        for message, marked in zip(prompt.messages, parts, strict=True)
    ]
    for index, message in enumerate(messages):
        if details := prompt.reasoning.get(index):
            message["reasoning_details"] = details
        elif maker == "google" and index > prompt.turn_start and "tool_calls" in message:
            # Gemini refuses a step of this turn whose first call has no signature.
            first, *others = message["tool_calls"]
            if prompt.settings.vendor is OPENROUTER:
                detail = {"type": "reasoning.encrypted", "format": "google-gemini-v1", "index": 0}
                message["reasoning_details"] = [{**detail, "id": first["id"], "data": _UNSIGNED}]
            else:
                unsigned = {"extra_content": {"google": {"thought_signature": _UNSIGNED}}}
                message["tool_calls"] = [unsigned | first, *others]
    return messages


def token_usage(read: int, written: int, details: dict[str, Any] | None) -> TokenUsage:
    cached, stored = (
        int((details or {}).get(f"{n}_tokens") or 0) for n in ("cached", "cache_write")
    )
    return TokenUsage(read, written, cached, cache_write_tokens=stored)


class Events(Reply):
    def _read_event(self, event: dict[str, Any]) -> str:
        self.model = str(event.get("model") or self.model)
        groq = event.get("x_groq") or {}
        if groq.get("error"):
            self._fail(groq)
        if usage := event.get("usage") or groq.get("usage"):
            read, written, total = (
                int(usage.get(f"{name}_tokens") or 0) for name in ("prompt", "completion", "total")
            )
            # Gemini counts its thinking only in the total.
            self._usage = token_usage(
                read, max(written, total - read), usage.get("prompt_tokens_details")
            )
        choices = event.get("choices")
        return self._read_choice(choices[0]) if choices else ""

    def _read_choice(self, choice: dict[str, Any]) -> str:
        reason = str(choice.get("finish_reason") or self.finish_reason)
        if choice.get("error") or reason.startswith("function_call_filter"):
            self._fail({"error": choice.get("error") or reason})
        self.finish_reason = reason.partition(":")[0]  # Gemini adds its own word after a colon
        delta = choice.get("delta") or choice.get("message") or {}
        self.deltas += any(value for key, value in delta.items() if key != "role")
        for fragment in delta.get("tool_calls") or ():
            self._calls.push(fragment)
        for piece in delta.get("reasoning_details") or ():
            self._read_detail(piece)
        content = delta.get("content") or delta.get("refusal") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        thinking = bool(delta.get("reasoning") or delta.get("reasoning_content"))
        return self._text(content, thinking=thinking)

    def _read_detail(self, piece: dict[str, Any]) -> None:
        """OpenRouter streams text in pieces, with its signature last. Encrypted parts are whole."""
        last = self._reasoning[-1] if self._reasoning else None
        same = last and all(last.get(key) == piece.get(key) for key in ("type", "index"))
        if same and "data" not in piece:
            self._reason(piece, "text", "summary")
        else:
            self._reasoning.append(piece)
