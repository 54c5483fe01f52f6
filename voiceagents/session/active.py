"""An agent's part in one call."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from voiceagents.agents.agent import Agent
from voiceagents.agents.context import AgentContext
from voiceagents.agents.exits import TaskAbandoned
from voiceagents.agents.guardrails import Guardrail
from voiceagents.agents.options import Instructions
from voiceagents.agents.prompt_builder import persona
from voiceagents.agents.skills import Skill
from voiceagents.agents.task import STOP_ASKING, AgentTask
from voiceagents.agents.templates import Prompt
from voiceagents.chat import ChatMessage
from voiceagents.errors import StopResponse
from voiceagents.events import SIDES, Side
from voiceagents.languages import Language, load
from voiceagents.streams import invoke
from voiceagents.tools.time_limit import time_limit
from voiceagents.tools.tool import Tool
from voiceagents.turns.options import TurnOptions

ONE_JOB = "Right now you have only this job:"


class AgentPhase(Enum):
    """Where an agent is in its stay."""

    ENTERING = auto()
    ACTIVE = auto()
    LEFT = auto()


@dataclass(frozen=True)
class Changes:
    """What one call has changed of an agent. None is the agent's own."""

    instructions: Instructions | None = None
    tools: dict[str, Tool] | None = None
    skills: Sequence[Skill] = ()


class ActiveAgent:
    """An agent from when it takes a call to when it leaves, with that call's changes to it."""

    def __init__(self, ctx: AgentContext, changes: Changes) -> None:
        self.ctx = ctx
        self.phase = AgentPhase.ENTERING
        # For an `AgentTask`: who gave it the call, and where its result goes.
        self.parent: ActiveAgent | None = None
        self._result: asyncio.Future[Any] | None = None
        self.task_lock = asyncio.Lock()  # it runs one `AgentTask` at a time
        self.turn_hook_lock = asyncio.Lock()
        self.apply(changes)

    def apply(self, changes: Changes) -> None:
        agent = self.agent
        added = [skill for skill in changes.skills if skill not in agent.skills]
        self.instructions = changes.instructions
        self.tools: dict[str, Tool] = agent.all_tools(changes.tools, added)
        if isinstance(agent, AgentTask) and self.tools:
            self.tools.setdefault(STOP_ASKING.name, STOP_ASKING)
        self.skills = (*agent.skills, *added)
        self._guardrails = {side: agent.all_guardrails(side, added) for side in SIDES}

    def set_instructions(self, instructions: Instructions | None) -> None:
        self.instructions = instructions

    def guardrails(self, side: Side) -> list[Guardrail]:
        """A task is held to its parent's too."""
        own = self._guardrails[side]
        return list(dict.fromkeys([*self.parent.guardrails(side), *own])) if self.parent else own

    @property
    def agent(self) -> Agent:
        return self.ctx.agent

    @property
    def words(self) -> Language:
        """The phrases and word lists of the language now in force."""
        return load(self.ctx.language)

    def phrase(self, option: str) -> Any:
        """The agent's own `apology`, say, or else that of the language now in force."""
        return self.agent.phrase(option, self.words)

    def would_change_language(self, message: ChatMessage) -> bool:
        return self.ctx.follower.would_change(self.ctx, message)

    def follow_language(self, message: ChatMessage) -> bool:
        """True if a draft made before this turn could be in the wrong language."""
        return self.ctx.follower.follow(self.ctx, message)

    @property
    def turn_options(self) -> TurnOptions | None:
        """Its own, or for a task its parent's. None is the session's."""
        return next(filter(None, (each.agent.turn for each in self.lineage)), None)

    @property
    def scripted(self) -> bool:
        """It is a task that talks by a script, so no model may answer for it."""
        return isinstance(self.agent, AgentTask) and self.agent.scripted

    @property
    def answers(self) -> bool:
        return not self.scripted and bool(self.ctx.models.llm or self.agent.overrides("llm_node"))

    async def persona(self) -> list[str | Prompt]:
        """Its layers of the prompt. A task has its parent's, and then its own instructions."""
        ctx, config = self.ctx, self.ctx.session.prompt
        inherited = [each for each in await self.parent.persona() if each] if self.parent else []
        if self.parent:  # a task cannot do its job without its own instructions
            config = replace(config, persona="", replace="")
        own = await persona(self.agent, config, ctx.variables, ctx, self.instructions)
        return [*inherited, ONE_JOB, *own] if inherited and any(own) else [*inherited, *own]

    @property
    def speculates(self) -> bool:
        chosen = self.agent.speculate
        return not self.agent.overrides("on_user_turn_completed") if chosen is None else chosen

    @property
    def has_voice(self) -> bool:
        nodes = ("tts_node", "aligned_tts_node")
        return bool(self.ctx.models.tts) or any(map(self.agent.overrides, nodes))

    def mark_entered(self) -> None:
        if self.phase is AgentPhase.ENTERING:
            self.phase = AgentPhase.ACTIVE

    def mark_left(self) -> None:
        self.phase = AgentPhase.LEFT

    async def run_hook(self, name: str, *args: Any, limit: float | None = None) -> None:
        async with time_limit(limit):
            await invoke(getattr(self.agent, name), self.ctx, *args)

    async def try_hook(self, name: str, *args: Any, limit: float | None = None) -> bool:
        """Report what the hook raises. False if it asked for no reply."""
        try:
            if self.agent.overrides(name):
                await self.run_hook(name, *args, limit=limit)
        except StopResponse:
            return False
        except Exception as error:
            self.ctx.report(name, error)
        return True

    # As an `AgentTask`.

    @property
    def lineage(self) -> list["ActiveAgent"]:
        return [self, *self.parent.lineage] if self.parent else [self]

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else 0

    @property
    def finished_task(self) -> bool:
        return self._result is not None and self._result.done()

    def begin_task(self, parent: "ActiveAgent") -> asyncio.Future[Any]:
        self.parent, self._result = parent, asyncio.get_running_loop().create_future()
        return self._result

    def complete_task(self, value: object) -> None:
        if self._result and not self._result.done():
            self._result.set_result(value)

    def abandon_task(self, message: str) -> None:
        self.fail_task(TaskAbandoned("ended", message=message))

    def fail_task(self, error: Exception) -> None:
        if self._result and not self._result.done():
            self._result.set_exception(error)
