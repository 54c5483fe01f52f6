"""An agent's part in one call."""

import asyncio
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

from voiceagents.agents.agent import Agent
from voiceagents.agents.context import AgentContext
from voiceagents.agents.guardrails import Guardrail
from voiceagents.agents.options import Instructions
from voiceagents.agents.skills import Skill
from voiceagents.agents.templates import Prompt
from voiceagents.events import SIDES, Side
from voiceagents.session.reply.prompting import Recipe
from voiceagents.streams import resolved
from voiceagents.tools.tool import Tool


class Phase(Enum):
    ENTERING = auto()
    ACTIVE = auto()
    LEFT = auto()


@dataclass
class Changes:
    """What this call has changed of a persona. It lasts if the call leaves and comes back."""

    agent: Agent
    instructions: Instructions | None = None
    tools: dict[str, Tool] | None = None
    skills: list[Skill] = field(default_factory=list)


@dataclass(eq=False)
class Role:
    ctx: AgentContext
    changes: Changes
    phase: Phase = Phase.ENTERING
    # For an `AgentTask`: who lent it the floor, and where its result goes.
    parent: "Role | None" = None
    result: asyncio.Future[Any] | None = None
    lending: asyncio.Lock = field(default_factory=asyncio.Lock)
    turn_hook: asyncio.Lock = field(default_factory=asyncio.Lock)

    def __post_init__(self) -> None:
        self.refresh()

    def refresh(self) -> None:
        """Its tools or skills have changed."""
        agent = self.agent
        added = [skill for skill in self.changes.skills if skill not in agent.skills]
        self.tools: dict[str, Tool] = agent.all_tools(self.changes.tools, added)
        self.skills = (*agent.skills, *added)
        self._guardrails = {side: agent.all_guardrails(side, added) for side in SIDES}

    def guardrails(self, side: Side) -> list[Guardrail]:
        """A task is held to its lender's too."""
        own = self._guardrails[side]
        return list(dict.fromkeys([*self.parent.guardrails(side), *own])) if self.parent else own

    @property
    def agent(self) -> Agent:
        return self.ctx.agent

    @property
    def lineage(self) -> list["Role"]:
        return [self, *self.parent.lineage] if self.parent else [self]

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else 0

    @property
    def finished_task(self) -> bool:
        return self.result is not None and self.result.done()

    @property
    def answers(self) -> bool:
        return bool(self.ctx.models.llm) or self.agent.overrides("llm_node")

    @property
    def speculates(self) -> bool:
        chosen = self.agent.speculate
        return not self.agent.overrides("on_user_turn_completed") if chosen is None else chosen

    @property
    def has_voice(self) -> bool:
        nodes = ("tts_node", "aligned_tts_node")
        return bool(self.ctx.models.tts) or any(map(self.agent.overrides, nodes))

    async def recipe(self) -> Recipe:
        ctx, own = self.ctx, self.changes.instructions
        call, config = ctx.cast.call, ctx.session.prompt
        if self.parent:  # a task cannot do its job without its own instructions
            config = replace(config, persona="", replace="")
        sources = self.agent.prompt or "", self.agent.instructions if own is None else own
        instead = config.replace or config.persona
        return Recipe(
            self.agent,
            ctx.models.llm,
            [instead] if instead else [await self._worked_out(source) for source in sources],
            self.skills,
            config,
            call.options.get("prompts"),
            ctx.workspace,
            call.clock.layer(ctx.models.llm),
            call.attended,
        )

    async def _worked_out(self, source: Instructions) -> str | Prompt:
        part = await resolved(source(self.ctx)) if callable(source) else source
        if isinstance(part, Prompt):
            return part.over(self.ctx.variables)
        if not isinstance(part, str):
            raise TypeError(f"instructions must be text, not {type(part).__name__}")
        return part
