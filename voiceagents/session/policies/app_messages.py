"""Data between the app and the caller's page, which no model sees."""

import json
from collections import deque
from typing import Any

from voiceagents.errors import VoiceAgentsError
from voiceagents.events import AppMessageEvent
from voiceagents.session.state import CallState

HOOK = "on_app_message"
MOST_WAITING = 1000
MOST_BYTES = 64 * 1024


def as_json(data: object) -> Any:
    """A copy, so that later changes to `data` do not reach what was sent."""
    try:
        text = json.dumps(data, allow_nan=False, ensure_ascii=False, separators=(",", ":"))
    except (TypeError, ValueError, RecursionError) as error:
        raise TypeError(f"A message must be plain JSON data: {error}") from None
    if (size := len(text.encode(errors="replace"))) > MOST_BYTES:
        raise ValueError(f"A message of {size} bytes is over the limit of {MOST_BYTES}.")
    return json.loads(text)


class AppMessages:
    """Gives the caller's messages to the agent's hook, in order, without holding up audio."""

    def __init__(self, state: CallState) -> None:
        self._state = state
        self._waiting: deque[Any] = deque()

    def take(self, data: Any) -> None:
        scope = self._state.scope
        if len(self._waiting) >= MOST_WAITING:
            problem = f"A message was dropped, as {MOST_WAITING} wait for the hook to return."
            return scope.report(HOOK, VoiceAgentsError(problem))
        scope.emit(AppMessageEvent(data, "caller"))
        self._waiting.append(data)
        if len(self._waiting) == 1:
            scope.spawn(self._deliver)

    async def _deliver(self) -> None:
        while self._waiting:
            # A task that has no such hook leaves messages to the agent that ran it.
            for active in self._state.active.lineage:
                if active.agent.overrides(HOOK):
                    await active.try_hook(HOOK, self._waiting[0])
                    break
            self._waiting.popleft()
