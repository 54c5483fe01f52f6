"""Gives the call to an `AgentTask` until it has its result."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

from voiceagents.agents.agent import Agent
from voiceagents.agents.exits import TaskAbandoned
from voiceagents.agents.task import AgentTask
from voiceagents.errors import ConfigError, ToolError
from voiceagents.languages.numbers import reader_for
from voiceagents.session.active import ActiveAgent, AgentPhase
from voiceagents.session.gate import pass_gate
from voiceagents.session.history import UserMessage, release_turn, running_tool
from voiceagents.session.interfaces import Guard
from voiceagents.session.pipeline.reply import ReplyRunner
from voiceagents.session.pipeline.speech import SpeechQueue
from voiceagents.session.policies.floor import Floor, ScriptedTask
from voiceagents.session.policies.task_exits import wait_for_exit
from voiceagents.session.stack import MOST_NESTED, AgentStack
from voiceagents.session.state import CallState
from voiceagents.tools.time_limit import clock_stopped
from voiceagents.tools.tool import in_tool

T = TypeVar("T")

BEGIN = "Begin now: ask the caller for what you need."


class _Left(NamedTuple):
    """The last task that ended with no result."""

    when: tuple[type, str, int]  # its class and id, and the caller's turn
    tool: str
    outcome: TaskAbandoned


class Tasks:
    """Puts a task on the agent stack, and takes it off again."""

    def __init__(
        self,
        state: CallState,
        stack: AgentStack,
        replies: ReplyRunner,
        speech: SpeechQueue,
        guard: Guard,
    ) -> None:
        self._state = state
        self._stack = stack
        self._replies = replies
        self._floor = partial(Floor, state, speech, guard)
        self._nothing_said = replies.owed.until_spoken()
        self._left: _Left | None = None

    async def run(self, task: AgentTask[T]) -> T:
        state, parent = self._state, self._state.active
        await pass_gate()
        if not isinstance(task, AgentTask):
            raise ConfigError(f"run_task needs an AgentTask instance, not {task!r}.")
        if parent.depth >= MOST_NESTED:
            raise ConfigError("Tasks keep starting tasks. Break the loop.")
        if task.scripted and not state.has_caller:
            raise ToolError("There is no caller to ask. Ask for it in your answer.")
        release_turn.get()()
        await asyncio.sleep(0)  # what the parent has just asked to say begins in its own voice
        parents = tuple(each.agent for each in parent.lineage)
        with clock_stopped():
            with task.under(parent.ctx.control, parents):
                active = await self._stack.prepare(task, parents)
            async with parent.task_lock:
                await state.scope.until(
                    lambda: not (task.scripted and state.claim) or state.closing
                )
                if state.closing or state.active is not parent:
                    gone = "The agent that started the task no longer has the call."
                    raise TaskAbandoned("ended", message=gone)
                self._refuse_at_once_again(task)
                with task.under(parent.ctx.control, parents):
                    return await self._lend(task, active, parent)

    def _refuse_at_once_again(self, task: AgentTask[Any]) -> None:
        """A model that calls the tool again would put the caller straight back into the task."""
        left, now = self._left, (type(task), task.id, self._state.turns)
        if left and left.when == now and left.tool != running_tool.get():
            raise TaskAbandoned(left.outcome.reason, left.outcome.said)

    async def _lend(self, task: AgentTask[T], active: ActiveAgent, parent: ActiveAgent) -> T:
        state = self._state
        result: asyncio.Future[T] = active.begin_task(parent)
        # A small model that has just read a tool's result has forgotten its instructions.
        job = active.instructions or task.instructions
        cued = state.history.cueing_task(job if isinstance(job, str) else "")
        try:
            with cued, self._conducted(task, active):
                return await result
        except TaskAbandoned as outcome:
            self._left = _Left((type(task), task.id, state.turns), running_tool.get(), outcome)
            state.count_remark()  # no write that was chosen before it may now start
            raise
        finally:
            # A tool's result leads to a reply by itself; a hook may need one.
            hook = None if in_tool.get() else asyncio.current_task()
            await asyncio.wait([state.work(partial(self._give_back, active, parent, hook))])

    @contextmanager
    def _conducted(self, task: AgentTask[Any], active: ActiveAgent) -> Iterator[None]:
        state = self._state
        with ExitStack() as undo:
            if isinstance(task, ScriptedTask):
                if task.secret:
                    undo.callback(self._mask_history)
                    undo.enter_context(state.secrets.opened(reader_for(active.words)))
                floor = self._floor(active, undo.enter_context(state.claim_turns()))
                undo.callback(active.ctx.expect, patience=0)
                undo.callback(floor.fall_silent)
                undo.callback(
                    self._stack.activate(active, partial(self._follow, task, floor)).cancel
                )
            else:
                # A tool's result is its cue, and so is the start of the call.
                cue = "" if in_tool.get() or self._nothing_said() else BEGIN
                self._stack.activate(active, partial(self._open, active, cue))
                undo.callback(state.scope.spawn(partial(self._let_out, task, active)).cancel)
            yield

    async def _follow(self, task: ScriptedTask[Any], floor: Floor) -> None:
        active = floor.active
        try:
            await self._stack.enter(active)
            active.complete_task(await task.conduct(active.ctx, floor))
        except Exception as error:
            active.fail_task(error)

    def _mask_history(self) -> None:
        """The caller may have given the secret before they were asked for it."""
        for entry in self._state.history.visible:
            if isinstance(entry, UserMessage) and entry not in self._state.history.held:
                text = entry.message.text
                if (masked := self._state.secrets.masked(text)) != text:
                    entry.rewrite(masked)

    async def _open(self, active: ActiveAgent, cue: str) -> None:
        silent = self._replies.owed.until_spoken()
        if await self._stack.enter(active) and silent() and not active.finished_task:
            active.ctx.generate_reply(cue)

    async def _let_out(self, task: AgentTask[Any], active: ActiveAgent) -> None:
        outcome = await wait_for_exit(self._state, active, task)
        if not active.finished_task:
            self._replies.stop_replaceable()
            active.fail_task(outcome)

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
        if isinstance(result, TaskAbandoned):
            self._state.scope.act(partial(active.fail_task, result))
        else:
            self._state.scope.act(partial(active.complete_task, agent.validate(result)))

    def abandon_all(self) -> None:
        for active in self._state.active.lineage:
            active.abandon_task("The call ended before the task was done.")
