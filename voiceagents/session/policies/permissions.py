"""All that stands between a model's tool call and its function: modes, approval and consent."""

import asyncio
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

from voiceagents.agents.context import AgentContext
from voiceagents.agents.delegation import Delegate
from voiceagents.agents.handoffs import split_handoff
from voiceagents.errors import ToolError
from voiceagents.session.execution import ToolExecution
from voiceagents.session.interfaces import ToolPolicy
from voiceagents.session.policies.approvals import Approval, Approvals, asked_by
from voiceagents.session.policies.writes import Mandate, Writes, mandate
from voiceagents.session.state import CallState
from voiceagents.streams import reap
from voiceagents.tools.approval import PermissionMode
from voiceagents.tools.results import as_text, shortened
from voiceagents.tools.time_limit import clock_stopped
from voiceagents.tools.tool import TimedOut, Tool
from voiceagents.tools.write_log import write_log

PUT_OFF = (
    "Not run yet: it is waiting for approval. Tell the caller, and do not call it again. "
    "Its result will follow."
)
LATE = "The call that timed out has now finished, and ran only once:"
LONGEST_WRITE = 600.0  # seconds after the call's end, for a write with no time-out

_enclosing = ContextVar[tuple[tuple["Permissions", ToolExecution], ...]]("enclosing", default=())
"""The tool that this task runs, after the delegates and tools that it runs inside."""


