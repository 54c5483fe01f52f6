"""Settings for a call in a room."""

from dataclasses import dataclass

from voiceagents import ConfigError

MAX_CALLS = 20
DRAIN_TIMEOUT = 1800.0


@dataclass(frozen=True, kw_only=True)
class RoomOptions:
    """Times are in seconds."""

    participant: str | None = None
    """The caller's identity. Left out, the caller is the first person in the room."""
    everyone: bool = False
    """Hear every person, and name the speaker of each turn."""
    grace: float = 8.0
    """For a caller to come back. LiveKit reports a page refresh just as it does a hang-up."""
    caller_timeout: float | None = None
    """For someone to join. With None, a worker waits 300, and `join` until the room closes."""
    answer_timeout: float = 90.0
    """For a ringing phone to be answered."""
    hang_up: bool = True
    """When the agent ends the call, take the caller out of the room too."""

    def __post_init__(self) -> None:
        if self.participant and self.everyone:
            raise ConfigError("The agent cannot hear one participant and everyone. Choose one.")
        for name in ("grace", "caller_timeout", "answer_timeout"):
            if (value := getattr(self, name)) is not None and not value >= 0:
                raise ConfigError(f"{name} is {value!r}. Give 0 or more seconds.")
