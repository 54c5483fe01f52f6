"""The tools and agents that an app has, so that a misspelt one cannot make a check pass."""

import difflib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from voiceagents.agents.agent import Agent
from voiceagents.agents.delegation import Delegate
from voiceagents.agents.handoffs import instance
from voiceagents.errors import ConfigError
from voiceagents.evaluation.scenario import Scenario
from voiceagents.session.prewarm import reachable
from voiceagents.session.resources import ResourceLoader
from voiceagents.tools.tool import Tool, toolsets


@dataclass
class Names:
    agents: set[str] = field(default_factory=set)
    tools: dict[str, list[Tool]] = field(default_factory=dict)

    async def add(
        self, first: Iterable[Agent], loader: ResourceLoader, *, delegates: bool = False
    ) -> None:
        for agent, *_ in reachable(first):
            # A toolset may list its tools only once it has loaded.
            await loader.load(toolsets([each.tools for each in (agent, *agent.skills)]))
            if not delegates:
                self.agents.add(agent.id)
            for name, tool in agent.all_tools().items():
                known = name in self.tools and isinstance(tool, Delegate)
                self.tools.setdefault(name, []).append(tool)
                if isinstance(tool, Delegate) and not known:
                    await self.add([instance(tool.agent)], loader, delegates=True)

    def check(self, place: str, scenario: Scenario) -> None:
        expect, later = scenario.expect, scenario.made_in_call
        for part, names in (("expect", expect.tools), ("stubs", scenario.stubs)):
            for name in names:
                _require(f"{place}, {part}: the app has no tool", name, [*self.tools, *later])
        if expect.agent:
            start = f"{place}, expect.agent: the app has no agent"
            _require(start, expect.agent, [*self.agents, *later])
        for call in expect.calls:
            if call.tool not in later:
                schemas = (tool.spec.parameters for tool in self.tools[call.tool])
                known = [name for schema in schemas for name in schema.get("properties", ())]
                for name in call.arguments:
                    start = f"{place}, expect.calls: {call.tool} has no argument"
                    _require(start, name, known, hint="")

    def defaults(self, name: str) -> dict[str, object]:
        """Of a tool's arguments."""
        fields = (tool.spec.parameters.get("properties", {}) for tool in self.tools.get(name, ()))
        return {
            argument: schema["default"]
            for argument, schema in next(fields, {}).items()
            if isinstance(schema, dict) and "default" in schema
        }

    def real_writes(self, scenario: Scenario) -> set[str]:
        writing = (name for name, tools in self.tools.items() if any(t.writes for t in tools))
        return set(writing) - scenario.stubs.keys()


def _require(
    start: str,
    name: str,
    known: Collection[str],
    hint: str = " If it is only made during a call, list it under made_in_call.",
) -> None:
    if name not in known:
        like = difflib.get_close_matches(name, known, 1)
        cure = f"Try: {like[0]}." if like else f"It has: {', '.join(sorted(set(known))) or 'none'}."
        raise ConfigError(f"{start} '{name}'. {cure}{hint}")
