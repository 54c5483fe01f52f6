"""What to say during a long wait, and when."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from voiceagents.streams import invoke, resolved

SPACING = (4.0, 7.0, 12.0)  # seconds of silence before the second, third and last of one wait

Phrases = str | Sequence[str] | Callable[[Any], str | Awaitable[str | None] | None] | None
"""A text, texts to take in turn, or a function of the `AgentContext`."""


@dataclass(frozen=True)
class Filler:
    phrases: Phrases
    delay: float

    @property
    def fixed(self) -> Sequence[str]:
        """The texts that can be synthesised ahead of time."""
        if not self.phrases or callable(self.phrases):
            return ()
        return [self.phrases] if isinstance(self.phrases, str) else self.phrases

    def silence_before(self, said: int) -> float | None:
        """None once the wait has had all its fillers."""
        if not self.phrases or said > len(SPACING):
            return None
        return max(self.delay, SPACING[said - 1]) if said else self.delay

    async def text(self, said: int, ctx: object) -> str | None:
        if callable(self.phrases):
            text: str | None = await resolved(await invoke(self.phrases, ctx))
            return text
        return self.fixed[said % len(self.fixed)]
