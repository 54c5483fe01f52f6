"""Whether a tool may run. A call and all its delegates share one of these."""

import asyncio
import uuid
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from voiceagents.agents.context import AgentContext
from voiceagents.errors import ToolError
from voiceagents.events import ApprovalEvent, ApprovalRequestEvent
from voiceagents.session.call import Call
from voiceagents.session.features.read_back import ReadBacks
from voiceagents.session.reply.speaker import Speaker
from voiceagents.streams import consult
from voiceagents.tools.answers import Proposal
from voiceagents.tools.approval import ApprovalRequest, Approver, consult_on, json_form, read_back
from voiceagents.tools.tool import Tool

if TYPE_CHECKING:
    from voiceagents.session.session import AgentSession

HANDLER_WAIT = 5.0  # seconds for which the talk waits for a handler
REFUSED = "It was not approved."
CALL_ENDED = "The call ended."

asked_by = ContextVar[str | None]("asked_by", default=None)
"""Whose turn led to the running tools, where a call has several people. Delegates inherit it."""


@dataclass(eq=False)
class Approval:
    request: ApprovalRequest
    arguments: dict[str, Any]  # what the tool will get, which no approver can reach
    asker: str | None = field(default_factory=asked_by.get)
    refusal: str | None = REFUSED
    decided: asyncio.Event = field(default_factory=asyncio.Event)
    awaited: asyncio.Event = field(default_factory=asyncio.Event)  # set when the talk can go on
    remarks: int | None = None  # how many the caller had made, if it was they who agreed
    deciding: asyncio.Task[None] | None = None


class Approvals:
    def __init__(self, call: Call, speaker: Speaker, session: "AgentSession") -> None:
        self._call = call
        self._session = session
        self._read_backs = ReadBacks(call, speaker)
        self.pending: dict[str, Approval] = {}

    def check(self, tool: Tool, ctx: AgentContext) -> None:
        """Raises if no approval could let it run."""
        if "plan" in (self._session.prompt.stage, ctx.session.prompt.stage):
            raise ToolError("Not run: you are only planning. Say what you would do.")
        if tool.writes and "no_writes" in ctx.cast.modes:
            raise ToolError("Not run: nothing may be changed in this conversation.")
        if self._call.closing:
            raise ToolError(f"Not run. {CALL_ENDED}")

    async def ask(
        self, tool: Tool, arguments: dict[str, Any], ctx: AgentContext
    ) -> Approval | None:
        """None if it needs none."""
        needed: object = tool.options.get("needs_approval")
        if tool.writes and "ask_writes" in ctx.cast.modes:
            needed = True
        if callable(needed):
            async with asyncio.timeout(self._call.limits.hook):
                needed = await consult_on(needed, ctx, json_form(arguments), tool.spec)
            self.check(tool, ctx)
        if not needed:
            return None
        request = ApprovalRequest(uuid.uuid4().hex, ctx.agent.id, tool.name, json_form(arguments))
        approval = self.pending[request.id] = Approval(request, arguments)
        approver = tool.options.get("approver") or self._call.options.get("approver") or "caller"
        approval.deciding = self._call.spawn(partial(self._decide, approval, approver, tool, ctx))
        asked = approver if isinstance(approver, str) else "handler"
        fields = request.id, request.agent, request.tool, json_form(arguments), asked
        self._call.emit(ApprovalRequestEvent(*fields))
        return approval

    def settle(self, id: str, refusal: str | None) -> None:
        """The first decision stands."""
        if approval := self.pending.pop(id, None):
            approval.refusal = refusal
            approval.decided.set()
            approval.awaited.set()
            if approval.deciding and approval.deciding is not asyncio.current_task():
                approval.deciding.cancel()
            self._call.emit(
                ApprovalEvent(id, approval.request.tool, refusal is None, refusal or "")
            )

    def close(self) -> None:
        for id in list(self.pending):
            self.settle(id, CALL_ENDED)

    async def _decide(
        self, approval: Approval, approver: Approver, tool: Tool, ctx: AgentContext
    ) -> None:
        refusal: str | None = "Nobody approved it in time."
        limit = asyncio.timeout(self._call.limits.approval)
        try:
            async with limit:
                if approver == "caller":
                    refusal = await self._ask_caller(approval, tool, ctx)
                else:
                    refusal = await self._ask_app(approval, approver, ctx)
        except Exception as error:
            if not limit.expired():
                refusal = REFUSED
                self._call.report("approver", error)
        self.settle(approval.request.id, refusal)

    async def _ask_caller(self, approval: Approval, tool: Tool, ctx: AgentContext) -> str | None:
        if not self._call.attended:
            return "It needs approval, and there is no caller to ask."
        request, own = approval.request, tool.options.get("read_back")
        if callable(own):
            details = await consult_on(own, ctx, request.arguments, tool.spec)
        else:
            details = read_back(request, own, approval.arguments)
        refusal = await self._read_backs.confirm(Proposal(tool.name, details), approval.asker)
        approval.remarks = self._call.remarks
        return refusal

    async def _ask_app(
        self, approval: Approval, approver: Approver, ctx: AgentContext
    ) -> str | None:
        if callable(approver):
            self._call.loop.call_later(HANDLER_WAIT, approval.awaited.set)
            answer = await consult(approver, ctx, approval.request)
            if isinstance(answer, bool):
                return None if answer else REFUSED
            if answer is not None:  # "no" is true
                raise TypeError(f"it must return True, False or None, not {answer!r}")
        approval.awaited.set()
        await approval.decided.wait()
        return approval.refusal
