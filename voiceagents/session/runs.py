"""Runs without audio, bare or as a delegate. Each is an ordinary session."""

from dataclasses import replace

from voiceagents.agents.agent import Agent
from voiceagents.agents.context import AgentContext
from voiceagents.agents.delegation import check_chain
from voiceagents.agents.output import RunResult
from voiceagents.errors import ConfigError, ModelError
from voiceagents.events import ChildEvent, ErrorEvent, Event, Usage
from voiceagents.session.call import Call
from voiceagents.session.gate import pass_gate
from voiceagents.session.observer import LLMRequest, Observer
from voiceagents.session.options import SessionOptions
from voiceagents.session.session import AgentSession
from voiceagents.transports.base import CallDetails
from voiceagents.transports.scripted import TextTransport


class RunTransport(TextTransport):
    """The line of a run: one text, and nobody listening."""

    def __init__(self, text: str, parent: AgentContext | None) -> None:
        super().__init__([text])
        if parent:
            self.details = replace(parent.call, id=CallDetails().id)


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
    line = RunTransport(text, parent)
    if parent:
        check_chain(_delegators(parent), agent, _call_of(parent).state.limits.delegation)
        await pass_gate()
        session = _child_of(parent, agent, line, options)
    session = session or AgentSession(**options)
    problems = ["It was stopped before it answered."]

    def note(event: Event) -> None:
        if isinstance(event, ErrorEvent):
            problems.append(f"{event.source}: {event.message}")

    session.on_event(note)
    session._without_caller(parent)
    try:
        await session.run(agent, line)
    finally:
        if parent:  # its meter has passed on the rest
            used = session.usage
            parent.session.usage.add(Usage(used.llm_requests, used.discarded_drafts))
    result = session.result
    if result and result.error:
        raise result.error
    if not result or result.interrupted or not result.text:
        raise ModelError(f"The agent '{agent.id}' gave no answer. {problems[-1]}")
    return replace(result, usage=replace(session.usage))


def _delegators(ctx: AgentContext | None) -> list[Agent]:
    """This agent, the one that delegated to it, and so on up."""
    return [ctx.agent, *_delegators(ctx.parent)] if ctx else []


def _call_of(ctx: AgentContext) -> Call:
    assert isinstance(ctx.control, Call)
    return ctx.control


def _child_of(
    parent: AgentContext, agent: Agent, line: RunTransport, options: SessionOptions
) -> AgentSession:
    call = _call_of(parent)
    state = call.state

    class Relay(Observer):
        """Passes the delegate's events and LLM requests on to its parent."""

        def event(self, event: Event) -> None:
            if not isinstance(event, ChildEvent):
                event = ChildEvent(line.details.id, parent.call.id, agent.id, event)
            state.scope.emit(event)

        def requested(self, request: LLMRequest) -> None:
            state.scope.observers.tell(lambda observer: observer.requested(request))

    inherited: SessionOptions = {
        "llm": parent.models.llm,
        "variables": parent.variables,
        "userdata": parent.userdata,
        "workspace": parent.workspace,
        "prompts": state.options.get("prompts"),
        "timezone": state.options.get("timezone"),
        "language": parent.language_to_answer_in,
        "limits": state.limits,
        "observers": [lambda session: Relay()],
    }
    return AgentSession(shared=call.resources, **(inherited | options))