class Permissions(ToolPolicy):
    """Lets a tool run only if the call's modes, its approver and the caller's last words do."""

    def __init__(
        self,
        state: CallState,
        approvals: Approvals,
        outer: "Permissions | None",
        *,
        delegated: bool,
    ) -> None:
        """`outer` is that of the call in which this one is a run."""
        self._state = state
        self._approvals = approvals
        self._outer = outer
        self._delegated = delegated
        self._writes: Writes = outer._writes if outer else Writes(state)
        self._put_off: list[ToolExecution] = []

    @property
    def _modes(self) -> tuple[PermissionMode, ...]:
        own = self._state.active.ctx.session.permission_mode
        return own, *(self._outer._modes if self._outer else ())

    def begin_round(self, remarks: int) -> None:
        state = self._state
        if state.has_caller:
            asked_by.set(state.history.last_speaker)
        if not self._delegated:
            mandate.set(Mandate(state, remarks) if state.has_caller else None)

    async def perform(self, execution: ToolExecution, tool: Tool) -> object:
        """A tool may have a caller's secret in hand, and let it slip in a result or an error."""
        secrets = self._state.secrets
        try:
            result = await self._perform(execution, tool)
        except Exception as error:
            if safe := secrets.in_place_of(error):
                raise safe from None
            raise
        if secrets.used:
            handoff, value = split_handoff(result)
            if (masked := secrets.masked_result(text := as_text(value))) != text:
                return (handoff, masked) if handoff else masked
        return result

    async def _perform(self, execution: ToolExecution, tool: Tool) -> object:
        _enclosing.set((*_enclosing.get(), (self, execution)))
        if isinstance(thread := execution.resumes, asyncio.Task):
            execution.begin_write()
            handoff, value = split_handoff(thread.result())
            said = [] if handoff and value is None else [as_text(value, looks_up=tool.looks_up)]
            told = "\n".join([LATE, *said])
            return (handoff, told) if handoff else told
        arguments = await self._permitted(execution, tool)
        if not tool.writes:
            return await tool.call(arguments, execution.active.ctx)
        if (log := write_log.get()) and (earlier := await log.starting(execution.call)):
            if earlier.is_error:
                raise ToolError(earlier.output)
            return earlier.output
        try:
            return await self._writes.once(execution, tool, arguments)
        except TimedOut as late:
            if late.thread:
                # A delegate's session may end first, so the one that delegated tells the result.
                teller, outermost = next(
                    e for e in _enclosing.get() if e[0]._writes is self._writes
                )
                sequel = replace(execution.sequel(late.thread), start_round=outermost.start_round)
                teller._state.scope.spawn(partial(teller._tell_late, sequel, late.thread))
            raise

    async def finished(self, execution: ToolExecution) -> None:
        if not execution.writing or execution.timed_out:
            return
        if not (execution.is_error or execution.transfer):
            call = execution.call
            note = shortened(f"{call.name}({call.arguments}) gave: {execution.output}", 1000)
            for _, each in _enclosing.get():
                each.note_write(note)
        if log := write_log.get():
            await log.finished(execution.call, execution.result)

    async def _permitted(self, execution: ToolExecution, tool: Tool) -> dict[str, Any]:
        """The arguments to run it with. Raises if it may not run, or not yet."""
        ctx = execution.active.ctx
        self._check(tool, ctx)
        if isinstance(execution.resumes, Approval):
            arguments = execution.resumes.arguments
            await self._approved(execution, execution.resumes)
        else:
            arguments = tool.validate(execution.call.arguments)
            if any(map(execution.same_as, self._put_off)):
                raise ToolError(PUT_OFF)
            always = tool.writes and "ask_writes" in self._modes
            needed = always or await self._approvals.needed(tool, arguments, ctx)
            self._check(tool, ctx)
            if needed:
                await self._approved(execution, self._approvals.ask(tool, arguments, ctx))
        if tool.writes:
            await self._writes.check_wanted(self._state)
        self._check(tool, ctx)
        return arguments

    def _check(self, tool: Tool, ctx: AgentContext) -> None:
        """Raises if no approval could let it run."""
        self._approvals.check_open(ctx)
        if tool.writes and "no_writes" in self._modes:
            raise ToolError("Not run: nothing may be changed in this conversation.")

    async def _approved(self, execution: ToolExecution, approval: Approval) -> None:
        try:
            with clock_stopped():
                await (approval.awaited if self._state.has_caller else approval.decided).wait()
        except asyncio.CancelledError:
            self._approvals.settle(approval.request.id, "The tool call was dropped.")
            raise
        if not approval.decided.is_set():
            self._put_off.append(sequel := execution.sequel(approval))
            self._state.scope.spawn(partial(self._tell_decision, sequel, approval))
            raise ToolError(PUT_OFF)
        if approval.refusal is not None:
            raise ToolError(f"Not run. {approval.refusal}")
        if approval.remarks is not None and (given := mandate.get()):
            given.renew(approval.remarks)

    async def _tell_decision(self, sequel: ToolExecution, approval: Approval) -> None:
        state = self._state
        await approval.decided.wait()
        await state.scope.until(lambda: not state.user_busy)
        self._put_off.remove(sequel)
        if not state.closing:
            sequel.start_round(sequel)

    async def _tell_late(self, sequel: ToolExecution, thread: asyncio.Task[Any]) -> None:
        await asyncio.wait([thread])
        if not self._state.closing:
            self._writes.forget(thread)
            sequel.start_round(replace(sequel, active=self._state.active))

    async def wind_down(self, running: Sequence[ToolExecution], seconds: float) -> None:
        """A write has all of its own time-out. `seconds` is for other tools."""
        tasks = {each.task: each for each in running if each.task}
        delegates = [task for task, each in tasks.items() if isinstance(each.tool, Delegate)]
        for task in delegates:
            task.cancel()  # its session winds down its own tools meanwhile
        with clock_stopped():  # this may be a delegate's session, whose own time is short
            try:
                if acting := [task for task, each in tasks.items() if not each.read_only]:
                    await asyncio.wait(acting, timeout=max(seconds, 0))
                if writes := {task: each.tool for task, each in tasks.items() if each.writing}:
                    limits = [tool.timeout or inf for tool in writes.values() if tool]
                    await asyncio.wait(writes, timeout=LONGEST_WRITE if inf in limits else None)
            finally:
                for task, each in tasks.items():
                    if each.writing and not task.done():
                        self._writes.abandon(each.call.name)
            await reap([task for task in tasks if task not in delegates])
            if delegates:
                await asyncio.wait(delegates)
            if not self._outer:
                await self._writes.wind_down()
