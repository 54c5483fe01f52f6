"""From an agent, a session's settings and the conversation to one LLM request."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import takewhile
from pathlib import Path
from typing import Any

from voiceagents.agents.agent import Agent
from voiceagents.agents.handoffs import without_transfers
from voiceagents.agents.options import Instructions
from voiceagents.agents.prompts import (
    RULES,
    SHORT_RULES,
    PromptConfig,
    days_layer,
    joined,
    language_layer,
    memory_layer,
)
from voiceagents.agents.skills import Skill
from voiceagents.agents.templates import Prompt, Prompts, template_of, workspace_notes
from voiceagents.chat import ChatContext, ChatMessage, ChatRequest, ToolSpec
from voiceagents.models.protocols import LLM
from voiceagents.streams import invoke
from voiceagents.tools.tool import Tool

_TAKES_A_DATE = re.compile(r"(?<![a-z])date|day|YYYY")


def persona_sources(
    agent: Agent, config: PromptConfig, instructions: Instructions | None = None
) -> list[Instructions]:
    """`instructions` are a call's own, in place of the agent's."""
    if instead := config.replace or config.persona:
        return [instead]
    return [agent.prompt or "", agent.instructions if instructions is None else instructions]


async def persona(
    agent: Agent,
    config: PromptConfig,
    variables: Mapping[str, Any],
    ctx: Any = None,
    instructions: Instructions | None = None,
) -> list[str | Prompt]:
    """The persona's layers. One that is a function is called with `ctx`."""
    parts: list[str | Prompt] = []
    for source in persona_sources(agent, config, instructions):
        part = await invoke(source, ctx) if callable(source) else source
        if not isinstance(part, str | Prompt):
            raise TypeError(f"instructions must be text, not {type(part).__name__}")
        parts.append(part.over(variables) if isinstance(part, Prompt) else part)
    return parts


@dataclass(frozen=True)
class PromptBuilder:
    """All that a prompt is made from. It is quick to work out again, to see if a draft still holds.

    Layers run from those that never change to those that change each turn, since a provider
    reads a request again from its first difference.
    """

    agent: Agent
    llm: LLM | None
    persona: Sequence[str | Prompt]
    skills: Sequence[Skill]
    config: PromptConfig
    prompts: Prompts | None
    workspace: Path | None
    date: str
    spoken: bool
    language: str | None = field(default=None, compare=False)
    """It is "auto" until the caller's is known. A turn that changes it drops its own draft."""

    async def request(
        self, chat: ChatContext, tools: Iterable[Tool], facts: Sequence[str] = ()
    ) -> ChatRequest:
        agent, config, form = self.agent, self.config, self.agent.output_format
        specs = tuple(self._hinted(tool.spec) for tool in tools)
        chat = (without_transfers(chat) if self.llm and self.llm.small else chat).paired()
        overlay = config.passing_overlay(chat, has_tools=bool(specs))
        seeds = [m.text for m in takewhile(_is_system, chat) if isinstance(m, ChatMessage)]
        del chat.items[: len(seeds)]
        if config.replace:
            layers = [fixed := config.replace, *seeds]
        else:
            layers = [fixed := joined(await self._opening()), language_layer(self.language)]
            layers += [self._date_for(specs), *seeds, memory_layer(facts), config.held_overlay]
        if overlay and chat:
            chat.add("system", overlay)
        else:
            layers.append(overlay)
        if config.append and any(map(_is_system, chat)):
            chat.add("system", config.append)  # again, so that no guidance has the last word
        if system := joined([*layers, form.layer if form else "", config.append]):
            chat.items.insert(0, ChatMessage("system", system))
        return ChatRequest(
            chat,
            specs,
            temperature=agent.temperature,
            top_p=agent.top_p,
            top_k=agent.top_k,
            max_tokens=agent.max_tokens,
            parallel_tool_calls=agent.parallel_tool_calls,
            output_schema=form.schema if form and form.is_object else None,
            fixed_prompt=fixed,
        )

    async def _opening(self) -> list[str]:
        small = self.llm is not None and (self.llm.small or not self.llm.supports_tools)
        layers = [(SHORT_RULES if small else RULES) if self.spoken else ""]
        for part in self.persona:
            if isinstance(part, Prompt):
                part = part.fill(await template_of(part, self.prompts))
            layers.append(part)
        layers += (skill.layer for skill in self.skills)
        if self.workspace:
            layers.append(await invoke(workspace_notes, self.workspace))
        return layers

    def _date_for(self, specs: Sequence[ToolSpec]) -> str:
        """A small model is not told the date unless the app asks, or a tool takes one."""
        if self.date or not (self.llm and self.llm.small):
            return self.date
        dated = any(_TAKES_A_DATE.search(str(spec.parameters)) for spec in specs)
        return days_layer(date.today()) if dated else ""

    def _hinted(self, spec: ToolSpec) -> ToolSpec:
        hint = self.config.tool_hints.get(spec.name)
        return replace(spec, description=joined([spec.description, hint])) if hint else spec


def _is_system(item: object) -> bool:
    return isinstance(item, ChatMessage) and item.role == "system"
