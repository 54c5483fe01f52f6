"""`AgentSession`: one call, from the first sound to the hang-up."""

import inspect
import logging
import weakref
from collections import deque
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar, Unpack

from voiceagents.agents.agent import Agent
from voiceagents.agents.context import AgentContext, current_call
from voiceagents.agents.handoffs import HistoryFilter, instance
from voiceagents.agents.output import RunResult
from voiceagents.agents.prompts import PromptChanges, PromptConfig
from voiceagents.agents.templates import folder
from voiceagents.chat import ChatContext, ChatRequest
from voiceagents.errors import ConfigError, describe
from voiceagents.events import (
    AppMessageEvent,
    ClosedEvent,
    ConfigUpdateEvent,
    ErrorEvent,
    Event,
    OnEvent,
    Usage,
)
from voiceagents.models.meter import Meter, current_meter
from voiceagents.models.prices import check_prices
from voiceagents.session.after_call import CallSummary, Tasks, WrapUp, check_outcome
from voiceagents.session.call import Call
from voiceagents.session.gate import current_gate
from voiceagents.session.handles import Handle, SpeechHandle
from voiceagents.session.history import History, release_turn
from voiceagents.session.language import LanguageFollower
from voiceagents.session.limits import Limits
from voiceagents.session.observer import Observer
from voiceagents.session.options import SessionOptions, check_mode, check_names
from voiceagents.session.pipeline.snapshot import prompt_for
from voiceagents.session.policies.app_messages import as_json
from voiceagents.session.policies.approvals import REFUSED
from voiceagents.session.resources import AppResources, shared_by_lone_sessions
from voiceagents.session.scope import CallScope
from voiceagents.session.state import CallState
from voiceagents.streams import Channel
from voiceagents.tools.approval import ApprovalRequest, PermissionMode
from voiceagents.transports.base import Transport
from voiceagents.turns.cues import Expect

H = TypeVar("H", bound=Handle)

BACKLOG = 1000  # events kept for a reader who comes late

logger = logging.getLogger("voiceagents")

_lone_wrap_ups: Tasks = set()  # of sessions with no app: the event loop holds tasks only weakly


