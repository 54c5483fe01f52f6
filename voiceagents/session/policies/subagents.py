"""Gives the call to an `AgentTask` until it has its result."""

import asyncio
from functools import partial
from typing import Any, TypeVar

from voiceagents.agents.agent import Agent
from voiceagents.agents.task import AgentTask
from voiceagents.errors import ConfigError, ToolError
from voiceagents.session.active import ActiveAgent, AgentPhase
from voiceagents.session.gate import pass_gate
from voiceagents.session.history import release_turn
from voiceagents.session.pipeline.reply import ReplyRunner
from voiceagents.session.stack import MOST_NESTED, AgentStack
from voiceagents.session.state import CallState
from voiceagents.tools.time_limit import clock_stopped
from voiceagents.tools.tool import in_tool

T = TypeVar("T")

BEGIN = "Begin now: ask the caller for what you need."


class Tasks:
    """Puts a task on the agent stack, and takes it off again."""

    def __init__(self, state: CallState, stack: AgentStack, replies: ReplyRunner) -> None:
        self._state = state
        self._stack = stack
        self._replies = replies
        self._nothing_said = replies.owed.until_spoken()

    async def run(self, task: AgentTask[T]) -> T:
        state, parent = self._state, self._state.active
        await pass_gate()
        if not isinstance(task, AgentTask):
            raise ConfigError(f"run_task needs an AgentTask instance, not {task!r}.")
        if parent.depth >= MOST_NESTED:
            raise ConfigError("Tasks keep starting tasks. Break the loop.")
        release_turn.get()()
        with clock_stopped():
            active = await self._stack.prepare(task, tuple(each.agent for each in parent.lineage))
            async with parent.task_lock:
                if state.closing or state.active is not parent:
                    raise ToolError("The agent that started the task no longer has the call.")
                result: asyncio.Future[T] = active.begin_task(parent)
                # A tool's result is its cue, and so is the start of the call.
                cue = "" if in_tool.get() or self._nothing_said() else BEGIN
                self._stack.activate(active, partial(self._open, active, cue))
                try:
                    with state.history.cueing_task():
                        return await result
                finally:
                    # A tool's result leads to a reply by itself; a hook may need one.
                    hook = None if in_tool.get() else asyncio.current_task()
                    await asyncio.wait([state.work(partial(self._give_back, active, parent, hook))])

    async def _open(self, active: ActiveAgent, cue: str) -> None:
        silent = self._replies.owed.until_spoken()
        if await self._stack.enter(active) and silent() and not active.finished_task:
            active.ctx.generate_reply(cue)

    async def _give_back(
        self, active: ActiveAgent, parent: ActiveAgent, hook: asyncio.Task[Any] | None
    ) -> None:
        async def after_hook() -> None:
            if hook and self._state.scope.owns(hook):
                await asyncio.wait([hook])
                self._replies.follow_up(debt)

        await self._stack.leave(active)
        if self._state.active is active and parent.phase is not AgentPhase.LEFT:
            debt = self._replies.owed.until_spoken()
            self._stack.activate(parent, after_hook)

    def complete(self, agent: Agent, result: object) -> None:
        active = next((each for each in self._state.active.lineage if each.agent is agent), None)
        if not (active and active.parent and isinstance(agent, AgentTask)):
            raise ConfigError(f"'{agent.id}' is not a running AgentTask, so it cannot complete.")
        self._state.scope.act(partial(active.complete_task, agent.validate(result)))

    def abandon_all(self) -> None:
        for active in self._state.active.lineage:
            active.abandon_task("The call ended before the task was done.")
