"""What an agent's hooks, tools and nodes can reach of the call they run in."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar

from voiceagents.agents.exits import Reason, TaskAbandoned
from voiceagents.chat import ChatContext, ChatMessage
from voiceagents.errors import ConfigError
from voiceagents.models.protocols import Word
from voiceagents.models.registry import Models
from voiceagents.speech.synthesis import PhraseCache
from voiceagents.tools.tool import Tool, Tools, by_name
from voiceagents.transports.base import CallDetails, Transport

if TYPE_CHECKING:
    from voiceagents.agents.agent import Agent
    from voiceagents.agents.options import Instructions
    from voiceagents.agents.skills import Skill
    from voiceagents.agents.task import AgentTask
    from voiceagents.session.handles import Handle, SpeechHandle
    from voiceagents.session.session import AgentSession

T = TypeVar("T")

Changeable = Literal["instructions", "tools", "skills"]


class Overrides(Protocol):
    """One call's changes to its agents."""

    def configure(
        self,
        agent: "Agent",
        instructions: "Instructions | None" = None,
        tools: dict[str, Tool] | None = None,
    ) -> "Handle": ...
    def add_skill(self, agent: "Agent", skill: "Skill") -> None: ...
    def check_tools(self, agent: "Agent", tools: dict[str, Tool]) -> None: ...
    def agent_changed(self, agent: "Agent", what: Changeable) -> None: ...


class CallControl(Protocol):
    """What an agent may ask of a running call, beyond what its session offers."""

    @property
    def overrides(self) -> Overrides: ...
    @property
    def parent(self) -> "AgentContext | None": ...
    @property
    def has_caller(self) -> bool: ...
    def spawn(self, job: Callable[[], Awaitable[T]]) -> asyncio.Task[T | None]: ...
    def report(self, source: str, error: Exception) -> None: ...
    async def run_task(self, task: "AgentTask[T]") -> T: ...
    def complete(self, agent: "Agent", result: object) -> None: ...


class Follower(Protocol):
    """Keeps one call's language."""

    heard: str | None

    def in_force(self, models: Models) -> str | None: ...
    def voiced(self, models: Models) -> Models: ...
    def would_change(self, ctx: "AgentContext", message: ChatMessage) -> bool: ...
    def follow(self, ctx: "AgentContext", message: ChatMessage) -> bool: ...


current_call = ContextVar[CallControl | None]("current_call", default=None)
live_calls: set[CallControl] = set()


@dataclass(frozen=True)
class AgentContext:
    """One agent in one call. Keep a call's state in `userdata`, never on the shared `Agent`."""

    session: "AgentSession"
    agent: "Agent"
    transport: Transport
    loaded: Models = field(repr=False)
    phrases: PhraseCache = field(repr=False)
    control: CallControl = field(repr=False)
    follower: Follower = field(repr=False, kw_only=True)
    timings: Callable[[Word], None] | None = field(default=None, repr=False)
    """In `tts_node`: where to report word timings."""

    @property
    def language(self) -> str | None:
        """The code of the language now in force for this agent. None if none was chosen."""
        return self.follower.in_force(self.loaded)

    @property
    def language_to_answer_in(self) -> str | None:
        """The same, but "auto" while the caller's language is to be followed and is not known."""
        return self.language if self.follower.heard else self.loaded.language

    @property
    def models(self) -> Models:
        """The agent's models, with the voice of the language now in force."""
        return self.follower.voiced(self.loaded)

    @property
    def userdata(self) -> Any:
        return self.session.userdata

    @property
    def variables(self) -> Mapping[str, Any]:
        return self.session.variables

    @property
    def workspace(self) -> Path | None:
        return self.session.workspace

    @property
    def history(self) -> ChatContext:
        return self.session.history

    @property
    def call(self) -> CallDetails:
        return self.transport.details

    @property
    def has_caller(self) -> bool:
        """False in a run or a delegate, where nobody is listening."""
        return self.control.has_caller

    @property
    def parent(self) -> "AgentContext | None":
        """In a delegate, the context of the agent that asked."""
        return self.control.parent

    def say(self, text: str, *, interruptible: bool = True) -> "SpeechHandle":
        return self.session.say(text, interruptible=interruptible)

    def generate_reply(
        self, instructions: str = "", *, interruptible: bool = True
    ) -> "SpeechHandle":
        return self.session.generate_reply(instructions, interruptible=interruptible)

    def expect(self, *, digits: int | None = None, patience: float = 3.0) -> None:
        self.session.expect(digits=digits, patience=patience)

    def end_call(self) -> None:
        """Hang up once everything has been said, unless the caller speaks first."""
        self.session.close(when_quiet=True)

    def update_instructions(self, instructions: "Instructions") -> "Handle":
        """For this call alone, wherever it is called from."""
        return self.control.overrides.configure(self.agent, instructions=instructions)

    def update_tools(self, tools: Tools) -> "Handle":
        """For this call alone, wherever it is called from."""
        return self.control.overrides.configure(self.agent, tools=by_name(tools))

    async def run_task(self, task: "AgentTask[T]") -> T:
        """Give the task the floor until it has its result. It may raise `TaskAbandoned`."""
        return await self.control.run_task(task)

    def complete(self, result: object) -> None:
        """In an `AgentTask`: validate the result and give the floor back."""
        self.control.complete(self.agent, result)

    def abandon(self, reason: Reason = "gave_up") -> None:
        """In an `AgentTask`: give the floor back with no result, so that `run_task` raises."""
        self.control.complete(self.agent, TaskAbandoned(reason))

    def report(self, source: str, error: Exception) -> None:
        """Log a failure and make it an `error` event. The call goes on."""
        self.control.report(source, error)

    def require(self, kind: str, base: Callable[..., T]) -> T:
        """The model that a default node needs."""
        model: T | None = getattr(self.models, kind)
        if model is None:
            raise ConfigError(
                f"The default {kind}_node needs a model, and {kind} is None. "
                f"Give the session or the agent a voiceagents.{base.__name__}."
            )
        return model
