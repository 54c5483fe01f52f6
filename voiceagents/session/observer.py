"""A view of one call for recorders and telemetry, which see more than events tell."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from voiceagents.audio import AudioFrame
from voiceagents.chat import TokenUsage
from voiceagents.events import ErrorEvent, Event
from voiceagents.models.protocols import LLM
from voiceagents.turns.signals import Command, Signal

logger = logging.getLogger("voiceagents")


@dataclass(frozen=True)
class LLMRequest:
    """A request that has ended, discarded drafts included. Times are on the event loop's clock."""

    agent: str
    llm: LLM | None
    began: float
    first_output: float | None
    ended: float
    tokens: TokenUsage
    error: BaseException | None
    """`CancelledError` if it was discarded or interrupted."""


class Observer:
    """Its plain methods run on the audio path, so they must not block."""

    def start(self, began: float, report: Callable[[str, Exception], None]) -> None:
        """The caller is there. Events count their time from `began`, on the event loop's clock.
        `report` makes an `error` event from a source and an exception."""

    def event(self, event: Event) -> None: ...

    def heard(self, frame: AudioFrame) -> None:
        """The caller's audio, as it arrives."""

    def kept_back(self, seconds: float) -> None:
        """The last so much of what has been `heard` is still in the audio filters."""

    def played(self, frame: AudioFrame, until: float) -> None:
        """The agent's audio that has reached the caller, ending at loop time `until`."""

    def decided(self, signal: Signal, now: float, commands: Sequence[Command]) -> None:
        """One step of the turn machine."""

    def requested(self, request: LLMRequest) -> None: ...

    async def aclose(self) -> None:
        """After the `closed` event. A call that never began has that event and no `start`."""

    async def wrapped_up(self, errors: Sequence[ErrorEvent]) -> None:
        """Later still, `after_call` or a slow `on_close` has ended, with these failures."""


class Observers(list[Observer]):
    """The observers of one call."""

    def tell(self, what: Callable[[Observer], object]) -> None:
        """One that raises is dropped, or it would fail fifty times a second."""
        for observer in tuple(self):
            try:
                what(observer)
            except Exception:
                self.remove(observer)
                logger.exception("%s failed, and sees no more of the call", type(observer).__name__)
