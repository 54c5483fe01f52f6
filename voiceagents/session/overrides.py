"""What one call changes of its agents' instructions, tools and skills."""

import weakref
from dataclasses import replace
from typing import Any

from voiceagents.agents.agent import Agent
from voiceagents.agents.checks import check_tool_support
from voiceagents.agents.context import AgentContext, Changeable
from voiceagents.agents.options import Instructions
from voiceagents.agents.skills import Skill
from voiceagents.events import ConfigUpdateEvent
from voiceagents.session.active import ActiveAgent, Changes
from voiceagents.session.handles import Handle
from voiceagents.session.state import CallState
from voiceagents.tools.tool import Tool


class AgentOverrides:
    """Keeps a call's changes to each agent, also while the call is with another."""

    def __init__(self, state: CallState, outer: "AgentOverrides | None") -> None:
        self._state = state
        self._outer = outer
        # An entry holds its agent, so that the agent's id cannot pass to another object.
        self._changes: dict[int, tuple[Agent, Changes]] = {}
        self._active: weakref.WeakSet[ActiveAgent] = weakref.WeakSet()

    def activate(self, ctx: AgentContext) -> ActiveAgent:
        self._active.add(active := ActiveAgent(ctx, self._changes_of(ctx.agent)))
        return active

    def _changes_of(self, agent: Agent) -> Changes:
        # A call may have given an agent a skill, and then run it.
        outer = self._outer and self._outer._changes.get(id(agent))
        return self._changes.setdefault(id(agent), outer or (agent, Changes()))[1]

    def _change(self, agent: Agent, **fields: Any) -> None:
        changes = replace(self._changes_of(agent), **fields)
        self._changes[id(agent)] = agent, changes
        for active in list(self._active):
            if active.agent is agent and "instructions" in fields:
                active.set_instructions(changes.instructions)  # rebuilt tools would spoil a draft
            elif active.agent is agent:
                active.apply(changes)

    def configure(
        self,
        agent: Agent,
        instructions: Instructions | None = None,
        tools: dict[str, Tool] | None = None,
    ) -> Handle:
        def apply() -> None:
            if tools is None:
                self._change(agent, instructions=instructions)
            else:
                self._change(agent, tools=tools)
            self._announce(agent, instructions, usable)
            handle.finish()

        added = self._changes_of(agent).skills
        usable = None if tools is None else agent.all_tools(tools, added)
        self.check_tools(agent, tools or {})
        handle = Handle()
        self._state.scope.act(apply, dropped=handle.abandon)
        return handle

    def add_skill(self, agent: Agent, skill: Skill) -> None:
        def apply() -> None:
            if skill not in (skills := self._changes_of(agent).skills):
                self._change(agent, skills=(*skills, skill))
                self.agent_changed(agent, "skills")

        changes = self._changes_of(agent)
        if skill not in (*agent.skills, *changes.skills):
            self.check_tools(agent, agent.all_tools(changes.tools, [*changes.skills, skill]))
            self._state.scope.act(apply)

    def check_tools(self, agent: Agent, tools: dict[str, Tool]) -> None:
        for active in self._state.active.lineage:
            if active.agent is agent and not agent.overrides("llm_node"):
                check_tool_support(agent, active.ctx.models.llm, list(tools))

    def agent_changed(self, agent: Agent, what: Changeable) -> None:
        """New instructions or tools of the agent's own take the place of this call's."""
        if id(agent) in self._changes:
            self._change(agent, **{} if what == "skills" else {what: None})
        for active in self._state.active.lineage:
            if active.agent is agent and what == "instructions":
                self._announce(agent, agent.instructions, None)
            elif active.agent is agent:
                self._announce(agent, None, active.tools)

    def _announce(
        self, agent: Agent, instructions: Instructions | None, tools: dict[str, Tool] | None
    ) -> None:
        text = instructions if isinstance(instructions, str) else None
        names = None if tools is None else tuple(tools)
        self._state.scope.emit(ConfigUpdateEvent(agent.id, text, names))
