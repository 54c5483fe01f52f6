"""Runs without audio, bare or as a delegate. Each is an ordinary session."""

from dataclasses import replace

from voiceagents.agents.agent import Agent
from voiceagents.agents.context import AgentContext
from voiceagents.agents.delegation import check_chain
from voiceagents.agents.output import RunResult
from voiceagents.errors import ConfigError, ModelError
from voiceagents.events import ChildEvent, ErrorEvent, Event
from voiceagents.session.features.errand import Errand, delegators
from voiceagents.session.observer import LLMRequest, Observer
from voiceagents.session.options import SessionOptions
from voiceagents.session.reply.gate import pass_gate
from voiceagents.session.session import AgentSession


async def run(
    agent: Agent,
    text: str,
    session: AgentSession | None,
    parent: AgentContext | None,
    options: SessionOptions,
) -> RunResult:
    if not (isinstance(text, str) and text.strip()):
        raise ConfigError(f"run() was given {text!r}. Give it some text.")
    if session and (options or parent):
        raise ConfigError("run() takes a session, or options and a parent, but not both.")
    errand = Errand(text, parent)
    if parent:
        check_chain(delegators(parent), agent, parent.cast.call.limits.delegation)
        await pass_gate()
        session = _child_of(parent, agent, errand, options)
    session = session or AgentSession(**options)
    problems = ["It was stopped before it answered."]

    def note(event: Event) -> None:
        if isinstance(event, ErrorEvent):
            problems.append(f"{event.source}: {event.message}")

    session.on_event(note)
    try:
        await session.run(agent, errand)
    finally:
        if parent:
            parent.session.usage.add(session.usage)
    result = session.result
    if result and result.error:
        raise result.error
    if not result or result.interrupted or not result.text:
        raise ModelError(f"The agent '{agent.id}' gave no answer. {problems[-1]}")
    return replace(result, usage=replace(session.usage))


def _child_of(
    parent: AgentContext, agent: Agent, errand: Errand, options: SessionOptions
) -> AgentSession:
    call = parent.cast.call

    class Relay(Observer):
        def event(self, event: Event) -> None:
            if not isinstance(event, ChildEvent):
                event = ChildEvent(errand.details.id, parent.call.id, agent.id, event)
            call.emit(event)

        def requested(self, request: LLMRequest) -> None:
            call.observers.tell(lambda observer: observer.requested(request))

    inherited: SessionOptions = {
        "llm": parent.models.llm,
        "variables": parent.variables,
        "userdata": parent.userdata,
        "workspace": parent.workspace,
        "prompts": call.options.get("prompts"),
        "timezone": call.options.get("timezone"),
        "limits": call.limits,
        "observers": [lambda session: Relay()],
    }
    return AgentSession(shared=parent.cast.shared, **(inherited | options))
