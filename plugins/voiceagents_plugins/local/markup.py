"""Tool calls as local models write them, which is as JSON between two tags."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from voiceagents import ToolCall
from voiceagents_plugins._markup import Habit, MarkupFilter, WrittenCall, cut_short

CALL, END_CALL = "<tool_call>", "</tool_call>"


class Parser:
    def __init__(
        self,
        habit: Habit,
        prompt_end: str = "",
        messages: Iterable[Mapping[str, object]] = (),
        *,
        calls: bool = True,
    ) -> None:
        """Without `calls`, any that the model writes are dropped."""
        self._calls = calls
        self._markup = MarkupFilter(habit, messages, prompt_end=prompt_end)

    @property
    def busy(self) -> bool:
        return self._markup.in_call or self._markup.thinking

    def feed(self, piece: str) -> list[str | ToolCall]:
        return self._parsed(self._markup.push(piece))

    def finish(self, *, cut: bool) -> list[str | ToolCall]:
        outputs = self._parsed(self._markup.finish(answered=not cut))
        return [cut_short(o) if cut and isinstance(o, ToolCall) else o for o in outputs]

    def _parsed(self, parts: list[str | WrittenCall]) -> list[str | ToolCall]:
        outputs: list[str | ToolCall] = []
        for part in parts:
            if isinstance(part, str):
                outputs.append(part)
            elif self._calls:
                outputs += _calls(part.text.removeprefix(CALL).strip())
        return outputs


def _calls(text: str) -> list[ToolCall]:
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        return [_broken(text)]
    calls = parsed if isinstance(parsed, list) else [parsed]
    if all(isinstance(call, dict) and isinstance(call.get("name"), str) for call in calls):
        return [ToolCall(call["name"], _arguments(call)) for call in calls]
    return [_broken(text)]


def _arguments(call: dict[str, Any]) -> str:
    given = call.get("arguments", call.get("parameters")) or {}
    return given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)


def _broken(text: str) -> ToolCall:
    """The session tells the model what is wrong with it, so that it can try again."""
    name = re.search(r"""["']name["']\s*:\s*["']([^"']+)""", text)
    arguments = re.search(r"""["'](?:arguments|parameters)["']\s*:\s*(.+?)}?$""", text, re.DOTALL)
    return ToolCall(name[1] if name else "unknown", arguments[1] if arguments else text)
