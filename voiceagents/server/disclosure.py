"""What of each event a caller's socket may see."""

import json

from voiceagents.errors import secrets
from voiceagents.events import AppMessageEvent, Event
from voiceagents.server.options import Settings

# An event or field that is not listed is the developer's, so a new one is private until added.
PUBLIC = {
    "user_state": ("state",),
    "agent_state": ("state", "agent"),
    "user_caption": ("text", "speaker"),
    "user_message": ("text", "speaker", "via", "continues"),
    "not_understood": (),
    "agent_caption": ("text", "agent"),
    "agent_message": ("text", "agent", "interrupted"),
    "filler": ("text", "agent"),
    "tool_call": ("call_id", "name"),
    "tool_result": ("call_id", "name", "is_error"),
    "handoff": ("from_agent", "to_agent"),
    "app_message": ("data", "sender"),
    "turn_metrics": (
        *("latency_ms", "first_sound_ms"),
        *("stt_ms", "tools_ms", "llm_ms", "tts_ms", "wait_ms", "apology_ms"),
    ),
    "error": (),
    "idle": ("count",),
    "limit": ("what",),
    "closed": ("reason",),
}


class Disclosure:
    """For ordinary callers, or with `whole` for those who may see everything."""

    def __init__(self, settings: Settings, *, whole: bool) -> None:
        self.whole = whole
        self._secrets = [json.dumps(value)[1:-1] for value in secrets(*settings.secrets)]

    def to_json(self, event: Event, **extra: object) -> str | None:
        if isinstance(event, AppMessageEvent) and event.sender == "caller":
            return None
        if self.whole:
            fields = event.to_dict()
        elif (names := PUBLIC.get(event.type)) is not None:
            fields = {name: getattr(event, name) for name in ("type", "time", *names)}
        else:
            return None
        text = json.dumps(fields | extra)
        for secret in self._secrets:  # an exception or a tool may quote one
            text = text.replace(secret, "[hidden]")
        return text
