"""Wires up the parts of a call, runs them, and takes them down in order."""

import asyncio
from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import TypeVar

from voiceagents.agents.agent import Agent
from voiceagents.agents.context import AgentContext, current_call, live_calls
from voiceagents.agents.handoffs import HistoryFilter
from voiceagents.agents.output import RunResult
from voiceagents.agents.task import AgentTask
from voiceagents.audio import AudioFrame
from voiceagents.errors import CallEnded
from voiceagents.events import LimitEvent
from voiceagents.hearing.stage import InputStage
from voiceagents.models.registry import Models
from voiceagents.session.active import ActiveAgent
from voiceagents.session.handles import Handle
from voiceagents.session.interfaces import Policies
from voiceagents.session.overrides import AgentOverrides
from voiceagents.session.pipeline.apologies import Apologies
from voiceagents.session.pipeline.cascade import Cascade
from voiceagents.session.pipeline.conversations import Conversations
from voiceagents.session.pipeline.draft import Responder
from voiceagents.session.pipeline.input import UserInput
from voiceagents.session.pipeline.reply import ReplyRunner
from voiceagents.session.pipeline.speech import SpeechQueue
from voiceagents.session.pipeline.speech_to_speech import SpeechToSpeech
from voiceagents.session.pipeline.turn import Turns
from voiceagents.session.pipeline.watchdog import Watchdog
from voiceagents.session.policies.app_messages import AppMessages
from voiceagents.session.policies.approvals import Approvals
from voiceagents.session.policies.fillers import Fillers
from voiceagents.session.policies.guardrails import GuardrailGuard
from voiceagents.session.policies.permissions import Permissions
from voiceagents.session.policies.subagents import Tasks
from voiceagents.session.policies.timers import Timers
from voiceagents.session.prewarm import prewarm, reachable
from voiceagents.session.realtime_choice import realtime_of
from voiceagents.session.resources import AppResources
from voiceagents.session.scope import Job
from voiceagents.session.stack import AgentStack
from voiceagents.session.state import CallPhase, CallState
from voiceagents.streams import closing
from voiceagents.transports.base import AppMessage, Talker

T = TypeVar("T")

# Seconds from the end of a call, by which each of these must have finished.
LAST_WORDS = 1.5
HOOKS = 2.0
TOOLS = 5.0  # those that do not write
EVERYTHING = HOOKS + TOOLS  # or `HOOKS` after a write that takes longer


