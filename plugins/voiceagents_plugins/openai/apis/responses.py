"""OpenAI's Responses API, which its newest models need in order to reason and call tools."""

from collections.abc import Iterator
from typing import Any

from voiceagents_plugins.openai.apis.completions import BREAKPOINT, token_usage
from voiceagents_plugins.openai.prompt import Prompt
from voiceagents_plugins.openai.reply import Reply

PATH = "/responses"
_LEAST_TOKENS = 16  # it refuses a lower limit


def body(prompt: Prompt) -> dict[str, Any]:
    request, effort = prompt.request, prompt.settings.effort
    fields: dict[str, Any] = {
        "input": list(_items(prompt)),
        "store": False,  # so each request carries the whole conversation
        "include": ["reasoning.encrypted_content"],
        "reasoning": effort and {"effort": effort},
        "max_output_tokens": request.max_tokens and max(request.max_tokens, _LEAST_TOKENS),
        "prompt_cache_key": prompt.cache_key,
    }
    if request.tools:  # strict is the default here, and it refuses defaults and open dicts
        functions = (tool.as_function()["function"] for tool in request.tools)
        fields["tools"] = [{"type": "function", **each, "strict": False} for each in functions]
        fields["parallel_tool_calls"] = request.parallel_tool_calls
    if request.output_schema:
        form = {"name": "output", "schema": request.output_schema, "strict": False}
        fields["text"] = {"format": {"type": "json_schema", **form}}
    return fields


def _items(prompt: Prompt) -> Iterator[dict[str, Any]]:
    for index, marked in enumerate(prompt.parts("input_text", BREAKPOINT)):
        message = prompt.messages[index]
        role, content = message["role"], marked or message["content"]
        calls = message.get("tool_calls", ())
        yield from prompt.reasoning.get(index, ())
        if role == "tool":
            result = {"call_id": message["tool_call_id"], "output": content}
            yield {"type": "function_call_output", **result}
        elif role != "assistant":
            yield {"type": "message", "role": role, "content": content}
        elif content:
            phase = "commentary" if calls else "final_answer"
            yield {"type": "message", "role": role, "content": content, "phase": phase}
        for call in calls:
            yield {"type": "function_call", "call_id": call["id"], **call["function"]}


class Events(Reply):
    def _read_event(self, event: dict[str, Any]) -> str:
        kind, index = event["type"].removeprefix("response."), event.get("output_index")
        item = event.get("item") or {}
        self.deltas += kind.endswith(".delta") or kind == "output_item.added"
        match kind, item.get("type"):
            case "output_text.delta" | "refusal.delta", _:
                return self._text(event["delta"])
            case "output_item.added", "message":
                return self._text(" " if self.spoke else "")
            case "output_item.added", "reasoning":
                return self._text("", thinking=True)
            case "output_item.done", "reasoning" if item.get("encrypted_content"):
                names = ("type", "id", "summary", "encrypted_content")
                self._reasoning.append({name: item[name] for name in names})
            case "output_item.added", "function_call":
                function = {"name": item["name"], "arguments": item.get("arguments")}
                self._calls.push({"index": index, "id": item["call_id"], "function": function})
            case "function_call_arguments.delta", _:
                self._calls.push({"index": index, "function": {"arguments": event["delta"]}})
            case "completed" | "incomplete" | "failed", _:
                self._end(event["response"], kind)
        return ""

    def _end(self, response: dict[str, Any], kind: str) -> None:
        if response.get("error"):
            self._fail({"error": response["error"]})
        reason = (response.get("incomplete_details") or {}).get("reason") or kind
        reasons = {"completed": "stop", "max_output_tokens": "length"}
        self.finish_reason = reason if reason == "content_filter" else reasons.get(reason, "error")
        self.model, self.done = str(response.get("model") or ""), True
        if usage := response.get("usage"):
            read, written = int(usage["input_tokens"]), int(usage["output_tokens"])
            self._usage = token_usage(read, written, usage.get("input_tokens_details"))
