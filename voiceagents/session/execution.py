"""One tool call, from the model's request to its result."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from voiceagents.agents.handoffs import HistoryFilter
from voiceagents.chat import ToolCall, ToolResult
from voiceagents.errors import ToolError
from voiceagents.session.active import ActiveAgent
from voiceagents.tools.tool import Tool

UNFINISHED = "The call ended before this finished. Whether it took effect is not known."


@dataclass(frozen=True)
class Transfer:
    """A handoff whose agent is loaded and ready."""

    active: ActiveAgent
    history: HistoryFilter | None


@dataclass(eq=False)
class ToolExecution:
    """A call that the model made, and how far it has got."""

    call: ToolCall
    tool: Tool | None
    active: ActiveAgent
    start_round: Callable[["ToolExecution"], object]
    """For a sequel: the same call again, to tell an outcome that came after its first result."""
    resumes: object = None  # in a sequel, what the policy was waiting for
    twin: "ToolExecution | None" = None  # the same call, still running when the model made this
    repeats: bool = False  # the same response has this very write already
    task: asyncio.Task[None] | None = None
    output: str = UNFINISHED
    is_error: bool = True
    timed_out: bool = False
    stops_reply: bool = False
    transfer: Transfer | None = None
    writing: bool = False  # its function has been called, and it writes
    wrote: list[str] = field(default_factory=list)  # what succeeded, in it or in runs inside it
    stored: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def read_only(self) -> bool:
        return self.tool is not None and self.tool.read_only

    @property
    def writes(self) -> bool:
        return self.tool is not None and self.tool.writes

    @property
    def harmless(self) -> bool:
        """It can start before the turn is committed."""
        tool = self.tool
        return bool(
            tool and tool.read_only and not (tool.writes or tool.options.get("needs_approval"))
        )

    @property
    def result(self) -> ToolResult:
        return ToolResult(self.call.id, self.call.name, self.output, self.is_error)

    def compare(self, running: list["ToolExecution"], before: list["ToolExecution"]) -> None:
        """With the calls that the model saw running, and those before it in its response."""
        self.twin = next(filter(self.same_as, running), None)
        self.repeats = self.writes and any(map(self.same_as, before))

    def run_in(self, task: asyncio.Task[None]) -> None:
        self.task = task

    def begin_write(self) -> None:
        self.writing = True

    def note_write(self, note: str) -> None:
        self.wrote.append(note)

    def succeed(
        self, output: str, transfer: Transfer | None = None, *, stops_reply: bool = False
    ) -> None:
        self.output, self.is_error = output, False
        self.transfer, self.stops_reply = transfer, stops_reply

    def fail(self, output: str, *, timed_out: bool = False) -> None:
        self.output, self.is_error, self.timed_out = output, True, timed_out
        if self.wrote:
            self.output += f" But this part of it succeeded: {'; '.join(self.wrote)}"

    async def share_result(self, twin: "ToolExecution") -> None:
        await twin.stored.wait()
        self.output, self.is_error, self.wrote = twin.output, twin.is_error, twin.wrote

    def sequel(self, resumes: object) -> "ToolExecution":
        call = replace(self.call, id=ToolCall("").id)
        return ToolExecution(call, self.tool, self.active, self.start_round, resumes)

    def same_as(self, other: "ToolExecution") -> bool:
        """However the model spelt the arguments, and whether or not it gave the defaults."""
        if not (self.tool and other.tool and self.tool.function == other.tool.function):
            return False
        return any(form in other._arguments for form in self._arguments)

    @cached_property
    def _arguments(self) -> list[object]:
        forms: list[object] = [self.call.arguments]
        with suppress(ValueError, RecursionError):
            forms.append(json.loads(self.call.arguments or "{}"))
        with suppress(ToolError):
            forms += [self.tool.validate(self.call.arguments)] if self.tool else []
        return forms
