"""`VoiceApp`: what calls share."""

import asyncio
import copy
import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Self, Unpack

from voiceagents.agents.agent import Agent
from voiceagents.agents.checks import check_speakable
from voiceagents.agents.handoffs import instance, is_agent
from voiceagents.errors import ConfigError, describe
from voiceagents.events import OnEvent
from voiceagents.models.meter import name_of
from voiceagents.models.prices import check_prices, load_list, needs_list
from voiceagents.session.after_call import Tasks, all_done
from voiceagents.session.options import SessionOptions, check_names
from voiceagents.session.prewarm import check_files, load_voices, reachable
from voiceagents.session.prewarm import prewarm as prewarm_agent
from voiceagents.session.resources import AppResources
from voiceagents.session.session import AgentSession
from voiceagents.streams import invoke
from voiceagents.transports.base import CallDetails, Transport
from voiceagents.transports.scripted import TextTransport

AgentSource = Agent | type[Agent] | Callable[[CallDetails], Agent | Awaitable[Agent]]

MOST_FINISHING = 10_000  # tasks, past which a flood of refused calls would use up the memory

logger = logging.getLogger("voiceagents")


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
        check_prices(options.get("prices"))
        if not callable(options.get("after_call") or print):
            raise ConfigError("after_call must be a function, which is given a CallSummary.")
        self.shared = AppResources()
        self._wrap_ups: Tasks = set()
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
            prices = self.options.get("prices") or {}
            if any(
                getattr(model, "has_providers", False) or needs_list(name_of(model), prices)
                for model in (models.stt, models.llm, models.tts)
            ):
                await asyncio.to_thread(load_list)  # or the first call to end would slow the rest
            if prewarm:
                await prewarm_agent(self.shared, lineage[0], models, self.options)

    def session(self, **overrides: Unpack[SessionOptions]) -> AgentSession:
        """A `prompt` given here goes over the app's. Any other option takes its place."""
        options = self.options | self._own_state() | {"prompt": None} | overrides
        prompt = self.options.get("prompt")
        return AgentSession(
            shared=self.shared, app_prompt=prompt, wrap_ups=self._wrap_ups, **options
        )

    async def agent_for(self, details: CallDetails) -> Agent:
        source = self.agent
        return instance(
            source if isinstance(source, Agent | type) else await invoke(source, details)
        )

    async def run(self, transport: Transport, on_event: OnEvent | None = None) -> AgentSession:
        """Hold one call, wait for its `after_call`, and return its finished session."""
        sessions: list[AgentSession] = []
        try:
            return await self._hold(transport, on_event, None, sessions.append)
        finally:
            for session in sessions:
                await session._wrap_up.finished()

    async def hold(
        self,
        transport: Transport,
        on_event: OnEvent | None = None,
        *,
        cancelled_as: Callable[[], str] | None = None,
    ) -> AgentSession:
        """`run` for a server: it returns as the call ends, and `finish` waits for `after_call`.

        If it is cancelled, `cancelled_as` gives the reason, such as "hang_up".
        """
        return await self._hold(transport, on_event, cancelled_as, lambda session: None)

    async def _hold(
        self,
        transport: Transport,
        on_event: OnEvent | None,
        cancelled_as: Callable[[], str] | None,
        made: Callable[[AgentSession], None],
    ) -> AgentSession:
        session = None
        try:
            made(session := self.session())
            if on_event:
                session.on_event(on_event)
            agent = await self.agent_for(transport.details)
        except BaseException as error:
            failure = error if isinstance(error, Exception) else None
            reason = "error" if failure else cancelled_as() if cancelled_as else "cancelled"
            made(session := session or self._bare_session())
            session._miss(transport, reason, failure)
            raise
        await session._hold(agent, transport, cancelled_as)
        return session

    def missed(self, details: CallDetails, reason: str) -> None:
        """Tell `after_call` and the observers of a call that was refused, or given up early."""
        told = self.options.get("after_call")
        if told and len(self._wrap_ups) >= MOST_FINISHING:
            logger.error("after_call is skipped for call %.80r: too many are running.", details.id)
            told = None
        try:
            session = self.session() if told else self._bare_session(after_call=None)
        except Exception as error:
            logger.error("userdata could not be made: %s", describe(error))
            session = self._bare_session()
        session._miss(_NoLine(details), reason, None)

    async def finish(self) -> None:
        """Wait for the `after_call` of each call that has ended, but not for those to come.

        A server that drains goes on refusing callers, and would otherwise never stop.
        """
        await all_done(set(self._wrap_ups))

    async def aclose(self) -> None:
        """Wait for each `after_call`, then close the named models, toolsets and guardrails."""
        try:
            await all_done(self._wrap_ups)
        finally:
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

    def _bare_session(self, **overrides: Unpack[SessionOptions]) -> AgentSession:
        options = self.options | {"userdata": None} | overrides
        return AgentSession(shared=self.shared, wrap_ups=self._wrap_ups, **options)


class _NoLine(TextTransport):
    """Stands for the line of a call that never reached the app."""

    def __init__(self, details: CallDetails) -> None:
        super().__init__([])
        self.details = details
