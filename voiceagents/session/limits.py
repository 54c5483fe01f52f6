"""How long a call waits for anything, and how large it may grow."""

from dataclasses import dataclass, fields

from voiceagents.errors import ConfigError


@dataclass(frozen=True)
class Limits:
    """Times are in seconds. `math.inf` switches a limit off."""

    first_sound: float = 3.5
    """With no sound this long after the caller's speech, the agent says `delay_apology`."""
    gap: float = 2.0
    """The same, for sound that runs dry in mid-speech."""
    stall: float = 12.0
    """With no transcript, token or audio for this long, the stage is given up: `apology`."""
    hook: float = 30.0
    """For `on_exit` and the hooks around a reply, and for a handoff's wait on `on_enter`."""
    after_call: float = 300.0
    """For `after_call`, and for an `on_close` that outlasts its call."""
    idle: float = 10.0
    """Silence from both sides for this long gives an `idle` event, and then another."""
    approval: float = 120.0
    """A tool call that nobody has approved in this time is refused."""
    confirmation: float = 15.0
    """The same, for a caller who stays silent after its read-back."""
    delegation: float = 4
    """How many levels of delegates there may be below an agent."""
    turn: float = 300.0
    call: float = 4 * 3600.0
    context_characters: float = 32_000
    """Past this, the LLM gets the older half of the conversation as a summary."""
    result_characters: float = 16_000
    """The LLM gets this much of a tool's result, and is told if there was more."""

    def __post_init__(self) -> None:
        for limit in fields(self):
            value = getattr(self, limit.name)
            if not (isinstance(value, float | int) and value > 0):
                raise ConfigError(f"Limits.{limit.name} is {value!r}. Give a number above 0.")
