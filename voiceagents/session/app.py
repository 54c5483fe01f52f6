"""`VoiceApp`: what calls share."""

import copy
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Self, Unpack

from voiceagents.agents.agent import Agent
from voiceagents.agents.checks import check_speakable
from voiceagents.agents.handoffs import instance, is_agent
from voiceagents.errors import ConfigError, describe
from voiceagents.events import OnEvent
from voiceagents.session.options import SessionOptions, check_names
from voiceagents.session.prewarm import check_files, load_voices, reachable
from voiceagents.session.prewarm import prewarm as prewarm_agent
from voiceagents.session.resources import AppResources
from voiceagents.session.session import AgentSession
from voiceagents.streams import invoke
from voiceagents.transports.base import CallDetails, Transport

AgentSource = Agent | type[Agent] | Callable[[CallDetails], Agent | Awaitable[Agent]]


class VoiceApp:
    """Loads models once and makes a session for each call.

    Each call gets its own `userdata`: a deep copy, or the result if it is a function or class.
    `agents` names further agents to load and check ahead of time, such as those that a function
    returns.
    """

    def __init__(
        self,
        agent: AgentSource,
        *,
        agents: Iterable[Agent | type[Agent]] = (),
        **options: Unpack[SessionOptions],
    ) -> None:
        if not (is_agent(agent) or callable(agent)):
            raise ConfigError(
                f"VoiceApp needs an Agent, an Agent class or a function, not {agent!r}."
            )
        self.agent = agent
        self.agents = list(agents)
        self.options = check_names(options)
        self.shared = AppResources()
        if not callable(options.get("userdata")):
            self._own_state()

    async def load(self, *, hears: bool = True, speaks: bool = True, prewarm: bool = True) -> None:
        """Load every known agent's models, run each once, and `prewarm` its fixed phrases."""
        known = [self.agent, *self.agents] if isinstance(self.agent, Agent | type) else self.agents
        for lineage in reachable(map(instance, known or [Agent()])):
            models = await self.shared.load(lineage, self.options, hears=hears, speaks=speaks)
            if hears or speaks:
                check_speakable(lineage[0])
            await check_files(lineage[0], self.options)
            await load_voices(self.shared, models)
            if prewarm:
                await prewarm_agent(self.shared, lineage[0], models, self.options)

    def session(self, **overrides: Unpack[SessionOptions]) -> AgentSession:
        """A `prompt` given here goes over the app's. Any other option takes its place."""
        options = self.options | self._own_state() | {"prompt": None} | overrides
        return AgentSession(shared=self.shared, app_prompt=self.options.get("prompt"), **options)

    async def agent_for(self, details: CallDetails) -> Agent:
        source = self.agent
        return instance(
            source if isinstance(source, Agent | type) else await invoke(source, details)
        )

    async def run(self, transport: Transport, on_event: OnEvent | None = None) -> AgentSession:
        """Hold one call, and return its finished session."""
        session = self.session()
        if on_event:
            session.on_event(on_event)
        await session.run(await self.agent_for(transport.details), transport)
        return session

    async def aclose(self) -> None:
        """Close the models that the app made from names, and its toolsets and guardrails."""
        await self.shared.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _own_state(self) -> SessionOptions:
        userdata: Any = self.options.get("userdata", {})
        try:
            variables = copy.deepcopy(dict(self.options.get("variables", {})))
            copied = None if callable(userdata) else copy.deepcopy(userdata)
        except Exception as error:
            raise ConfigError(
                f"userdata or variables cannot be copied for each call ({describe(error)}). "
                "Give userdata as a function that makes it."
            ) from error
        return {"userdata": userdata() if callable(userdata) else copied, "variables": variables}
