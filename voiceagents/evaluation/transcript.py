"""What happened in a call, read from its events."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from voiceagents import events as e


@dataclass
class ToolUse:
    name: str
    arguments: Any
    result: e.ToolResultEvent | None = None
    """None if it never came."""
    finished: int = 0
    """Where the result stands among the events."""

    @property
    def succeeded(self) -> bool:
        return self.result is not None and not self.result.is_error


def tool_uses(events: Sequence[e.Event]) -> list[ToolUse]:
    """With those of delegates."""
    uses: dict[str, ToolUse] = {}
    for index, outer in enumerate(events):
        match outer.event if isinstance(outer, e.ChildEvent) else outer:
            case e.ToolCallEvent() as call:
                uses[call.call_id] = ToolUse(call.name, _decoded(call.arguments))
            case e.ToolResultEvent() as result if use := uses.get(result.call_id):
                use.result, use.finished = result, index
    return list(uses.values())


def _decoded(arguments: str) -> Any:
    try:
        return json.loads(arguments.strip() or "{}")
    except (ValueError, RecursionError):
        return arguments


def agents_words(events: Sequence[e.Event]) -> str:
    """All that the caller heard, fillers included."""
    kinds = e.AgentMessageEvent | e.FillerEvent
    return " ".join(event.text for event in events if isinstance(event, kinds))


def last_agent(events: Sequence[e.Event]) -> str | None:
    for event in reversed(events):
        if isinstance(event, e.HandoffEvent):
            return event.to_agent
    return next((event.agent for event in events if isinstance(event, e.AgentStateEvent)), None)


def entries(events: Sequence[e.Event]) -> Iterator[tuple[float, str, str]]:
    """The time, who or what, and the text."""
    for outer in events:
        event = outer.event if isinstance(outer, e.ChildEvent) else outer
        own, at = event is outer, outer.time
        match event:
            case e.UserMessageEvent() if own:
                yield at, "caller", event.text
            case e.AgentMessageEvent() if own:
                yield at, f"agent {event.agent}", event.text + " (cut off)" * event.interrupted
            case e.FillerEvent():
                yield at, "filler", event.text
            case e.ToolCallEvent():
                yield at, "tool call", f"{event.name} {event.arguments}"
            case e.ToolResultEvent():
                yield at, "tool error" if event.is_error else "tool result", event.output
            case e.HandoffEvent():
                yield at, "handoff", f"{event.from_agent} -> {event.to_agent}"
            case e.ErrorEvent():
                yield at, "error", f"{event.source}: {event.message}"
