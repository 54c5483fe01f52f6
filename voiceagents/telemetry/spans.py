"""OpenTelemetry spans, by the GenAI conventions. With no provider set up, they go nowhere."""

import asyncio
import json
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind, StatusCode, TracerProvider

from voiceagents import events as e
from voiceagents.models.meter import name_of
from voiceagents.session.observer import LLMRequest, Observer
from voiceagents.session.session import AgentSession
from voiceagents.telemetry import STAGES


def tracing(
    *, content: bool = False, provider: TracerProvider | None = None
) -> Callable[[AgentSession], Observer]:
    """Give it in `observers=`. `content` adds what was said, and tools' arguments and results."""
    return partial(_Spans, trace.get_tracer("voiceagents", tracer_provider=provider), content)


class _Spans(Observer):
    """A call holds its turns, and a turn its stages, LLM requests and tools."""

    def __init__(self, tracer: trace.Tracer, content: bool, session: AgentSession) -> None:
        self._tracer = tracer
        self._content = content
        self._session = session
        self._loop = asyncio.get_running_loop()
        self._began = self._loop.time()
        self._epoch = time.time_ns()  # of `_began`
        self._call: Span = trace.INVALID_SPAN
        self._turn: Span | None = None
        self._agent = ""
        self._id = ""
        self._spoke_at: float | None = None  # when the turn that is not yet committed began
        self._last_began: float | None = None  # and the one before it
        self._early: list[LLMRequest] = []
        self._said: list[str] = []
        self._tools: dict[str, Span] = {}

    def start(self, began: float, report: Callable[[str, Exception], None]) -> None:
        assert self._session.transport
        self._began, self._epoch = began, time.time_ns()
        self._id = str(self._session.transport.details.id)
        self._call = self._operation("invoke_workflow", "call", None, 0.0, {})
        self._call.set_attribute("gen_ai.workflow.name", "call")

    def event(self, event: e.Event) -> None:
        inner = event.event if isinstance(event, e.ChildEvent) else event
        match inner:
            case e.ToolCallEvent():
                self._begin_tool(inner, event.time)
            case e.ToolResultEvent() if tool := self._tools.pop(inner.call_id, None):
                self._reveal(tool, "gen_ai.tool.call.result", inner.output)
                self._end(tool, event.time, "tool_error" if inner.is_error else None)
            case e.ErrorEvent():  # its message may quote the caller
                self._note("error", event.time, source=inner.source)
        match event:
            case e.AgentStateEvent():
                self._agent = event.agent
                if event.state == "listening" and self._spoke_at is None:
                    self._end_turn(event.time)
            case e.UserStateEvent(state="speaking") if self._spoke_at is None:
                self._spoke_at = event.time
            case e.UserStateEvent(state="quiet"):
                self._last_began, self._spoke_at = self._spoke_at, None
            case e.UserMessageEvent():
                self._begin_turn(event)
            case e.TurnMetricsEvent():
                self._stages(event)
            case e.AgentMessageEvent():
                self._said.append(event.text)
            case e.HandoffEvent():
                self._note("handoff", event.time, to=event.to_agent)
            case e.FailoverEvent():
                self._note("failover", event.time, stage=event.stage, model=event.model)
            case e.ConnectionEvent():
                self._note("connection", event.time, state=event.state)
            case e.ClosedEvent():
                self._close(event)

    def requested(self, request: LLMRequest) -> None:
        if self._turn and (self._spoke_at is None or request.began < self._began + self._spoke_at):
            self._chat(request)
        else:  # a draft, whose turn has no span yet
            self._early.append(request)

    def _begin_turn(self, message: e.UserMessageEvent) -> None:
        early, self._early = self._early, []
        began = (self._last_began if message.via == "speech" else None) or message.time
        self._end_turn(message.time)
        attributes = {"gen_ai.agent.name": self._agent, "voiceagents.turn.via": message.via}
        self._turn = self._operation("invoke_agent", self._agent, self._call, began, attributes)
        self._reveal(self._turn, "gen_ai.input.messages", _messages("user", [message.text]))
        for request in early:
            self._chat(request)

    def _end_turn(self, now: float) -> None:
        while self._early:
            self._chat(self._early.pop(0))
        turn, said, self._turn, self._said = self._turn, self._said, None, []
        if turn:
            spoken = _messages("assistant", said, finish_reason="stop")
            self._reveal(turn, "gen_ai.output.messages", spoken)
            self._end(turn, now)

    def _stages(self, metrics: e.TurnMetricsEvent) -> None:
        parent, at = self._turn or self._call, metrics.time - metrics.latency_ms / 1000
        for name in ("latency_ms", "first_sound_ms"):
            parent.set_attribute(f"voiceagents.turn.{name}", getattr(metrics, name))
        for stage in STAGES if metrics.apology_ms else STAGES[:-1]:
            span = self._span(f"stage {stage}", parent, at, {})
            self._end(span, at := at + getattr(metrics, f"{stage}_ms") / 1000)

    def _chat(self, request: LLMRequest) -> None:
        provider, _, model = name_of(request.llm).partition(":")
        cancelled = isinstance(request.error, asyncio.CancelledError)
        first = request.first_output
        attributes = {
            "gen_ai.provider.name": provider,
            "gen_ai.request.model": model or None,
            "gen_ai.request.stream": True,
            "gen_ai.agent.name": request.agent,
            "gen_ai.response.time_to_first_chunk": first and first - request.began,
            "gen_ai.usage.input_tokens": request.tokens.input_tokens or None,
            "gen_ai.usage.output_tokens": request.tokens.output_tokens or None,
            "gen_ai.usage.cache_read.input_tokens": request.tokens.cached_tokens or None,
            "voiceagents.cancelled": cancelled or None,
        }
        name, began = attributes["gen_ai.request.model"] or "", request.began - self._began
        span = self._operation("chat", str(name), self._turn or self._call, began, attributes)
        failure = type(request.error).__name__ if request.error and not cancelled else None
        self._end(span, request.ended - self._began, failure)

    def _begin_tool(self, call: e.ToolCallEvent, now: float) -> None:
        attributes = {
            "gen_ai.tool.name": call.name,
            "gen_ai.tool.call.id": call.call_id,
            "gen_ai.tool.type": "function",
        }
        span = self._operation("execute_tool", call.name, self._turn or self._call, now, attributes)
        self._reveal(span, "gen_ai.tool.call.arguments", call.arguments)
        self._tools[call.call_id] = span

    def _close(self, closed: e.ClosedEvent) -> None:
        self._end_turn(closed.time)
        for tool in self._tools.values():
            self._end(tool, closed.time, "unfinished")
        self._call.set_attribute("voiceagents.call.reason", closed.reason)
        self._end(self._call, closed.time, "error" if closed.reason == "error" else None)

    def _operation(
        self, operation: str, subject: str, parent: Span | None, at: float, more: dict[str, Any]
    ) -> Span:
        attributes = {
            "gen_ai.operation.name": operation,
            "gen_ai.conversation.id": self._id,
            **more,
        }
        kind = SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL
        return self._span(f"{operation} {subject}".strip(), parent, at, attributes, kind)

    def _span(
        self,
        name: str,
        parent: Span | None,
        at: float,
        attributes: dict[str, Any],
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> Span:
        known = {key: value for key, value in attributes.items() if value is not None}
        context = trace.set_span_in_context(parent) if parent else None
        return self._tracer.start_span(name, context, kind, known, start_time=self._ns(at))

    def _end(self, span: Span, at: float, failure: str | None = None) -> None:
        if failure:
            span.set_attribute("error.type", failure)
            span.set_status(StatusCode.ERROR)
        span.end(self._ns(at))

    def _note(self, name: str, at: float, **attributes: str) -> None:
        (self._turn or self._call).add_event(name, attributes, self._ns(at))

    def _reveal(self, span: Span, key: str, text: str) -> None:
        if self._content:
            span.set_attribute(key, text)

    def _ns(self, seconds: float) -> int:
        return self._epoch + round(seconds * 1e9)


def _messages(role: str, texts: list[str], **more: str) -> str:
    parts = [{"type": "text", "content": text} for text in texts]
    return json.dumps([{"role": role, "parts": parts, **more}])
