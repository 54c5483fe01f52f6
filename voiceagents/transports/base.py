"""The line between a session and its caller."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from voiceagents.audio import AudioFrame
from voiceagents.errors import ToolError
from voiceagents.events import Event
from voiceagents.hearing.echo import EchoCanceller
from voiceagents.hearing.filters import AudioFilters


@dataclass(frozen=True)
class CallDetails:
    """What is known of a call before it starts."""

    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    caller: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    by_phone: bool = False
    """`caller` is from the phone network, where it can be forged."""
    group: bool = False
    """Several people may speak, and `caller` is only the first."""


@dataclass(frozen=True, slots=True)
class KeepTurn:
    """While `on`, the caller is known not to have finished, so no pause ends their turn."""

    on: bool


@dataclass(frozen=True, slots=True)
class Away:
    """While `on`, nobody is listening, so the agent's speech waits."""

    on: bool
    unheard: float = 0.0
    """Seconds of speech that were lost before this was known. They are played again, up to two."""


@dataclass(frozen=True, slots=True)
class Keypad:
    """One key. Keys are gathered into a turn, up to `#` or a pause."""

    key: str


@dataclass(frozen=True, slots=True)
class Talker:
    """The audio and text that follow are this person's. It ends another person's turn."""

    name: str


@dataclass(frozen=True, slots=True)
class Hush:
    """The caller asks the agent to stop talking, with a button and not with words."""


@dataclass(frozen=True, slots=True)
class AppMessage:
    """JSON data from the caller's own page or program. It goes to `on_app_message`, not the LLM."""

    data: Any


Input = AudioFrame | str | KeepTurn | Away | Keypad | Talker | Hush | AppMessage
"""Audio at any rate and channel count, a typed turn, or a signal."""


class Transport(ABC):
    sample_rate: int | None = 16_000
    """The rate that `send` is given. With None the agent writes, and no TTS is loaded."""
    channels = 1
    hears = True
    """With False no audio will come in, and no listening model is loaded."""
    audio_filters: AudioFilters = (EchoCanceller,)
    """The input stage of a call whose app gives no `audio_filters` of its own."""

    @cached_property
    def details(self) -> CallDetails:
        return CallDetails()

    async def open(self) -> None:
        """Return when someone is listening. Models are loaded before it, and greetings follow."""

    @abstractmethod
    def receive(self) -> AsyncIterator[Input]:
        """What the caller says, as they say it. Its end is a hang-up."""

    async def send(self, frame: AudioFrame) -> None:
        """Play this now, or straight after what is queued. It comes at most 0.4 s early."""

    async def clear(self) -> None:
        """Drop what has been sent and not yet played."""

    def notify(self, event: Event) -> None:
        """Told of each event as it happens. It must not block."""

    async def send_keys(self, keys: str) -> None:
        raise ToolError("Keys cannot be pressed: this is not a phone call.")

    async def transfer(self, to: str) -> None:
        raise ToolError("This kind of call cannot be transferred to a number.")
