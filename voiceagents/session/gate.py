"""The commit gate: what a draft does stays inside until the caller's turn is over."""

import asyncio
from contextvars import ContextVar

from voiceagents.models.worker import Urgency
from voiceagents.speech.utterance import Utterance


class Gate:
    """Opened or shut once. Whatever a draft's tasks ask of the call waits for that."""

    def __init__(self, utterance: Utterance) -> None:
        self.utterance = utterance
        self.is_open = False
        self.tasks: list[asyncio.Task[None]] = []  # those that make the utterance
        self._decided = asyncio.Event()

    def adopt(self, task: asyncio.Task[None]) -> None:
        self.tasks.append(task)

    def decide(self, *, opened: bool) -> bool:
        """The first decision stands. True if this was it."""
        if self._decided.is_set():
            return False
        self.is_open = opened
        self._decided.set()
        return True

    async def passed(self) -> None:
        """If the draft is discarded, whoever waits here is cancelled with it."""
        await self._decided.wait()
        if not self.is_open:
            raise asyncio.CancelledError

    def urgency(self) -> Urgency:
        return Urgency.LIVE if self.is_open else Urgency.SPECULATIVE


current_gate: ContextVar[Gate | None] = ContextVar("current_gate", default=None)


async def pass_gate() -> None:
    """Anything that reaches the caller or changes the call goes through here first."""
    if gate := current_gate.get():
        await gate.passed()
