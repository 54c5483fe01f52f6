"""Which agent has the call: loading, entering, handing off and leaving."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from voiceagents.agents.agent import Agent
from voiceagents.agents.checks import check_speakable
from voiceagents.agents.handoffs import HistoryFilter
from voiceagents.errors import ConfigError, describe
from voiceagents.events import ErrorEvent, HandoffEvent
from voiceagents.models.call_copies import CallCopies
from voiceagents.models.registry import Models
from voiceagents.session.active import ActiveAgent, AgentPhase
from voiceagents.session.resources import AppResources, Lineage
from voiceagents.session.scope import Job
from voiceagents.session.state import CallState

logger = logging.getLogger("voiceagents")

MOST_NESTED = 16  # handoffs from `on_enter` in a row, or tasks within tasks
RELEASE = 5.0  # seconds for a call's own connections to close


class AgentStack:
    """The agent that has the call, above those that wait for it to finish a task."""

    def __init__(
        self,
        state: CallState,
        resources: AppResources,
        make: Callable[[Agent, Models], ActiveAgent],
        greet: Callable[[str], object],
        on_change: Callable[[], None],
    ) -> None:
        self._state = state
        self._resources = resources
        self._make = make
        self._greet = greet
        self._on_change = on_change
        self._own_stt = CallCopies()
        self._entering = 0
        self._switching = asyncio.Lock()
        self.exiting: set[asyncio.Task[Any] | None] = set()  # tasks that are in an `on_exit`

    async def load(self, lineage: Lineage) -> Models:
        line, options = self._state.transport, self._state.options
        speaks = line.sample_rate is not None
        return await self._resources.load(lineage, options, hears=line.hears, speaks=speaks)

    async def prepare(self, agent: Agent, parents: Lineage = ()) -> ActiveAgent:
        models = await self.load((agent, *parents))
        if self._state.has_caller:
            check_speakable(agent)
        if stt := models.stt:
            models = replace(models, stt=self._own_stt.of(stt))
        return self._make(agent, models)

    async def enter(self, active: ActiveAgent) -> bool:
        """False if `on_enter` asked for no reply."""
        self._entering += 1
        try:
            if active.agent.greeting and self._state.has_caller:
                self._greet(active.agent.greeting)
            return await active.try_hook("on_enter")
        finally:
            self._entering -= 1
            if active.phase is AgentPhase.ENTERING:
                active.mark_entered()
                self._state.changed()

    async def switch(self, active: ActiveAgent, history: HistoryFilter | None = None) -> bool:
        """Hand the call to a prepared agent. False if its `on_enter` asked for no reply."""
        state = self._state
        if self._entering >= MOST_NESTED:
            raise ConfigError("Agents keep handing off to each other in on_enter. Break the loop.")
        async with self._switching:
            await self.leave_all("The caller was transferred before the task was done.")
            if state.closing:
                return False
            if history:
                try:
                    state.history.keep(history)
                except Exception as error:  # what it was meant to hide must stay hidden
                    state.history.hide_all()
                    state.scope.report("handoff", error)
            entering = self.activate(active, partial(self.enter, active))
        # It is not cancelled, as an `on_enter` may rightly run for the whole call.
        await state.scope.until(entering.done, state.limits.hook)
        return not entering.done() or entering.cancelled() or entering.result() is not False

    def activate(self, active: ActiveAgent, work: Job[object]) -> asyncio.Task[object]:
        state, old = self._state, self._state.active
        state.activate(active)
        self._on_change()
        state.scope.emit(HandoffEvent(old.agent.id, active.agent.id))
        return state.work(work)

    async def leave_all(self, reason: str = "") -> None:
        """Looked up afresh each time, as a task may give the call back while a hook runs."""
        while staying := [a for a in self._state.active.lineage if a.phase is not AgentPhase.LEFT]:
            staying[0].abandon_task(reason)
            await self.leave(staying[0])

    async def leave(self, active: ActiveAgent) -> None:
        if active.phase is not AgentPhase.LEFT:
            active.mark_left()
            self.exiting.add(asyncio.current_task())
            try:
                await active.try_hook("on_exit", limit=self._state.limits.hook)
            except asyncio.CancelledError:
                why = "It was stopped before it had finished. Do slow work in after_call."
                logger.error("on_exit: %s", why)
                self._state.scope.emit(ErrorEvent("on_exit", why))  # `report` is over by now
                raise
            finally:
                self.exiting.discard(asyncio.current_task())

    async def release_models(self) -> None:
        try:
            async with asyncio.timeout(RELEASE):
                await self._own_stt.aclose()
        except Exception as error:
            self._state.scope.emit(ErrorEvent("stt", describe(error)))
