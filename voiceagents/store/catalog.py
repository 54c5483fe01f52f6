"""From stored definitions to live agents."""

import asyncio
import graphlib
import uuid
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import Connection

from voiceagents.agents.agent import Agent
from voiceagents.agents.context import AgentContext
from voiceagents.agents.options import Instructions
from voiceagents.agents.skills import Skill
from voiceagents.agents.templates import Prompt
from voiceagents.chat import ChatContext
from voiceagents.errors import ConfigError
from voiceagents.session.app import VoiceApp
from voiceagents.session.resources import ResourceLoader
from voiceagents.store import agent_rows, labels, prompt_rows
from voiceagents.store.database import Database
from voiceagents.store.definition import AgentDefinition
from voiceagents.store.errors import NotFoundError, told_to_model
from voiceagents.store.labels import Metadata
from voiceagents.store.last_known import LastKnown
from voiceagents.store.mail_writes import Write, as_history
from voiceagents.store.mailbox import Mail, Mailbox, colleagues
from voiceagents.streams import invoke
from voiceagents.tools.tool import Tool, Tools, Toolset, by_name, toolsets
from voiceagents.transports.base import CallDetails

T = TypeVar("T")
OfCall = Callable[[CallDetails], T | Awaitable[T]]
NameSource = str | uuid.UUID | OfCall[str | uuid.UUID]
MetadataSource = Metadata | OfCall[Metadata] | None

LEAVE_WORK = "leave_work"
RESUMED = "(An earlier attempt at this was cut short. Do only what it left undone.)"
PATIENCE = 1.0  # seconds for which a call waits to learn of an edit
SHARED_FIELDS = (
    *("description", "greeting", "language", "stt", "llm", "tts"),
    *("temperature", "top_p", "top_k", "max_tokens"),
)


class StoredAgent(Agent):
    definition: AgentDefinition


class _Loaded(Toolset):
    """Toolsets must load before names are looked up in them. This lets the app close them."""

    def __init__(self) -> None:
        self.resources = ResourceLoader()

    async def aclose(self) -> None:
        await self.resources.aclose()


@dataclass(frozen=True)
class _Snapshot:
    """All that one agent needs from the database."""

    root: AgentDefinition
    reached: Mapping[uuid.UUID, AgentDefinition]
    templates: Mapping[uuid.UUID, str]
    team: list[AgentDefinition]


class Catalog:
    """What `Store.agent_for` returns: a function from a call's details to its agent."""

    def __init__(
        self,
        database: Database,
        mailbox: Mailbox,
        name: NameSource,
        metadata: MetadataSource,
        tools: Tools,
        skills: Iterable[Skill],
        options: Mapping[str, Any],
    ) -> None:
        by_name(tools)  # for its checks
        Agent(**options)
        self._known = LastKnown[_Snapshot](database, PATIENCE)
        self._mailbox = mailbox
        self._name = name
        self._metadata = metadata
        self._fixed = None if callable(metadata) else metadata
        self._tools = tools
        self._toolsets = _Loaded()
        self._skills = {skill.name: skill for skill in skills}
        self._options = options

    async def __call__(self, call: CallDetails) -> StoredAgent:
        name = await invoke(self._name, call) if callable(self._name) else self._name
        metadata = self._metadata
        if callable(metadata):
            metadata = await invoke(metadata, call)
            if not metadata or any(value in (None, "") for value in metadata.values()):
                raise NotFoundError(
                    f"The call does not say whose agent it is for: its filter is {metadata!r:.200}."
                    " Have the metadata function return a value for each key."
                )
        return await self.get(name, metadata)

    async def get(self, name: str | uuid.UUID, metadata: Metadata | None = None) -> StoredAgent:
        """A live agent by its name or id, such as for a handoff or `run`.

        `metadata` is by default the catalog's own, if that is fixed.
        """
        metadata = self._fixed if metadata is None else metadata
        key = labels.identity(str(name), metadata)
        found = await self._known.read(key, partial(_read, name=str(name), metadata=metadata))
        await self._toolsets.resources.load(toolsets(self._tools))
        return self._build(found)

    async def work(
        self, app: VoiceApp, *, until_idle: bool = False, stop: asyncio.Event | None = None
    ) -> None:
        """Have each message's recipient handle it, with the app's models and options."""

        async def handle(message: Mail) -> str:
            agent = await self.get(message.recipient)
            session = app.session(memory=_nobody)
            session.variables |= {"mail": message}
            sender = message.origin.get("agent")
            text = f"From your colleague {sender}: {message.text}" if sender else message.text
            if message.writes:
                _recall(agent, message.writes)
                text += f"\n\n{RESUMED}"
            return (await agent.run(text, session=session)).text

        await self._mailbox.work(handle, metadata=self._fixed, until_idle=until_idle, stop=stop)

    def _build(self, found: _Snapshot) -> StoredAgent:
        tools = by_name(self._tools)
        built: dict[uuid.UUID, StoredAgent] = {}
        order = graphlib.TopologicalSorter({id: a.delegates for id, a in found.reached.items()})
        for id in order.static_order():
            stored = found.reached[id].model_copy(deep=True)  # a tool may edit its own
            answers = id == found.root.id
            leaves = answers and LEAVE_WORK in stored.tools
            leave = {LEAVE_WORK: self._leave_work(stored, found.team)} if leaves else {}
            options: dict[str, Any] = dict(self._options) if answers else {}
            options |= {f: v for f in SHARED_FIELDS if (v := getattr(stored, f)) not in (None, "")}
            agent = built[id] = StoredAgent(**options)
            agent.definition = stored
            agent.id, agent.name = stored.name, stored.nickname or stored.name
            agent.prompt = _introduction(stored)
            agent.instructions = _instructions(stored, found.templates.get(id, ""))
            agent.delegates = [built[child] for child in dict.fromkeys(stored.delegates)]
            agent.skills = _pick(stored, "skill", stored.skills, self._skills)
            agent.tools = [self._toolsets, *_pick(stored, "tool", stored.tools, leave | tools)]
        return built[found.root.id]

    def _leave_work(self, sender: AgentDefinition, team: list[AgentDefinition]) -> Tool:
        async def leave_work(ctx: AgentContext, to: str, text: str) -> str:
            """
            Args:
                to: A colleague's name, or a role.
                text: What is to be done, with all that they need to know.
            """
            origin = {"agent": sender.name, "call": ctx.call.id, "caller": ctx.call.caller}
            with told_to_model():
                message = await self._mailbox.send(
                    text, to=to, sender=sender, origin=origin, held=True
                )
            ctx.control.spawn(partial(self._mailbox.hold, message))
            return "It will be done after this call."

        who = "; ".join(
            ", ".join(filter(None, (m.name, m.nickname, m.role, m.description))) for m in team
        )
        return Tool(leave_work, description=f"Leave work for after this call. Colleagues: {who}")