class AgentSession:
    """One call. Its methods act at once, also from a thread, and return something to await."""

    def __init__(
        self,
        *,
        shared: AppResources | None = None,
        app_prompt: PromptConfig | None = None,
        wrap_ups: Tasks | None = None,
        **options: Unpack[SessionOptions],
    ) -> None:
        self._options = check_names(options)
        self._shared = shared
        self.userdata: Any = options.get("userdata", {})
        self.variables = dict(options.get("variables", {}))
        self.usage = Usage()
        self._meter = Meter(self.usage, check_prices(options.get("prices")))
        self.result: RunResult | None = None  # of the last reply
        self._app_prompt = app_prompt or PromptConfig()
        self._own_prompt = options.get("prompt") or PromptConfig()
        self._prompt = self._own_prompt.over(self._app_prompt)
        self._mode = options.get("permission_mode", "as_declared")
        self._workspace = _workspace(options.get("workspace"))
        self.transport: Transport | None = None
        self._history = History()
        self._backlog: deque[Event] = deque(maxlen=BACKLOG)
        self._readers: weakref.WeakSet[Channel[Event]] = weakref.WeakSet()
        self._callbacks: list[OnEvent] = []
        self._call: Call | None = None
        self._early: list[Callable[[], None]] | None = []  # actions asked for before the start
        self._closed = Handle()
        self._has_caller = True
        self._parent: AgentContext | None = None
        self._outcome: str | None = None
        seconds = (options.get("limits") or Limits()).after_call
        self._wrap_up = WrapUp(seconds, _lone_wrap_ups if wrap_ups is None else wrap_ups)

    @property
    def history(self) -> ChatContext:
        """A copy of the conversation, holding of the agent's words only those that were heard."""
        return self._history.heard()

    @property
    def agent(self) -> Agent | None:
        """The active agent, while the call runs."""
        return self._call.state.active.agent if self._call else None

    @property
    def options(self) -> SessionOptions:
        """A copy of those that it was made with."""
        return self._options.copy()

    @property
    def prompt(self) -> PromptConfig:
        """The session's over the app's."""
        return self._prompt

    @prompt.setter
    def prompt(self, config: PromptConfig | None) -> None:
        check_names({"prompt": config})
        self.update_prompt(**vars(config or PromptConfig()))

    @property
    def workspace(self) -> Path | None:
        return self._workspace

    @property
    def permission_mode(self) -> PermissionMode:
        return self._mode

    @permission_mode.setter
    def permission_mode(self, mode: PermissionMode) -> None:
        self._mode = check_mode(mode)

    @property
    def outcome(self) -> str | None:
        """The app's own label for how the call went, such as "booked". Its record keeps it."""
        return self._outcome

    @outcome.setter
    def outcome(self, outcome: str | None) -> None:
        note = partial(self._note_outcome, check_outcome(outcome))
        if self._call:
            self._call.state.scope.act(note)  # a draft that is discarded sets nothing
        else:
            note()

    @property
    def approvals(self) -> list[ApprovalRequest]:
        """The tool calls that wait for a decision, those of delegates included."""
        pending = list(self._call.approvals.pending.values()) if self._call else []
        return [approval.request for approval in pending]

    @property
    def screens_input(self) -> bool:
        """Whether the caller's words are private until guardrails have passed them."""
        if not (call := self._call):
            return False
        return call.state.secrets.used or call.guard.checks_turns(call.state.active)

    def events(self) -> AsyncIterator[Event]:
        """The call's events up to `closed`, beginning with the last thousand."""
        reader = Channel[Event]()
        for event in self._backlog:
            reader.put(event)
        if self._closed.done:
            reader.close()
        self._readers.add(reader)
        return reader

    def on_event(self, callback: OnEvent) -> None:
        """Have a function told of each event from now on. It must not block."""
        if inspect.iscoroutinefunction(callback):
            raise ConfigError("on_event needs a plain function. To await things, read events().")
        self._callbacks.append(callback)

    def _publish(self, event: Event) -> None:
        self._backlog.append(event)
        for callback in self._callbacks:
            try:
                callback(event)
            except Exception:
                logger.exception("A listener failed on a %s event", event.type)
        for reader in self._readers:
            reader.put(event)

    async def run(self, agent: Agent | type[Agent], transport: Transport) -> str:
        """Hold the call, wait for `after_call`, and return why the call ended.

        It raises if the models cannot be loaded.
        """
        try:
            return await self._hold(agent, transport)
        finally:
            await self._wrap_up.finished()

    async def _hold(
        self,
        agent: Agent | type[Agent],
        transport: Transport,
        cancelled_as: Callable[[], str] | None = None,
    ) -> str:
        if self.transport:
            raise ConfigError("An AgentSession is one call. Make a new one for each.")
        self.transport = transport
        self.on_event(transport.notify)
        scope = CallScope(self._publish)
        observers: list[Observer] = []
        call = None
        try:
            scope.observe(make(self) for make in self._options.get("observers", ()))
            observers = list(scope.observers)
            call = self._make_call(scope, transport)
            reason = await call.run(instance(agent), partial(self._begin, call))
        except Exception as error:
            reason = "error"
            scope.emit(ErrorEvent("session", describe(error)))
            raise
        except BaseException:
            reason = cancelled_as() if cancelled_as else "cancelled"
            raise
        finally:
            ended = (call and call.state.closing_since) or scope.loop.time()
            self._begin(None)
            try:
                await self._meter.settle()
                on_close = self._options.get("on_close")
                summary, secrets = self._sum(reason), scope.secrets
                if on_close and (failed := await self._wrap_up.close(on_close, summary, secrets)):
                    scope.emit(failed)
            finally:
                self._end(scope, reason, observers, round(scope.loop.time() - ended, 3))
                await self._wrap_up.observers_closed()
        return reason

    def _make_call(self, scope: CallScope, transport: Transport) -> Call:
        resources = self._shared or shared_by_lone_sessions()
        self._meter.report_to(scope.emit)
        scope.set(current_meter, self._meter)
        state = CallState(
            scope, transport, self._options, self._history, self.usage, has_caller=self._has_caller
        )
        context = partial(AgentContext, self, follower=LanguageFollower(resources))
        return Call(state, resources, context, self._note_result, self._parent)

    def _miss(self, transport: Transport, reason: str, error: Exception | None) -> None:
        """End a call that never had an agent. Its line is told nothing."""
        self.transport, scope = transport, CallScope(self._publish)
        self._begin(None)
        try:
            scope.observe(make(self) for make in self._options.get("observers", ()))
        except Exception:
            logger.exception("An observer could not be made")
        if error:
            scope.emit(ErrorEvent("session", describe(error)))
        self._end(scope, reason, list(scope.observers))

    def _end(
        self, scope: CallScope, reason: str, observers: list[Observer], wind_down: float = 0.0
    ) -> None:
        scope.emit(ClosedEvent(reason, replace(self.usage), wind_down))
        self._closed.finish()
        for reader in self._readers:
            reader.close()
        # A run is no call. It may well be `after_call`'s own, which would then never end.
        after_call = self._options.get("after_call") if self._has_caller else None
        call = self._sum(reason)
        self._wrap_up.begin(after_call, call, scope.secrets, observers, self._note_outcome)

    def _sum(self, reason: str) -> CallSummary:
        assert self.transport
        details, usage = self.transport.details, replace(self.usage)
        return CallSummary(details, reason, self.history, self.userdata, usage, self._outcome)

    def _without_caller(self, parent: AgentContext | None) -> None:
        """Make it the session of an `Agent.run`, or with a `parent`, of a delegate."""
        self._has_caller, self._parent = False, parent
        if parent:
            self._meter.count_for(parent.session._meter)

    def _note_result(self, result: RunResult) -> None:
        self.result = result

    def _note_outcome(self, outcome: str | None) -> None:
        self._outcome = outcome
        if self._parent and outcome:
            self._parent.session._note_outcome(outcome)

    def _begin(self, call: Call | None) -> None:
        self._call, early, self._early = call, self._early, None
        for action in early or ():
            action()

    def _act(self, handle: H, action: Callable[[Call], object]) -> H:
        def now() -> None:
            if self._call and not self._call.state.closing:
                action(self._call)
            else:
                handle.abandon()

        if self._early is not None:
            self._early.append(now)
        elif self._call:
            self._call.state.scope.act(now, dropped=handle.abandon)
        else:
            handle.abandon()
        return handle

    def _instantly(self, action: Callable[[Call], None]) -> Handle:
        def act(call: Call) -> None:
            action(call)
            handle.finish()

        return self._act(handle := Handle(), act)

    def _speech(
        self,
        begin: Callable[[Call, SpeechHandle], object],
        interruptible: bool,
        on_await: Callable[[], None] = lambda: None,
    ) -> SpeechHandle:
        def stop(speech: SpeechHandle) -> None:
            self._instantly(lambda call: call.speech.stop(speech))

        speech = SpeechHandle(stop, not interruptible, on_await)
        if (gate := current_gate.get()) and gate.utterance.text_at is not None:
            speech.comes_after(gate.tasks)
        return self._act(speech, lambda call: begin(call, speech))

    def say(self, text: str, *, interruptible: bool = True) -> SpeechHandle:
        """Speak this text after what is already queued."""
        if not isinstance(text, str):
            raise TypeError(f"say() needs text, not {type(text).__name__}")
        return self._speech(
            lambda call, s: call.speech.start(partial(call.speech.say, text), s), interruptible
        )

    def generate_reply(self, instructions: str = "", *, interruptible: bool = True) -> SpeechHandle:
        """Have the LLM speak now. `instructions` are added for this reply alone."""
        return self._speech(
            lambda call, speech: call.replies.generate(instructions, speech),
            interruptible,
            release_turn.get(),
        )

    def send_message(self, data: object) -> Handle:
        """Send JSON data to the caller's page. It is not spoken, and the LLM does not see it."""
        event = AppMessageEvent(as_json(data), "agent")
        return self._instantly(lambda call: call.state.scope.emit(event))

    def interrupt(self) -> Handle:
        """Stop all speech and replies, protected or not. Running tools go on."""
        return self._instantly(lambda call: call.speech.stop_all())

    def commit_turn(self) -> Handle:
        """End the caller's turn without waiting for silence. With no speech it does nothing."""
        return self._instantly(lambda call: call.input.commit_turn())

    def start_turn(self) -> Handle:
        """The push-to-talk button goes down. No pause ends the turn until `commit_turn`."""
        return self._instantly(lambda call: call.input.press(True))

    def expect(self, *, digits: int | None = None, patience: float = 3.0) -> Handle:
        """Allow pauses of `patience` seconds in the next turn, until it holds `digits` digits."""
        return self._instantly(lambda call: call.input.expect(Expect(digits, patience)))

    def handoff(
        self, agent: Agent | type[Agent], *, history: HistoryFilter | None = None
    ) -> Handle:
        """Make `agent` the active one. It is done when its `on_enter` has returned."""
        handle, target = Handle(release_turn.get()), instance(agent)
        return self._act(handle, lambda call: call.handoff(target, history, handle))

    def update_prompt(self, **changes: Unpack[PromptChanges]) -> Handle:
        """Change these parts of the session's own `PromptConfig`. An empty value clears one."""
        PromptConfig(**changes)  # a mistake is raised to whoever made it

        def apply() -> None:
            self._own_prompt = replace(self._own_prompt, **changes)
            self._prompt = self._own_prompt.over(self._app_prompt)

        return self._configure(apply)

    def update_workspace(self, path: str | PathLike[str] | None) -> Handle:
        return self._configure(partial(setattr, self, "_workspace", _workspace(path)))

    def _configure(self, apply: Callable[[], None]) -> Handle:
        def announce(call: Call) -> None:
            apply()
            call.state.scope.emit(ConfigUpdateEvent(call.state.active.agent.id))

        if self._early is None:
            return self._instantly(announce)
        apply()
        return _finished()

    async def preview(self, text: str = "") -> ChatRequest:
        """The request that would be made if the caller now said `text`. Nothing is sent.

        `augment` and `memory` run. Guardrails, other hooks and nodes do not.
        """
        if not self._call:
            raise ConfigError("preview() needs a running session. Or try `voiceagents prompt`.")
        snapshot = self._call.replies.snapshot()
        if text:
            snapshot.chat.add("user", text)
        prompt = await prompt_for(snapshot.state, snapshot.active)
        return (await snapshot.request(prompt, snapshot.active.tools.values()))[1]

    def approve(self, id: str) -> Handle:
        """Let one of `approvals` run. One that has been decided stays as it is."""
        return self._instantly(lambda call: call.approvals.settle(id, None))

    def deny(self, id: str, reason: str = "") -> Handle:
        """The model is told `reason`."""
        refusal = f"{REFUSED} {reason}".strip()
        return self._instantly(lambda call: call.approvals.settle(id, refusal))

    def close(self, *, when_quiet: bool = False) -> Handle:
        """End the call now, or once all has been said unless the caller speaks first."""
        self._instantly(lambda call: call.close(when_quiet))
        if self.transport and not (self._call and current_call.get() is self._call):
            return self._closed
        # The call waits for its own hooks and tools, so they cannot wait for its end.
        return _finished()


def _finished() -> Handle:
    (handle := Handle()).finish()
    return handle


def _workspace(path: str | PathLike[str] | None) -> Path | None:
    return None if path is None else folder(path, "workspace")
