"""Prometheus metrics, in the client library's default registry."""

import asyncio
from collections.abc import Callable, Sequence

from prometheus_client import Counter, Gauge, Histogram

from voiceagents import events as e
from voiceagents.session.observer import LLMRequest, Observer
from voiceagents.session.session import AgentSession
from voiceagents.telemetry import STAGES
from voiceagents.turns.gaps import Gaps

MOST_VALUES = 32  # of a label that a transport or an app can make up
SECONDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 1, 1.25, 1.5, 2, 3, 5, 10, 20, 60)
CALL_SECONDS = (5, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600)


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(f"voiceagents_{name}", meaning, labels)


def _seconds(name: str, meaning: str, *labels: str) -> Histogram:
    buckets = CALL_SECONDS if name == "call" else SECONDS
    return Histogram(f"voiceagents_{name}_seconds", meaning, labels, buckets=buckets)


LIVE = Gauge("voiceagents_calls_live", "Calls in progress", multiprocess_mode="livesum")
CALLS = _counter("calls", "Calls that have ended", "reason")
DECLINED = _counter("offers_declined", "Offers of a call that a worker left to another", "reason")
LENGTH = _seconds("call", "The length of a call")
TURNS = _counter("turns", "Callers' turns", "via")
LATENCY = _seconds("turn_latency", "From the end of a turn to the answer's first sound")
FIRST_SOUND = _seconds("turn_first_sound", "From the end of a turn to any sound, fillers too")
STAGE = _seconds("turn_stage", "The parts of a turn's latency, which add up to it", "stage")
WAIT = _seconds("turn_wait", "Every wait of a caller's, answered or not", "ending")
CUT_INS = _counter("cut_ins", "Turns that were ended while the caller had more to say")
INTERRUPTIONS = _counter("interruptions", "Speeches that were cut off")
TOOLS = _seconds("tool", "Tool calls", "outcome")
REQUESTS = _counter("llm_requests", "LLM requests; a discarded draft is cancelled", "outcome")
FIRST_OUTPUT = _seconds("llm_first_output", "From an LLM request to its first output")
TOKENS = _counter("llm_tokens", "Tokens, as the LLM reported them", "direction")
CACHED = _counter("llm_cached_tokens", "The input tokens that the LLM read from its cache")
CHARACTERS = _counter("tts_characters", "Characters sent to voices, in calls that have ended")
AUDIO = _counter(
    "audio_seconds", "Audio heard or made by models, in calls that have ended", "stage"
)
COST = _counter("cost_dollars", "The cost of the models whose price is known", "stage")
FAILOVERS = _counter("failovers", "Providers that a Fallback gave up on", "stage")
CONNECTIONS = _counter("connections", "Lines that were lost, or restored, in mid-call", "state")
ERRORS = _counter("errors", "Error events", "source")

_values: dict[Counter, set[str]] = {CALLS: set(), ERRORS: set()}


def _count(counter: Counter, value: str) -> None:
    if len(seen := _values[counter]) < MOST_VALUES:
        seen.add(value)
    counter.labels(value if value in seen else "other").inc()


class Metrics(Observer):
    """Give the class itself in `observers=`. The server and `serve_metrics` do so for you."""

    def __init__(self, session: AgentSession) -> None:
        self._live = False
        self._gaps = Gaps()
        self._tools: dict[str, float] = {}

    def start(self, began: float, report: Callable[[str, Exception], None]) -> None:
        self._live = True
        LIVE.inc()

    def event(self, event: e.Event) -> None:
        cut_ins = self._gaps.cut_ins
        if gap := self._gaps.take({"type": event.type, **vars(event)}):
            WAIT.labels(gap.ending).observe(gap.seconds)
        match event:
            case e.UserMessageEvent():
                TURNS.labels(event.via).inc()
                CUT_INS.inc(self._gaps.cut_ins - cut_ins)
            case e.TurnMetricsEvent():
                LATENCY.observe(event.latency_ms / 1000)
                FIRST_SOUND.observe(event.first_sound_ms / 1000)
                for stage in STAGES:
                    STAGE.labels(stage).observe(getattr(event, f"{stage}_ms") / 1000)
            case e.AgentMessageEvent(interrupted=True):
                INTERRUPTIONS.inc()
            case e.ToolCallEvent():
                self._tools[event.call_id] = event.time
            case e.ToolResultEvent():
                seconds = event.time - self._tools.pop(event.call_id, event.time)
                TOOLS.labels("error" if event.is_error else "ok").observe(seconds)
            case e.ErrorEvent():
                _count(ERRORS, event.source.partition(":")[0])
            case e.FailoverEvent():
                FAILOVERS.labels(event.stage).inc()
            case e.ConnectionEvent():
                CONNECTIONS.labels(event.state).inc()
            case e.ClosedEvent():
                for used in event.usage.models:
                    CHARACTERS.inc(used.characters)
                    AUDIO.labels(used.kind).inc(used.audio_seconds)
                    COST.labels(used.kind).inc(used.cost or 0)
                _count(CALLS, event.reason)
                if self._live:
                    LIVE.dec()
                    LENGTH.observe(event.time)

    def requested(self, request: LLMRequest) -> None:
        cancelled = isinstance(request.error, asyncio.CancelledError | GeneratorExit)
        REQUESTS.labels("cancelled" if cancelled else "error" if request.error else "ok").inc()
        if request.first_output is not None:
            FIRST_OUTPUT.observe(request.first_output - request.began)
        TOKENS.labels("input").inc(request.tokens.input_tokens)
        TOKENS.labels("output").inc(request.tokens.output_tokens)
        CACHED.inc(request.tokens.cached_tokens)

    async def wrapped_up(self, errors: Sequence[e.ErrorEvent]) -> None:
        for error in errors:
            _count(ERRORS, error.source)
