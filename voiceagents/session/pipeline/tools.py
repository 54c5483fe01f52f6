"""Runs the tools of one response. They belong to the call, so no interruption stops them."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial

from voiceagents.agents.handoffs import TRANSFERRED, instance, split_handoff
from voiceagents.chat import ToolCall
from voiceagents.errors import StopResponse, ToolError
from voiceagents.events import ToolCallEvent, ToolResultEvent
from voiceagents.session.active import ActiveAgent
from voiceagents.session.execution import ToolExecution, Transfer
from voiceagents.session.history import ToolRound, running_tool
from voiceagents.session.interfaces import Policies
from voiceagents.session.stack import AgentStack
from voiceagents.session.state import CallState
from voiceagents.tools.results import DONE, as_text
from voiceagents.tools.tool import TimedOut, Tool

FAILED = "The tool failed. Tell the caller that it did not work."
REPEAT = "Not run: it repeats the call before it. Call it again only if it is wanted twice."


class ToolRunner:
    """Takes each round of tool calls into history, runs them, and stores their results."""

    def __init__(
        self,
        state: CallState,
        stack: AgentStack,
        policies: Policies,
        start_round: Callable[[ToolExecution], object],
    ) -> None:
        self.write_rounds = 0
        self._state = state
        self._stack = stack
        self._policies = policies
        self._start_round = start_round
        self._running: list[ToolExecution] = []

    @property
    def running(self) -> list[ToolExecution]:
        return [each for each in self._running if not each.stored.is_set()]

    def execution(self, call: ToolCall, tool: Tool | None, active: ActiveAgent) -> ToolExecution:
        return ToolExecution(call, tool, active, self._start_round)

    def start(self, execution: ToolExecution) -> None:
        """It takes the starter's context, so one that starts early stays behind its gate."""
        execution.run_in(self._state.scope.spawn(partial(self._execute, execution), inherit=True))

    def begin(self, executions: Sequence[ToolExecution]) -> ToolRound:
        """From here on the tools are in history, and `finish` must follow."""
        self._state.history.add(entry := ToolRound([each.call for each in executions]))
        self._running += executions
        self.write_rounds += not all(each.read_only for each in executions)
        for call in entry.calls:
            self._state.scope.emit(ToolCallEvent(call.id, call.name, call.arguments))
        return entry

    async def finish(
        self, entry: ToolRound, executions: Sequence[ToolExecution], remarks: int
    ) -> Transfer | None:
        """Store every result. If tools handed off, the first that the model called wins."""
        state, active = self._state, executions[0].active
        self._policies.tools.begin_round(remarks)

        async def see_through(execution: ToolExecution) -> None:
            if not execution.task and not state.closing:
                self.start(execution)
            if execution.task:
                await asyncio.wait([execution.task])
            if not execution.transfer:
                self._store(entry, execution)

        try:
            with self._policies.waits.while_waiting(active, executions):
                if active.agent.parallel_tool_calls is False:
                    for execution in executions:
                        await see_through(execution)
                else:
                    async with asyncio.TaskGroup() as group:
                        for execution in executions:
                            group.create_task(see_through(execution))
        finally:
            transfers = [each for each in executions if each.transfer]
            for execution in transfers[1:]:
                execution.fail("Not done: another transfer came first.")
            for execution in executions:
                self._store(entry, execution)
                self._running.remove(execution)
            state.history.renew(entry)
            state.count_tool_round()
        return transfers[0].transfer if transfers else None

    def _store(self, entry: ToolRound, execution: ToolExecution) -> None:
        if not execution.stored.is_set():
            execution.stored.set()
            result = execution.result
            entry.store(result, self._state.limits.result_characters, wrote=bool(execution.wrote))
            event = ToolResultEvent(result.call_id, result.name, result.output, result.is_error)
            self._state.scope.emit(event)

    async def _execute(self, execution: ToolExecution) -> None:
        if execution.twin:
            return await execution.share_result(execution.twin)
        running_tool.set(execution.call.id)
        try:
            await self._perform(execution)
        except StopResponse:
            execution.succeed(DONE, stops_reply=True)
        except ToolError as error:
            execution.fail(str(error), timed_out=isinstance(error, TimedOut))
        except Exception as error:  # its message may hold what a caller should not be told
            execution.fail("It did not finish." if execution.wrote else FAILED)
            self._state.scope.report(f"tool:{execution.call.name}", error)
        await self._policies.tools.finished(execution)

    async def _perform(self, execution: ToolExecution) -> None:
        if (tool := execution.tool) is None:
            name, known = execution.call.name, ", ".join(execution.active.tools) or "none"
            raise ToolError(f"There is no tool named '{name}'. The tools are: {known}.")
        if execution.repeats:
            raise ToolError(REPEAT)
        handoff, value = split_handoff(await self._policies.tools.perform(execution, tool))
        said = [] if handoff and value is None else [as_text(value, looks_up=tool.looks_up)]
        transfer = None
        if handoff:
            # Any loading happens here, where the wait is covered and a failure reaches the model.
            transfer = Transfer(await self._stack.prepare(instance(handoff.agent)), handoff.history)
            said.append(TRANSFERRED.format(transfer.active.agent.id))
        execution.succeed("\n".join(said), transfer)
