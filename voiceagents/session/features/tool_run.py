"""One tool call, from the model's request to its result."""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from voiceagents.agents.handoffs import Handoff
from voiceagents.chat import ToolCall, ToolResult
from voiceagents.errors import ToolError
from voiceagents.session.features.approvals import Approval
from voiceagents.session.role import Role
from voiceagents.tools.tool import Tool


@dataclass(eq=False)
class Run:
    call: ToolCall
    tool: Tool | None
    role: Role
    task: asyncio.Task[None] | None = None
    output: str = "The call ended before this finished. Whether it took effect is not known."
    is_error: bool = True
    stops_reply: bool = False
    writing: bool = False  # its function has been called, and it writes
    wrote: list[str] = field(default_factory=list)  # what succeeded, in it or in runs inside it
    transfer: tuple[Role, Handoff] | None = None
    twin: "Run | None" = None  # the same call, still running when the model made this one
    repeat: bool = False  # the same response has this very write already
    approval: Approval | None = None  # from an earlier run, which was put off
    late: asyncio.Task[Any] | None = None  # an earlier run's thread, which ended after its time-out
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

    def again(self, **changes: Any) -> "Run":
        """For news of this call that comes after its result."""
        return Run(replace(self.call, id=ToolCall("").id), self.tool, self.role, **changes)

    def same_as(self, other: "Run") -> bool:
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
