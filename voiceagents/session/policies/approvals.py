"""Whether a tool may run. A call and all its delegates share one of these."""

import asyncio
import uuid
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from voiceagents.agents.context import AgentContext
from voiceagents.errors import ToolError
from voiceagents.events import ApprovalEvent, ApprovalRequestEvent
from voiceagents.languages.codes import written_as
from voiceagents.session.interfaces import Guard
from voiceagents.session.pipeline.speech import SpeechQueue
from voiceagents.session.policies.read_back import ReadBacks
from voiceagents.session.state import CallState
from voiceagents.streams import consult
from voiceagents.tools.answers import Proposal
from voiceagents.tools.approval import ApprovalRequest, Approver, consult_on, json_form, read_back
from voiceagents.tools.tool import Tool

HANDLER_WAIT = 5.0  # seconds for which the talk waits for a handler
REFUSED = "It was not approved."
CALL_ENDED = "The call ended."

asked_by = ContextVar[str | None]("asked_by", default=None)
"""Whose turn led to the running tools, where a call has several people. Delegates inherit it."""


@dataclass(eq=False)
class Approval:
    """One tool call that waits for a decision, or has had it."""

    request: ApprovalRequest
    arguments: dict[str, Any]  # what the tool will get, which no approver can reach
    asker: str | None = field(default_factory=asked_by.get)
    refusal: str | None = REFUSED
    remarks: int | None = None  # how many the caller had made, if it was they who decided
    decided: asyncio.Event = field(default_factory=asyncio.Event)
    awaited: asyncio.Event = field(default_factory=asyncio.Event)  # set when the talk can go on

    def decide(self, refusal: str | None, remarks: int | None) -> None:
        self.refusal, self.remarks = refusal, remarks
        self.decided.set()
        self.awaited.set()


class Approvals:
    """Asks the caller or the app, and keeps what is pending."""

    def __init__(self, state: CallState, speech: SpeechQueue, guard: Guard) -> None:
        self._state = state
        self._read_backs = ReadBacks(state, speech, guard)
        self._deciding: dict[str, asyncio.Task[None]] = {}
        self.pending: dict[str, Approval] = {}

    def check_open(self, ctx: AgentContext) -> None:
        """Raises if no tool may run at present, in the call or in any delegate of it."""
        if "plan" in (self._state.active.ctx.session.prompt.stage, ctx.session.prompt.stage):
            raise ToolError("Not run: you are only planning. Say what you would do.")
        if self._state.closing:
            raise ToolError(f"Not run. {CALL_ENDED}")

    async def needed(self, tool: Tool, arguments: dict[str, Any], ctx: AgentContext) -> bool:
        if not callable(needed := tool.options.get("needs_approval")):
            return bool(needed)
        async with asyncio.timeout(self._state.limits.hook):
            return bool(await consult_on(needed, ctx, json_form(arguments), tool.spec))

    def ask(self, tool: Tool, arguments: dict[str, Any], ctx: AgentContext) -> Approval:
        request = ApprovalRequest(uuid.uuid4().hex, ctx.agent.id, tool.name, json_form(arguments))
        approval = self.pending[request.id] = Approval(request, arguments)
        approver = tool.options.get("approver") or self._state.options.get("approver") or "caller"
        deciding = partial(self._decide, approval, approver, tool, ctx)
        self._deciding[request.id] = self._state.scope.spawn(deciding)
        asked = approver if isinstance(approver, str) else "handler"
        fields = request.id, request.agent, request.tool, json_form(arguments), asked
        self._state.scope.emit(ApprovalRequestEvent(*fields))
        return approval

    def settle(self, id: str, refusal: str | None, remarks: int | None = None) -> None:
        """The first decision stands."""
        if approval := self.pending.pop(id, None):
            approval.decide(refusal, remarks)
            if (deciding := self._deciding.pop(id)) is not asyncio.current_task():
                deciding.cancel()
            self._state.scope.emit(
                ApprovalEvent(id, approval.request.tool, refusal is None, refusal or "")
            )

    def close(self) -> None:
        for id in list(self.pending):
            self.settle(id, CALL_ENDED)

    async def _decide(
        self, approval: Approval, approver: Approver, tool: Tool, ctx: AgentContext
    ) -> None:
        refusal: str | None = "Nobody approved it in time."
        limit = asyncio.timeout(self._state.limits.approval)
        try:
            async with limit:
                if approver == "caller":
                    refusal = await self._ask_caller(approval, tool, ctx)
                else:
                    refusal = await self._ask_app(approval, approver, ctx)
        except Exception as error:
            if not limit.expired():
                refusal = REFUSED
                self._state.scope.report("approver", error)
        remarks = self._state.remarks if approver == "caller" else None
        self.settle(approval.request.id, refusal, remarks)

    async def _ask_caller(self, approval: Approval, tool: Tool, ctx: AgentContext) -> str | None:
        if not self._state.has_caller:
            return "It needs approval, and there is no caller to ask."
        request, own = approval.request, tool.options.get("read_back")
        if callable(own):
            details = await consult_on(own, ctx, request.arguments, tool.spec)
        else:
            speaker = self._state.active.ctx  # a delegate's request is read by whoever has the call
            voice = speaker.models.tts.language if speaker.models.tts else None
            language = speaker.language and written_as(voice, speaker.language)
            details = read_back(request, own, approval.arguments, language)
        return await self._read_backs.confirm(Proposal(tool.name, details), approval.asker)

    async def _ask_app(
        self, approval: Approval, approver: Approver, ctx: AgentContext
    ) -> str | None:
        if callable(approver):
            self._state.scope.loop.call_later(HANDLER_WAIT, approval.awaited.set)
            answer = await consult(approver, ctx, approval.request)
            if isinstance(answer, bool):
                return None if answer else REFUSED
            if answer is not None:  # "no" is true
                raise TypeError(f"it must return True, False or None, not {answer!r}")
        approval.awaited.set()
        await approval.decided.wait()
        return approval.refusal