class Call:
    """One running call. It is the only class that knows both the pipeline and the policies."""

    def __init__(
        self,
        state: CallState,
        resources: AppResources,
        make_context: Callable[..., AgentContext],
        on_result: Callable[[RunResult], None],
        parent: AgentContext | None = None,
    ) -> None:
        """`parent` is the agent that delegated this run, if it is a delegate's."""
        self.state = state
        self.resources = resources
        self.parent = parent
        self._scope = state.scope
        self._make_context = make_context
        self._handoff_order = asyncio.Lock()
        self._reason: str | None = None
        # A run that a call's code starts keeps to that call's rules, delegate or not.
        control = parent.control if parent else None if state.has_caller else current_call.get()
        outer = control if isinstance(control, Call) else None

        self.guard = GuardrailGuard(state, resources)
        self.speech = SpeechQueue(state, self.guard)
        self.overrides: AgentOverrides = AgentOverrides(state, outer.overrides if outer else None)
        self.approvals: Approvals = (
            outer.approvals if outer and parent else Approvals(state, self.speech, self.guard)
        )
        self.permissions: Permissions = Permissions(
            state,
            self.approvals,
            outer.permissions if outer else None,
            delegated=parent is not None,
        )
        policies = Policies(
            self.guard, self.permissions, Fillers(state, self.speech, self.approvals)
        )
        apologies = Apologies(state, self.speech)
        self._stack = AgentStack(
            state, resources, self._make_active, self._greet, self._agent_changed
        )
        self.replies = ReplyRunner(
            state, self._stack, self.speech, apologies, policies, self.responder, on_result
        )
        self._tasks = Tasks(state, self._stack, self.replies, self.speech, self.guard)
        self._turns = Turns(state, self.speech, self.replies, policies)
        self.input = UserInput(state, self.speech, apologies, self._turns, self.guard)
        self._conversations = Conversations(state, self.replies.tools, self.input.listener)
        self._watchdog = Watchdog(state, self.speech, apologies)
        self._timers = Timers(state, self.speech, self.input.end_turn)
        self._messages = AppMessages(state)
        self._scope.set(current_call, self)

    def responder(self, active: ActiveAgent) -> Responder:
        """What fills this agent's next draft."""
        if model := realtime_of(active):
            return SpeechToSpeech(self.state, self.speech, active, model, self._conversations)
        return Cascade(self.state, self.speech, active)

    def _make_active(self, agent: Agent, models: Models) -> ActiveAgent:
        line, phrases = self.state.transport, self.resources.phrases
        return self.overrides.activate(self._make_context(agent, line, models, phrases, self))

    def _agent_changed(self) -> None:
        self.input.follow_agent()
        self._conversations.follow_agent()

    def _greet(self, text: str) -> None:
        self.speech.start(partial(self.speech.say, text, checked=False))

    # From the first sound to the hang-up.

    async def run(self, agent: Agent, started: Callable[[], None]) -> str:
        try:
            return await self._converse(agent, started)
        finally:
            await self._conversations.aclose()
            await self._stack.release_models()

    async def _converse(self, agent: Agent, started: Callable[[], None]) -> str:
        state, scope = self.state, self._scope
        state.activate(await self._stack.prepare(agent))
        everyone = [(each[0], await self._stack.load(each)) for each in reachable([agent])]
        try:
            await state.transport.open()
        except CallEnded as ended:
            return ended.reason
        async with scope.running():
            live_calls.add(self)
            try:
                scope.spawn(state.playout.run)
                state.work(partial(self._stack.enter, state.active))
                receiving = scope.spawn(self._receive)
                scope.spawn(partial(self._prewarm, agent, everyone))
                scope.spawn(self._watchdog.run)
                scope.spawn(self._timers.watch_idleness)
                scope.spawn(self._timers.watch_turn_length)
                started()
                self._agent_changed()
                await scope.until(lambda: self._reason or self._all_said, state.limits.call)
                if not (self._reason or self._all_said):
                    scope.emit(LimitEvent("call"))
                    self._end("time_limit")
                receiving.cancel()
            finally:
                live_calls.discard(self)
                await self._shut_down()
        return self._reason or "agent_ended"

    async def _prewarm(self, first: Agent, everyone: list[tuple[Agent, Models]]) -> None:
        session = self.state.active.ctx.session
        options = self.state.options | {"prompt": session.prompt, "workspace": session.workspace}
        for agent, models in everyone if self.state.has_caller else ():
            await prewarm(self.resources, agent, models, options, greeting=agent is not first)

    async def _receive(self) -> None:
        state, now = self.state, self._scope.loop.time
        filters = state.options.get("audio_filters", state.transport.audio_filters)
        stage = InputStage(filters, state.reference, partial(self.report, "audio_filter"))
        try:
            async with closing(state.transport.receive()) as inputs:
                async for item in inputs:
                    if state.closing:
                        return
                    if isinstance(item, Talker):
                        stage.listen_to(item.name)
                    if isinstance(item, AudioFrame):
                        self._scope.observers.tell(methodcaller("heard", state.secrets.sound(item)))
                        cleaned = stage.process(item, now())
                        if seconds := stage.kept_back:
                            self._scope.observers.tell(methodcaller("kept_back", seconds))
                        await self.input.listener.hear(cleaned)
                    elif isinstance(item, AppMessage):
                        self._messages.take(item.data)
                    else:
                        self.input.take(item)
            self._end("hang_up")
        except CallEnded as ended:
            self._end(ended.reason)
        except Exception as error:
            self._scope.report("transport", error)
            self._end("error")

    @property
    def _all_said(self) -> bool:
        state = self.state
        at_rest = state.ending and state.agent_state == "listening" and state.user_state == "quiet"
        return at_rest and not state.awaits_caller

    def close(self, when_quiet: bool) -> None:
        if when_quiet:
            self.state.move_to(CallPhase.ENDING)
        else:
            self._end("closed")

    def _end(self, reason: str) -> None:
        self._reason = self._reason or reason
        self.state.changed()

    async def _shut_down(self) -> None:
        state, scope, began = self.state, self._scope, self._scope.loop.time()

        def left(seconds: float) -> float:
            return began + seconds - scope.loop.time()

        state.move_to(CallPhase.CLOSING)
        try:
            self.speech.stop_all()
            self._tasks.abandon_all()
            if not self.parent:
                self.approvals.close()
            self.input.finish()  # the caller's last words belong in the transcript
            await scope.until(lambda: state.user_state == "quiet", LAST_WORDS)
            self.input.listener.stop()
            self._turns.discard()
            await self.permissions.wind_down(self.replies.tools.running, left(TOOLS))
            await scope.until(lambda: not state.working, max(left(HOOKS), 0.01))
            leaving = scope.spawn(self._stack.leave_all)
            await asyncio.wait([leaving], timeout=max(left(EVERYTHING), HOOKS))
        finally:
            self.input.listener.stop()
            await scope.cancel_all()

    # What the app's code asks of it, through the session or as a `CallControl`.

    def handoff(self, agent: Agent, history: HistoryFilter | None, handle: Handle) -> None:
        async def switch() -> None:
            try:
                async with self._handoff_order:  # a slow load must not let a later one overtake
                    active = await self._stack.prepare(agent)
                await self._stack.switch(active, history)
            except Exception as error:
                self._scope.report("handoff", error)
                handle.finish(error)

        handle.comes_after(self._stack.exiting)
        self.state.work(switch).add_done_callback(lambda _: handle.finish())

    @property
    def has_caller(self) -> bool:
        return self.state.has_caller

    def spawn(self, job: Job[T]) -> asyncio.Task[T | None]:
        return self._scope.spawn(job)

    def report(self, source: str, error: Exception) -> None:
        self._scope.report(source, error)

    async def run_task(self, task: AgentTask[T]) -> T:
        return await self._tasks.run(task)

    def complete(self, agent: Agent, result: object) -> None:
        self._tasks.complete(agent, result)
