"""The seams by which policies reach a turn. Each class here is the policy that does nothing."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

from voiceagents.chat import ChatMessage
from voiceagents.events import Event
from voiceagents.session.active import ActiveAgent
from voiceagents.session.execution import ToolExecution
from voiceagents.session.history import Entry
from voiceagents.tools.tool import Tool

Cleared = Callable[[], Awaitable[bool]]
"""Waits for a check to end, and says whether it left the text as it was."""
StartDraft = Callable[[str, Cleared | None], None]


@dataclass
class Check:
    """What a check has made of a text so far."""

    text: str = ""
    stopped: bool = False  # the text was refused or replaced
    error: Exception | None = None  # if it was refused
    refusal: str = ""  # what the agent then says


class InputCheck(Check):
    """The check of one turn, which may begin before the turn is over."""

    def stands_for(self, text: str, entry: Entry) -> bool:
        """Whether a check of this turn that began now would be this one."""
        return False

    async def finish(self) -> None:
        """Wait for the verdict, and make it known."""

    def cancel(self) -> None: ...


class OutputCheck(Check):
    """The check of one speech."""

    def filter(self, pieces: AsyncIterator[str]) -> AsyncIterator[str]:
        return pieces

    async def check_whole(self, text: str) -> None:
        self.text = text


class Guard:
    """Checks words on their way to the LLM and to the caller."""

    def checks_turns(self, active: ActiveAgent) -> bool:
        return False

    def check_turn(
        self, message: ChatMessage, entry: Entry | None, start_draft: StartDraft
    ) -> InputCheck:
        """`entry` is the turn's place in history, once it has one. `start_draft` is called as
        soon as the words may go to the LLM, if they may."""
        start_draft(message.text, None)
        return InputCheck(message.text)

    def check_speech(self, active: ActiveAgent, after: str = "") -> OutputCheck:
        """`after` is the text of the same reply's earlier steps."""
        return OutputCheck()

    def mask(self, event: Event) -> Event | None:
        """What may be shown of an event that holds the caller's unchecked words."""
        return event


class ToolPolicy:
    """Decides whether a tool runs, and when."""

    def begin_round(self, remarks: int) -> None:
        """Called in the task that the round's tools descend from. `remarks` is how many of the
        caller's the model knew of when it chose them."""

    async def perform(self, execution: ToolExecution, tool: Tool) -> object:
        """The tool's value. A `ToolError` tells the model why there is none."""
        return await tool.call(tool.validate(execution.call.arguments), execution.active.ctx)

    async def finished(self, execution: ToolExecution) -> None:
        """It has its result."""


class WaitPolicy:
    """Fills the silence while the caller waits."""

    def while_waiting(
        self, active: ActiveAgent, executions: Sequence[ToolExecution] = ()
    ) -> AbstractContextManager[None]:
        """Around a round of tools, or with none, around a hook, a check or a handoff."""
        return nullcontext()


@dataclass(frozen=True)
class Policies:
    """One of each."""

    guard: Guard = field(default_factory=Guard)
    tools: ToolPolicy = field(default_factory=ToolPolicy)
    waits: WaitPolicy = field(default_factory=WaitPolicy)
