"""The live state of a call that all its parts share: tasks, events, history and the playout."""

import asyncio
import contextvars
import logging
import math
import threading
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from voiceagents.audio import AudioFrame
from voiceagents.errors import StopResponse, describe, loggable
from voiceagents.events import (
    AgentState,
    AgentStateEvent,
    ErrorEvent,
    Event,
    OverlapEvent,
    Usage,
    UserCaptionEvent,
    UserState,
)
from voiceagents.session.clock import Clock
from voiceagents.session.features.errand import Errand
from voiceagents.session.history import WITHHELD, History
from voiceagents.session.limits import Limits
from voiceagents.session.observer import Observers
from voiceagents.session.options import SessionOptions
from voiceagents.session.reply.gate import current_gate
from voiceagents.session.role import Role
from voiceagents.speech.playout import Playout
from voiceagents.streams import invoke, wait
from voiceagents.tools.time_limit import time_limit
from voiceagents.tools.tool import in_tool
from voiceagents.transports.base import Transport

if TYPE_CHECKING:
    from voiceagents.session.features.read_back import Question

logger = logging.getLogger("voiceagents")

Job = Callable[[], Awaitable[object]]

SETTLING = 0.01  # seconds: the tasks of a speech outlast its sound, which is not "thinking"


class Call:
    role: Role

    def __init__(
        self,
        transport: Transport,
        history: History,
        usage: Usage,
        options: SessionOptions,
        publish: Callable[[Event], None],
    ) -> None:
        self.transport = transport
        self.history = history
        self.usage = usage
        self.reckoned = Usage()  # the part of it that finished replies account for
        self.observers = Observers()
        self.options = options
        self.attended = not isinstance(transport, Errand)  # by a person
        self.parent = transport.parent if isinstance(transport, Errand) else None
        self.limits = options.get("limits") or Limits()
        if not self.attended:
            self.limits = replace(self.limits, first_sound=math.inf, gap=math.inf, idle=math.inf)
        self.clock = Clock(options.get("timezone"))
        self.loop = asyncio.get_running_loop()
        self.playout = Playout(
            transport, self.changed, self._played, partial(self.report, "transport")
        )
        self.group = asyncio.TaskGroup()
        self.context = contextvars.copy_context()
        self.context.run(current_gate.set, None)  # it may be started by another call's draft
        self.context.run(in_tool.set, False)
        self.tasks: dict[asyncio.Task[None], None] = {}  # in order, so that runs repeat
        self.caller: UserState = "quiet"
        self.caller_began = 0.0  # their latest turn
        self.keying = False  # keys have been pressed that are not yet a turn
        self.button_down = False
        self.remarks = 0  # turns that may change what the caller wants: all but a read-back's yes
        self.unheard = False  # their last speech was lost, and they have yet to be asked for it
        self.rounds = 0  # of tools, since the caller's turn or since the agent was last at rest
        self.question: Question | None = None
        self.closing = False
        self.ending = False  # hang up when everything has been said
        self.silent_since: float | None = None
        self.began = self.loop.time()
        self._publish = publish
        self._thread = threading.current_thread()
        self._over = False
        self._caller_was: UserState = "quiet"
        self._work: dict[asyncio.Task[None], int] = {}  # each with the depth of its role
        self._announced: AgentStateEvent | None = None
        self._settling: asyncio.TimerHandle | None = None
        self._waiters: dict[asyncio.Event, None] = {}

    def spawn(self, job: Job, *, work: bool = False, inherit: bool = False) -> asyncio.Task[None]:
        """`work` keeps the agent "thinking". `inherit` keeps the spawner's context and gate."""

        async def guarded() -> None:
            try:
                await job()
            except Exception as error:
                self.report("session", error)

        context = None if inherit else self.context.copy()
        task = self.group.create_task(guarded(), context=context)
        self.tasks[task] = None
        task.add_done_callback(self._forget)
        if self._over:
            task.cancel()
        if work:
            self._work[task] = self.role.depth
            self.changed()
        return task

    def _forget(self, task: asyncio.Task[None]) -> None:
        del self.tasks[task]
        if self._work.pop(task, None) is not None:
            self.changed()

    @property
    def working(self) -> bool:
        return bool(self._work)

    @property
    def caller_busy(self) -> bool:
        return self.caller != "quiet" or self.keying or self.button_down

    async def cancel_all(self) -> None:
        self._over = True
        for task in self.tasks:
            task.cancel()
        while self.tasks:
            await asyncio.wait(self.tasks)

    def act(
        self, action: Callable[[], object], dropped: Callable[[], object] = lambda: None
    ) -> None:
        """Do something for a user's code: on the loop, and from a draft only if it is committed."""
        gate = current_gate.get()
        if threading.current_thread() is not self._thread:
            self.loop.call_soon_threadsafe(self.act, action, dropped)
        elif self._over:
            dropped()
        elif gate and not gate.is_open:
            waiting = self.spawn(gate.passed)
            waiting.add_done_callback(
                lambda t: dropped() if t.cancelled() or self._over else action()
            )
        else:
            action()

    async def hook(self, role: Role, name: str, *args: Any, limit: float | None = None) -> bool:
        """Run a hook and report what it raises. False if it asked for no reply."""
        try:
            if role.agent.overrides(name):
                await self.run_hook(role, name, *args, limit=limit)
        except StopResponse:
            return False
        except Exception as error:
            self.report(name, error)
        return True

    async def run_hook(self, role: Role, name: str, *args: Any, limit: float | None) -> None:
        async with time_limit(limit):
            await invoke(getattr(role.agent, name), role.ctx, *args)

    def emit(self, event: Event) -> None:
        match event:
            # No guardrail has seen these words yet.
            case UserCaptionEvent(text) if text and self.role.guardrails("input"):
                return
            case OverlapEvent() if self.role.guardrails("input"):
                event = replace(event, text=WITHHELD)
        event = replace(event, time=round(self.loop.time() - self.began, 3))
        self.observers.tell(lambda observer: observer.event(event))
        self._publish(event)

    def _played(self, frame: AudioFrame, until: float) -> None:
        self.observers.tell(lambda observer: observer.played(frame, until))

    def report(self, source: str, error: Exception) -> None:
        """A draft's errors wait at its gate like everything else."""

        def tell() -> None:
            logger.error("%s: %s", source, describe(error), exc_info=loggable(error))
            self.emit(ErrorEvent(source, describe(error)))

        self.act(tell)

    @property
    def state(self) -> AgentState:
        if self.playout.current and not self.playout.held:
            return "speaking"
        # Work that waits for an `AgentTask` is the caller's to finish, not the agent's.
        depth = self.role.depth
        waiting = self.question is not None and self.question.last_word
        working = not waiting and any(at >= depth for at in self._work.values())
        return "thinking" if working or not self.playout.idle else "listening"

    @property
    def asking(self) -> bool:
        """Work waits for the caller to approve a tool call."""
        return self.question is not None and self.question.posed

    def changed(self) -> None:
        if self._caller_was == "quiet" != self.caller:
            self.caller_began = self.loop.time()
        self._caller_was = self.caller
        if self.asking or not (self.playout.idle and self.caller == "quiet"):
            self.silent_since = None
        elif self.silent_since is None:
            self.silent_since = self.loop.time()
        if self._settling:
            self._settling.cancel()
        if self._announced and (self._announced.state, self.state) == ("speaking", "thinking"):
            self._settling = self.loop.call_later(SETTLING, self._announce)
        else:
            self._announce()
        for waiter in self._waiters:
            waiter.set()

    def _announce(self) -> None:
        state = AgentStateEvent(self.state, self.role.agent.id)
        if state != self._announced and not self.closing:
            self._announced = state
            self.emit(state)

    async def until(self, condition: Callable[[], object], timeout: float | None = None) -> None:
        """Wait for a condition, which is looked at again on each `changed`."""
        deadline = None if timeout is None else self.loop.time() + timeout
        self._waiters[waiter := asyncio.Event()] = None
        try:
            while not condition() and (deadline is None or self.loop.time() < deadline):
                waiter.clear()
                await wait(waiter, deadline)
        finally:
            del self._waiters[waiter]
