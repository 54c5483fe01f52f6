"""Runs the tools of one LLM response. They belong to the call, so no interruption stops them."""

import asyncio
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

from voiceagents.agents.delegation import Delegate
from voiceagents.agents.handoffs import Handoff, instance, split_handoff
from voiceagents.errors import StopResponse, ToolError
from voiceagents.events import ToolCallEvent, ToolResultEvent
from voiceagents.session.call import Call
from voiceagents.session.cast import Cast
from voiceagents.session.features.approvals import Approval, asked_by
from voiceagents.session.features.fillers import covering
from voiceagents.session.features.tool_run import Run
from voiceagents.session.features.writes import Mandate, mandate
from voiceagents.session.history import Round, running_tool
from voiceagents.session.options import filler_for
from voiceagents.session.reply.speaker import Speaker
from voiceagents.session.role import Role
from voiceagents.streams import reap
from voiceagents.tools.fillers import Filler
from voiceagents.tools.results import DONE, as_text, shortened
from voiceagents.tools.time_limit import clock_stopped
from voiceagents.tools.tool import TimedOut, Tool
from voiceagents.tools.write_log import write_log

FAILED = "The tool failed. Tell the caller that it did not work."
PUT_OFF = (
    "Not run yet: it is waiting for approval. Tell the caller, and do not call it again. "
    "Its result will follow."
)
REPEAT = "Not run: it repeats the call before it. Call it again only if it is wanted twice."
LATE = "The call that timed out has now finished, and ran only once:"
# Seconds that a running tool is given when the call ends.
GRACE = 5.0  # if it only steers the call
LONGEST_WRITE = 600.0  # if it writes and has no time-out

_enclosing = ContextVar[tuple[tuple["ToolRounds", Run], ...]]("enclosing", default=())


