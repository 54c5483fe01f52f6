"""Which agent has the call: entering, handing off and lending the floor."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from voiceagents.agents.agent import Agent
from voiceagents.agents.checks import check_speakable
from voiceagents.agents.context import AgentContext, current_call
from voiceagents.agents.handoffs import HistoryFilter
from voiceagents.agents.reach import Lineage, reachable
from voiceagents.agents.task import AgentTask
from voiceagents.errors import ConfigError, ToolError, describe
from voiceagents.events import ErrorEvent, HandoffEvent
from voiceagents.models.call_copies import CallCopies
from voiceagents.models.registry import Models
from voiceagents.session.call import Call, Job
from voiceagents.session.features.approvals import Approvals
from voiceagents.session.features.personas import Personas
from voiceagents.session.features.writes import Writes
from voiceagents.session.history import release_turn
from voiceagents.session.reply.gate import pass_gate
from voiceagents.session.reply.speaker import Speaker
from voiceagents.session.role import Phase, Role
from voiceagents.session.shared import Shared
from voiceagents.tools.approval import PermissionMode
from voiceagents.tools.time_limit import clock_stopped
from voiceagents.tools.tool import in_tool

if TYPE_CHECKING:
    from voiceagents.session.session import AgentSession

T = TypeVar("T")

MOST_NESTED = 16  # handoffs from `on_enter` in a row, or tasks within tasks
BEGIN = "Begin now: ask the caller for what you need."
RELEASE = 5.0  # seconds for a call's own connections to close


class Cast:
    def __init__(
        self,
        call: Call,
        speaker: Speaker,
        session: "AgentSession",
        shared: Shared,
    ) -> None:
        self.call = call
        self._speaker = speaker
        self._session = session
        self.approvals: Approvals = (
            call.parent.cast.approvals if call.parent else Approvals(call, speaker, session)
        )
        self.shared = shared
        # The call in which this one is a run.
        self._outer = (
            call.parent.cast if call.parent else None if call.attended else current_call.get()
        )
        self.personas: Personas = Personas(call, self._outer.personas if self._outer else None)
        self.writes: Writes = self._outer.writes if self._outer else Writes(call)
        self._own_stt = CallCopies()
        self._entering = 0
        self._switching = asyncio.Lock()
        self.exiting: set[asyncio.Task[Any] | None] = set()  # tasks that are in an `on_exit`
        self.reply_when: Callable[[Callable[[], bool]], None] = lambda owed: None

    @property
    def modes(self) -> tuple[PermissionMode, ...]:
        return self._session.permission_mode, *(self._outer.modes if self._outer else ())

    async def open(self, agent: Agent) -> Callable[[], Any]:
        """Load every model that the call may need. Returns the work that can wait."""
        self.call.role = await self.prepare(agent)
        everyone = [(each[0], await self._load(each)) for each in reachable([agent])]

        async def rehearse() -> None:
            session = self._session
            options = self.call.options | {"prompt": session.prompt, "workspace": session.workspace}
            for each, models in everyone if self.call.attended else ():
                await self.shared.rehearse(each, models, options, greeting=each is not agent)

        return rehearse

    async def _load(self, lineage: Lineage) -> Models:
        line = self.call.transport
        speaks = line.sample_rate is not None
        return await self.shared.load(lineage, self.call.options, hears=line.hears, speaks=speaks)

    async def prepare(self, agent: Agent, lenders: Lineage = ()) -> Role:
        models = await self._load((agent, *lenders))
        if self.call.attended:
            check_speakable(agent)
        if stt := models.stt:
            models = replace(models, stt=self._own_stt.of(stt))
        ctx = AgentContext(
            self._session, agent, self.call.transport, models, self.shared.phrases, self
        )
        return self.personas.role(ctx)

    async def enter(self, role: Role) -> bool:
        """False if `on_enter` asked for no reply."""
        self._entering += 1
        try:
            if role.agent.greeting and self.call.attended:
                self._speaker.start(partial(self._speaker.say, role.agent.greeting, guarded=False))
            return await self.call.hook(role, "on_enter")
        finally:
            self._entering -= 1
            if role.phase is Phase.ENTERING:
                role.phase = Phase.ACTIVE
                self.call.changed()

    async def switch(self, role: Role, history: HistoryFilter | None = None) -> bool:
        """Hand the call to a prepared role. False if its `on_enter` asked for no reply."""
        call = self.call
        if self._entering >= MOST_NESTED:
            raise ConfigError("Agents keep handing off to each other in on_enter. Break the loop.")
        wanted = [True]

        async def enter() -> None:
            wanted[0] = await self.enter(role)

        async with self._switching:
            await self._leave_all("The caller was transferred before the task was done.")
            if call.closing:
                return False
            if history:
                try:
                    call.history.keep(history)
                except Exception as error:  # what it was meant to hide must stay hidden
                    call.history.visible = []
                    call.report("handoff", error)
            entering = self._activate(role, enter)
        # It is not cancelled, as an `on_enter` may rightly run for the whole call.
        await call.until(entering.done, call.limits.hook)
        return wanted[0]

    def _activate(self, role: Role, work: Job) -> asyncio.Task[None]:
        old, self.call.role = self.call.role, role
        self.call.emit(HandoffEvent(old.agent.id, role.agent.id))
        return self.call.spawn(work, work=True)

    async def _leave_all(self, reason: str) -> None:
        # Looked up afresh each time: a task may give the floor back while a hook runs.
        while role := next((r for r in self.call.role.lineage if r.phase is not Phase.LEFT), None):
            self._abandon(role, reason)
            await self._leave(role)

    async def _leave(self, role: Role) -> None:
        if role.phase is not Phase.LEFT:
            role.phase = Phase.LEFT
            self.exiting.add(asyncio.current_task())
            try:
                await self.call.hook(role, "on_exit", limit=self.call.limits.hook)
            finally:
                self.exiting.discard(asyncio.current_task())

    def _abandon(self, role: Role, reason: str) -> None:
        if role.result and not role.result.done():
            role.result.set_exception(ToolError(reason))

    def abandon_tasks(self) -> None:
        for role in self.call.role.lineage:
            self._abandon(role, "The call ended before the task was done.")

    async def close(self) -> None:
        await self._leave_all("")

    async def release_models(self) -> None:
        try:
            async with asyncio.timeout(RELEASE):
                await self._own_stt.aclose()
        except Exception as error:
            self.call.emit(ErrorEvent("stt", describe(error)))

    async def run_task(self, task: AgentTask[T]) -> T:
        call, lender = self.call, self.call.role
        await pass_gate()
        if not isinstance(task, AgentTask):
            raise ConfigError(f"run_task needs an AgentTask instance, not {task!r}.")
        if lender.depth >= MOST_NESTED:
            raise ConfigError("Tasks keep starting tasks. Break the loop.")
        release_turn.get()()
        with clock_stopped():
            role = await self.prepare(task, tuple(each.agent for each in lender.lineage))
            async with lender.lending:
                if call.closing or call.role is not lender:
                    raise ToolError("The agent that started the task no longer has the call.")
                role.parent, role.result = lender, call.loop.create_future()
                # A tool's result is its cue, and so is the start of the call.
                cue = BEGIN if self._speaker.begun and not in_tool.get() else ""
                self._activate(role, partial(self._open_task, role, cue))
                try:
                    with call.history.lending():
                        result: T = await role.result
                    return result
                finally:
                    # A tool's result leads to a reply by itself; a hook may need one.
                    hook = None if in_tool.get() else asyncio.current_task()
                    back = partial(self._give_back, role, lender, hook)
                    await asyncio.wait([call.spawn(back, work=True)])

    async def _open_task(self, role: Role, cue: str) -> None:
        begun = self._speaker.begun
        if await self.enter(role) and self._speaker.begun == begun and not role.finished_task:
            self._session.generate_reply(cue)

    async def _give_back(self, role: Role, lender: Role, hook: asyncio.Task[Any] | None) -> None:
        call, begun = self.call, self._speaker.begun

        async def after_hook() -> None:
            if hook and hook in call.tasks:
                await asyncio.wait([hook])
                self.reply_when(lambda: self._speaker.begun == begun)

        await self._leave(role)
        if call.role is role and lender.phase is not Phase.LEFT:
            begun = self._speaker.begun
            self._activate(lender, after_hook)

    def complete(self, agent: Agent, result: object) -> None:
        role = next((role for role in self.call.role.lineage if role.agent is agent), None)
        if not (role and isinstance(agent, AgentTask) and (future := role.result)):
            raise ConfigError(f"'{agent.id}' is not a running AgentTask, so it cannot complete.")
        value = agent.validate(result)

        def deliver() -> None:
            if not future.done():
                future.set_result(value)

        self.call.act(deliver)
