"""Tools that pass the call on or end it."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from voiceagents.agents.agent import Agent
from voiceagents.agents.context import AgentContext
from voiceagents.chat import ChatContext, ChatItem, ChatMessage, ToolResult
from voiceagents.errors import ConfigError
from voiceagents.languages.codes import AUTO, names, primary
from voiceagents.tools.tool import Tool, tool_name

HistoryFilter = Callable[[ChatContext], Iterable[ChatItem]]

TRANSFERRED = "Transferred. You are now '{}'."
_TRANSFERRED = re.compile(
    r"\n?^" + ".+".join(map(re.escape, TRANSFERRED.split("{}"))) + r"\Z", re.M
)


@dataclass(frozen=True)
class Handoff:
    """A tool returns this, in place of a bare `Agent`, to trim the history that follows."""

    agent: Agent | type[Agent]
    history: HistoryFilter | None = None


def is_agent(value: object) -> bool:
    return isinstance(value, Agent) or (isinstance(value, type) and issubclass(value, Agent))


def split_handoff(value: object) -> tuple[Handoff | None, object]:
    """A tool may return an agent or a `Handoff`, alone or in a tuple with its result."""
    parts = value if isinstance(value, tuple) else (value,)
    targets = [part for part in parts if is_agent(part) or isinstance(part, Handoff)]
    if not targets:
        return None, value
    if len(targets) > 1:
        raise ConfigError("A tool returned several agents. Return one.")
    rest = [part for part in parts if part is not targets[0]]
    target = targets[0] if isinstance(targets[0], Handoff) else Handoff(targets[0])
    return target, rest[0] if len(rest) == 1 else rest or None


def without_transfers(chat: ChatContext) -> ChatContext:
    """For a small model, which would read a transfer's result aloud and not answer the caller.

    The new agent's greeting is left out too while it is last, so that the request is.
    """
    items: list[ChatItem] = []
    greets_at = None
    for item in chat:
        if not (isinstance(item, ToolResult) and _TRANSFERRED.search(item.output)):
            items.append(item)
            continue
        if rest := _TRANSFERRED.sub("", item.output):
            items.append(replace(item, output=rest))
        greets_at = len(items)
    since = [] if greets_at is None else items[greets_at:]
    if since and all(isinstance(item, ChatMessage) and item.role == "assistant" for item in since):
        del items[greets_at:]
    return ChatContext(items)


def instance(agent: Agent | type[Agent]) -> Agent:
    if not is_agent(agent):
        raise ConfigError(f"{agent!r} is not an agent. Give an Agent or an Agent class.")
    return agent() if isinstance(agent, type) else agent


def handoff(
    agent: Agent | type[Agent],
    *,
    name: str = "",
    description: str = "",
    history: HistoryFilter | None = None,
) -> Tool:
    """A tool, by default `transfer_to_<id>`, that hands the call to `agent`."""
    if not is_agent(agent):
        raise ConfigError(f"handoff() needs an Agent or an Agent class, not {agent!r}.")

    async def transfer() -> Handoff:
        return Handoff(agent, history)

    return Tool(
        transfer,
        name=name or tool_name(f"transfer_to_{agent.id}"),
        writes=False,
        description=description
        or f"Transfer the caller to {agent.name or agent.id}. {agent.description}".strip(),
    )


async def _end_call(ctx: AgentContext) -> str:
    """End the call, when the caller has said goodbye or needs nothing more."""
    ctx.end_call()
    # This is the last thing that the model reads, and a small one would answer it in English.
    code = ctx.language_to_answer_in
    name = "the caller's language" if code == AUTO else code and names()[primary(code)]
    language = f" in {name}" if name else ""
    return f"The call will end after your next words. Say a short goodbye{language}."


end_call = Tool(_end_call, name="end_call", filler=None, writes=False)