class ToolRounds:
    def __init__(self, call: Call, cast: Cast, speaker: Speaker) -> None:
        self._call = call
        self._cast = cast
        self._speaker = speaker
        self._running: list[Run] = []
        self._put_off: list[Run] = []
        self.write_rounds = 0
        self.resume: Callable[[Run], object] = lambda run: None

    @property
    def running(self) -> list[Run]:
        return [run for run in self._running if not run.stored.is_set()]

    def start(self, run: Run) -> None:
        """It takes the starter's context, so a prefetch stays behind its draft's gate."""
        run.task = self._call.spawn(partial(self._execute, run), inherit=True)

    def begin(self, runs: Sequence[Run]) -> Round:
        """From here on the tools are in history, and `finish` must follow."""
        self._call.history.add(entry := Round([run.call for run in runs]))
        self._running += runs
        self.write_rounds += not all(run.read_only for run in runs)
        for run in runs:
            self._call.emit(ToolCallEvent(run.call.id, run.call.name, run.call.arguments))
        return entry

    async def finish(
        self, entry: Round, runs: Sequence[Run], remarks: int
    ) -> tuple[Role, Handoff] | None:
        """Store every result. If tools handed off, the first that the model called wins.

        `remarks` is how many of the caller's the model knew of when it chose them.
        """
        role = runs[0].role
        if self._call.attended:
            asked_by.set(self._call.history.last_speaker)
        if not self._call.parent:
            mandate.set(Mandate(self._call, remarks) if self._call.attended else None)

        async def see_through(run: Run) -> None:
            if not run.task and not self._call.closing:
                self.start(run)
            if run.task:
                await asyncio.wait([run.task])
            if not run.transfer:
                self._store(entry, run)

        def fillers() -> list[Filler]:
            waited = (run for run in runs if not run.stored.is_set() and not run.transfer)
            return [filler_for(role.agent, run.tool) for run in waited]

        try:
            with covering(self._call, self._speaker, role, fillers):
                if role.agent.parallel_tool_calls is False:
                    for run in runs:
                        await see_through(run)
                else:
                    async with asyncio.TaskGroup() as group:
                        for run in runs:
                            group.create_task(see_through(run))
        finally:
            transfers = [run for run in runs if run.transfer]
            for run in transfers[1:]:
                run.output, run.is_error = "Not done: another transfer came first.", True
            for run in runs:
                self._store(entry, run)
                self._running.remove(run)
            self._call.history.renew(entry)
            self._call.rounds += 1
        return transfers[0].transfer if transfers else None

    async def wind_down(self, seconds: float) -> None:
        """A write has all of its own time-out. `seconds` is for other tools."""
        tasks = {run.task: run for run in self.running if run.task}
        delegates = [task for task, run in tasks.items() if isinstance(run.tool, Delegate)]
        for task in delegates:
            task.cancel()  # its session winds down its own tools meanwhile
        try:
            with clock_stopped():  # this may be a delegate's session, whose own time is short
                if acting := [task for task, run in tasks.items() if not run.read_only]:
                    await asyncio.wait(acting, timeout=max(seconds, 0))
                if writes := {task: run.tool for task, run in tasks.items() if run.writing}:
                    limits = [tool.timeout or inf for tool in writes.values() if tool]
                    await asyncio.wait(writes, timeout=LONGEST_WRITE if inf in limits else None)
        finally:
            for task, run in tasks.items():
                if run.writing and not task.done():
                    self._cast.writes.abandon(run.call.name)
        with clock_stopped():
            await reap([task for task in tasks if task not in delegates])
            if delegates:
                await asyncio.wait(delegates)
            await self._cast.writes.wind_down(self._call)

    def _store(self, entry: Round, run: Run) -> None:
        if not run.stored.is_set():
            run.stored.set()
            entry.results[run.call.id] = result = run.result
            entry.wrote |= bool(run.wrote)
            entry.shorten(self._call.limits.result_characters / max(1, len(entry.calls) / 2))
            self._call.emit(
                ToolResultEvent(result.call_id, result.name, result.output, result.is_error)
            )

    async def _execute(self, run: Run) -> None:
        if run.twin:
            await run.twin.stored.wait()
            run.output, run.is_error, run.wrote = run.twin.output, run.twin.is_error, run.twin.wrote
            return
        running_tool.set(run.call.id)
        _enclosing.set((*_enclosing.get(), (self, run)))
        known = True
        try:
            await self._perform(run)
        except StopResponse:
            run.output, run.is_error, run.stops_reply = DONE, False, True
        except TimedOut as late:
            run.output, known = str(late), False
            if late.thread:
                # A delegate's session may end first, so the one that delegated tells the result.
                ours = (r for r, _ in _enclosing.get() if r._cast.writes is self._cast.writes)
                teller = next(ours)
                teller._call.spawn(partial(teller._resume_late, run, late.thread))
        except ToolError as error:
            run.output = str(error)
        except Exception as error:  # its message may hold what a caller should not be told
            run.output = "It did not finish." if run.wrote else FAILED
            self._call.report(f"tool:{run.call.name}", error)
        if run.is_error and run.wrote:
            run.output += f" But this part of it succeeded: {'; '.join(run.wrote)}"
        if run.writing and known:
            await self._note_write(run)

    async def _perform(self, run: Run) -> None:
        if (tool := run.tool) is None:
            known = ", ".join(run.role.tools) or "none"
            raise ToolError(f"There is no tool named '{run.call.name}'. The tools are: {known}.")
        if run.repeat:
            raise ToolError(REPEAT)
        if run.late:
            run.writing, value = True, run.late.result()
        elif tool.writes:
            arguments = await self._permitted(run, tool)
            if (log := write_log.get()) and (earlier := await log.starting(run.call)):
                run.output, run.is_error = earlier.output, earlier.is_error
                return
            write = partial(self._write, run, tool, arguments)
            value = await self._cast.writes.once(tool.name, arguments, write)
        else:
            value = await tool.call(await self._permitted(run, tool), run.role.ctx)
        target, value = split_handoff(value)
        said = [LATE] if run.late else []
        said += [] if target and value is None else [as_text(value, looks_up=tool.looks_up)]
        if target:
            # Any loading happens here, where fillers cover it and a failure reaches the model.
            run.transfer = await self._cast.prepare(instance(target.agent)), target
            said.append(f"Transferred. You are now '{run.transfer[0].agent.id}'.")
        run.output, run.is_error = "\n".join(said), False

    async def _write(self, run: Run, tool: Tool, arguments: dict[str, Any]) -> object:
        run.writing = True
        return await tool.call(arguments, run.role.ctx)

    async def _note_write(self, run: Run) -> None:
        if not (run.is_error or run.transfer):
            note = shortened(f"{run.call.name}({run.call.arguments}) gave: {run.output}", 1000)
            for _, each in _enclosing.get():
                each.wrote.append(note)
        if log := write_log.get():
            await log.finished(run.call, run.result)

    async def _permitted(self, run: Run, tool: Tool) -> dict[str, Any]:
        """The arguments to run it with. Raises if it may not run, or not yet."""
        approvals, ctx = self._cast.approvals, run.role.ctx
        approvals.check(tool, ctx)
        if approval := run.approval:
            arguments = approval.arguments
        else:
            arguments = tool.validate(run.call.arguments)
            if any(map(run.same_as, self._put_off)):
                raise ToolError(PUT_OFF)
            approval = await approvals.ask(tool, arguments, ctx)
        if approval:
            await self._approved(run, approval)
        if tool.writes:
            await self._cast.writes.check_wanted(self._call)
        approvals.check(tool, ctx)
        return arguments

    async def _approved(self, run: Run, approval: Approval) -> None:
        try:
            with clock_stopped():
                await (approval.awaited if self._call.attended else approval.decided).wait()
        except asyncio.CancelledError:
            self._cast.approvals.settle(approval.request.id, "The tool call was dropped.")
            raise
        if not approval.decided.is_set():
            self._put_off.append(again := run.again(approval=approval))
            self._call.spawn(partial(self._resume, again, approval))
            raise ToolError(PUT_OFF)
        if approval.refusal is not None:
            raise ToolError(f"Not run. {approval.refusal}")
        if approval.remarks is not None and (given := mandate.get()):
            given.remarks = approval.remarks  # their yes came after all that they had said

    async def _resume(self, run: Run, approval: Approval) -> None:
        """The decision comes as a round of its own, which the agent then tells."""
        await approval.decided.wait()
        await self._call.until(lambda: not self._call.caller_busy)
        self._put_off.remove(run)
        if not self._call.closing:
            self.resume(run)

    async def _resume_late(self, run: Run, thread: asyncio.Task[Any]) -> None:
        """So does the result of a write that went on past its time-out."""
        await asyncio.wait([thread])
        if not self._call.closing:
            self._cast.writes.forget(thread)
            self.resume(replace(run.again(late=thread), role=self._call.role))
