import asyncio

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from tests.support.web import hosting
from voiceagents import (
    Agent,
    TextTransport,
    TokenUsage,
    ToolError,
    TurnMetricsEvent,
    VoiceApp,
    tool,
    tracing,
)
from voiceagents.cli import make_parser
from voiceagents.cli.extras import observing
from voiceagents.testing import ScriptedLLM, Simulation, call_tool, on_virtual_time


class NamedLLM(ScriptedLLM):
    model = "small-1"

    async def generate(self, request):
        async for output in super().generate(request):
            yield output
        yield TokenUsage(11, 3)


@tool
async def look_up(what: str):
    """Look something up."""
    await asyncio.sleep(0.5)
    raise ToolError(f"There is no {what}.")


async def traced_call(**options):
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    llm = NamedLLM(
        {
            "zebra": (call_tool("look_up", what="zebra"), "No zebra here."),
            "again": RuntimeError("zebra"),
        }
    )
    observers = [tracing(provider=provider, **options)]
    async with Simulation(Agent(id="host", tools=look_up), llm=llm, observers=observers) as call:
        await call.ask("a zebra")
        await call.ask("again")
        assert call.errors
    return exporter.get_finished_spans(), call


@on_virtual_time
async def test_a_call_is_one_trace_of_turns_stages_requests_and_tools():
    spans, call = await traced_call()
    [root] = [span for span in spans if not span.parent]

    def under(parent, prefix):
        found = [s for s in spans if s.parent == parent.context and s.name.startswith(prefix)]
        return sorted(found, key=lambda span: span.start_time)

    first, second = under(root, "invoke_agent host")
    stages = under(first, "stage")
    assert sum(s.end_time - s.start_time for s in stages) / 1e6 == pytest.approx(
        call.of(TurnMetricsEvent)[0].latency_ms, abs=0.5
    )
    chats, [used] = under(first, "chat small-1"), under(first, "execute_tool look_up")
    assert [chat.attributes["gen_ai.usage.input_tokens"] for chat in chats] == [11, 11]
    assert (used.end_time - used.start_time, used.attributes["error.type"]) == (5e8, "tool_error")
    for span in (*stages, *chats, used):
        assert first.start_time <= span.start_time <= span.end_time <= first.end_time
    assert under(second, "chat")[0].attributes["error.type"] == "RuntimeError"
    ours = {key for span in spans for key in span.attributes if key.startswith("gen_ai.")}
    assert ours <= {value for value in vars(gen_ai_attributes).values() if isinstance(value, str)}


@on_virtual_time
async def test_nothing_that_was_said_is_in_a_span_unless_asked_for():
    spans, _ = await traced_call()
    assert not [span for span in spans if "zebra" in span.to_json()]
    spans, _ = await traced_call(content=True)
    assert {key for span in spans for key, v in span.attributes.items() if "zebra" in str(v)} == {
        *("gen_ai.input.messages", "gen_ai.output.messages"),
        *("gen_ai.tool.call.arguments", "gen_ai.tool.call.result"),
    }


@pytest.mark.slow
async def test_the_trace_flag_sends_a_calls_spans_to_the_collector(monkeypatch):
    names = []

    async def collect(request):
        [batch] = ExportTraceServiceRequest.FromString(await request.body()).resource_spans
        names.extend(span.name for span in batch.scope_spans[0].spans)
        return Response()

    async def hold_a_call():
        app = VoiceApp(Agent(id="host"), llm=ScriptedLLM({"": "Yes."}, delay=0))
        async with observing(app, make_parser().parse_args(["chat", "--trace"])):
            await app.run(TextTransport(["Hello"]))

    async with hosting(Starlette(routes=[Route("/v1/traces", collect, methods=["POST"])])) as site:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{site.url}/v1/traces")
        await asyncio.to_thread(asyncio.run, hold_a_call())  # its last export blocks
    assert {"invoke_workflow call", "invoke_agent host", "chat", "stage llm"} <= set(names)