def _read(connection: Connection, name: str, metadata: Metadata | None) -> _Snapshot:
    root = agent_rows.by_name_or_id(connection, name, metadata)
    if root.metadata and not metadata and name == root.name:
        raise NotFoundError(
            f"The only agent named {name!r:.80} has metadata, so it may be one tenant's. "
            "Give that metadata, or its id."
        )
    reached = agent_rows.with_delegates(connection, [root])
    templates = {
        id: prompt_rows.find(connection, a.prompt.id, a.prompt.version, a.metadata).template
        for id, a in reached.items()
        if a.prompt
    }
    team = colleagues(connection, root) if LEAVE_WORK in root.tools else []
    return _Snapshot(root, reached, templates, team)


def _recall(root: Agent, writes: Sequence[Write]) -> None:
    """Start each agent's history with what its tools have already done."""
    agents, seen = [root], set()
    while agents:
        if id(agent := agents.pop()) not in seen:
            seen.add(id(agent))
            tools = agent.all_tools()
            done = as_history(write for write in writes if write["tool"] in tools)
            agent.chat_context = ChatContext([*agent.chat_context, *done])
            agents += (each for each in agent.delegates if isinstance(each, Agent))


async def _nobody(ctx: AgentContext) -> list[str]:
    """Mail has no caller to remember."""
    return []


def _introduction(agent: AgentDefinition) -> str:
    parts = {"name": agent.nickname, "role": agent.role, "team": agent.team}
    return " ".join(f"Your {part} is {value}." for part, value in parts.items() if value)


def _instructions(agent: AgentDefinition, template: str) -> Instructions:
    """The template was read with the agent, so a call keeps one version to its end."""
    if not agent.prompt:
        return agent.instructions
    prompt = Prompt(agent.prompt.id, agent.prompt.version, agent.prompt.variables)

    async def with_the_calls_variables(ctx: AgentContext) -> str:
        return prompt.over(ctx.variables).fill(template)

    try:
        return prompt.fill(template)
    except ConfigError:
        return with_the_calls_variables


def _pick(agent: AgentDefinition, kind: str, names: list[str], known: Mapping[str, T]) -> list[T]:
    if unknown := [name for name in names if name not in known]:
        raise ConfigError(
            f"The agent '{agent.name}' names the {kind} '{unknown[0]}', which this app lacks. "
            f"Give it in store.agent_for({kind}s=...), which has: {', '.join(known) or 'none'}."
        )
    return [known[name] for name in dict.fromkeys(names)]
