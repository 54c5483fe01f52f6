"""Everything a call reports. Each event has one JSON form, whose `type` names it."""

import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, Literal

from voiceagents.characters import WellFormed

AgentState = Literal["listening", "thinking", "speaking"]
UserState = Literal["quiet", "speaking", "paused"]
Via = Literal["speech", "text", "keypad"]
ModelKind = Literal["stt", "llm", "tts", "realtime"]
Side = Literal["input", "output"]
SIDES: tuple[Side, ...] = ("input", "output")


@dataclass(frozen=True)
class Event(WellFormed):
    type: ClassVar[str]
    time: float = field(default=0.0, kw_only=True, compare=False)
    """Seconds since the call began."""

    def to_dict(self) -> dict[str, Any]:
        return {"type": self.type, **asdict(self)}

    def to_json(self) -> str:
        return json.dumps(self.to_dict())


OnEvent = Callable[[Event], object]


@dataclass(frozen=True)
class UserStateEvent(Event):
    type = "user_state"
    state: UserState


@dataclass(frozen=True)
class AgentStateEvent(Event):
    """`listening` means that nothing is being said, generated or run."""

    type = "agent_state"
    state: AgentState
    agent: str


@dataclass(frozen=True)
class UserCaptionEvent(Event):
    """The caller's turn so far. Each replaces the last; an empty one withdraws it."""

    type = "user_caption"
    text: str
    speaker: str | None = None


@dataclass(frozen=True)
class UserMessageEvent(Event):
    """`speaker` is set where a call has several people."""

    type = "user_message"
    text: str
    speaker: str | None = None
    via: Via = "speech"
    continues: bool = False
    """The last turn was ended too soon and went unanswered, so history joins this one to it."""
    language: str | None = None
    """What the recogniser heard, where it says."""


@dataclass(frozen=True)
class NotUnderstoodEvent(Event):
    """Something like speech was heard while the agent waited, but it held no words."""

    type = "not_understood"


@dataclass(frozen=True)
class OverlapEvent(Event):
    """The caller spoke over protected speech. If it is `kept`, it is a turn as well."""

    type = "overlap"
    text: str
    kept: bool


@dataclass(frozen=True)
class IdleEvent(Event):
    """`count` starts again after the caller's next turn."""

    type = "idle"
    count: int


@dataclass(frozen=True)
class LimitEvent(Event):
    """A turn or the call has lasted as long as `Limits` allows, and is ended."""

    type = "limit"
    what: Literal["turn", "call"]


@dataclass(frozen=True)
class AgentCaptionEvent(Event):
    """The words that have just been played, to be added to those before."""

    type = "agent_caption"
    text: str
    agent: str


@dataclass(frozen=True)
class AgentMessageEvent(Event):
    """A speech has ended. `text` is all of its captions, so only what was heard."""

    type = "agent_message"
    text: str
    agent: str
    interrupted: bool


@dataclass(frozen=True)
class FillerEvent(Event):
    type = "filler"
    text: str
    agent: str


@dataclass(frozen=True)
class ToolCallEvent(Event):
    """`arguments` is the JSON text as the model wrote it."""

    type = "tool_call"
    call_id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class ToolResultEvent(Event):
    type = "tool_result"
    call_id: str
    name: str
    output: str
    is_error: bool


@dataclass(frozen=True)
class HandoffEvent(Event):
    type = "handoff"
    from_agent: str
    to_agent: str


@dataclass(frozen=True)
class ConfigUpdateEvent(Event):
    """What did not change is None, as are instructions that are not text. A change of the
    session's prompt or workspace has neither field."""

    type = "config_update"
    agent: str
    instructions: str | None = None
    tools: tuple[str, ...] | None = None


@dataclass(frozen=True)
class GuardrailEvent(Event):
    """A guardrail stopped or changed a text, which the event does not hold."""

    type = "guardrail"
    name: str
    side: Side
    action: Literal["block", "replace", "redact"]
    reason: str


@dataclass(frozen=True)
class ApprovalRequestEvent(Event):
    """`approver` is `caller`, `app` or `handler`. The session can decide any of them by its id."""

    type = "approval_request"
    id: str
    agent: str
    tool: str
    arguments: dict[str, Any]
    approver: str


@dataclass(frozen=True)
class ApprovalEvent(Event):
    """There is one for each request. `reason` is what the model is told of a refusal."""

    type = "approval"
    id: str
    tool: str
    approved: bool
    reason: str


@dataclass(frozen=True)
class OutputEvent(Event):
    """A reply's validated `output_type`, in its JSON form."""

    type = "output"
    agent: str
    output: Any


@dataclass(frozen=True)
class AppMessageEvent(Event):
    """JSON data between the app and the caller's page. It is no part of the conversation."""

    type = "app_message"
    data: Any
    sender: Literal["caller", "agent"]


@dataclass(frozen=True)
class ChildEvent(Event):
    """An event of a delegate's session, at any depth. A session's id is that of its call."""

    type = "child"
    session_id: str
    parent_id: str
    agent: str
    event: Event

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"event": self.event.to_dict()}


@dataclass(frozen=True)
class TurnMetricsEvent(Event):
    """From the end of the caller's speech to the first sound of the answer.

    The stages add up to `latency_ms`. A filler or `say` counts only in `first_sound_ms`.
    """

    type = "turn_metrics"
    latency_ms: float
    first_sound_ms: float
    stt_ms: float
    tools_ms: float
    """Until the request that gave the answer: hooks, tools, handoffs and the LLM's tool calls."""
    llm_ms: float
    tts_ms: float
    wait_ms: float
    """The answer was ready, and waited for the turn's deadline or for other speech."""
    apology_ms: float = 0.0
    """The answer was ready, and waited for an apology for the delay to end."""


@dataclass(frozen=True)
class ErrorEvent(Event):
    """The call goes on. `source` is a stage (`stt`, `llm`, `tts`), a hook or `tool:NAME`.

    With `slow:STAGE` the caller has been told of a delay, and the answer may still come.
    """

    type = "error"
    source: str
    message: str


@dataclass(frozen=True)
class FailoverEvent(Event):
    """A `Fallback` gave up on one of its providers, which failed or was overtaken."""

    type = "failover"
    stage: str
    model: str
    reason: str


@dataclass(frozen=True)
class ConnectionEvent(Event):
    """The caller has stopped hearing the call, or is back. The agent's speech waits meanwhile."""

    type = "connection"
    state: Literal["lost", "restored"]


@dataclass(frozen=True)
class ModelUsage:
    """What a call used of one model, discarded drafts and a `Fallback`'s losers included."""

    kind: ModelKind
    model: str
    """Such as "openai:gpt-4.1"."""
    requests: int = 0
    unreported: int = 0
    """The requests that ended without telling their tokens, as those that are cut off do."""
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """This and the four that follow are parts of the two above."""
    input_audio_tokens: int = 0
    output_audio_tokens: int = 0
    cached_audio_tokens: int = 0
    cache_write_tokens: int = 0
    characters: int = 0
    audio_seconds: float = 0.0
    """That a recogniser was sent, or that a voice made."""
    cost: float | None = None
    """In dollars, once the call has ended and where the price is known."""

    @property
    def key(self) -> tuple[str, str]:
        return self.kind, self.model

    @property
    def counts(self) -> dict[str, float]:
        return {k: n for k, n in vars(self).items() if k not in ("kind", "model", "cost")}

    def plus(self, other: "ModelUsage", sign: int = 1) -> "ModelUsage":
        sums: Any = {k: round(n + sign * getattr(other, k), 6) for k, n in self.counts.items()}
        known = self.cost is not None and other.cost is not None
        cost = (self.cost or 0) + sign * (other.cost or 0) if known else None
        return ModelUsage(self.kind, self.model, **sums, cost=cost)


@dataclass
class Usage:
    """Discarded drafts are counted among the requests, and their tokens if they reported any."""

    llm_requests: int = 0
    discarded_drafts: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    models: tuple[ModelUsage, ...] = field(default=(), compare=False)

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cost(self) -> float | None:
        """In dollars, once the call has ended. None if that of any model is not known."""
        costs = [each.cost for each in self.models if each.cost is not None]
        return round(math.fsum(costs), 9) if len(costs) == len(self.models) else None

    def to_dict(self) -> dict[str, Any]:
        models = [dict(vars(each)) for each in self.models]
        return vars(self) | {"models": models, "cost": self.cost}

    def add(self, other: "Usage", sign: int = 1) -> None:
        for name, count in vars(other).items():
            if name != "models":
                setattr(self, name, getattr(self, name) + sign * count)
        models = {each.key: each for each in self.models}
        for each in other.models:
            models[each.key] = models[each.key].plus(each, sign) if each.key in models else each
        self.models = tuple(each for each in models.values() if any(each.counts.values()))

    def __sub__(self, other: "Usage") -> "Usage":
        (rest := replace(self)).add(other, -1)
        return rest


@dataclass(frozen=True)
class ClosedEvent(Event):
    type = "closed"
    reason: str
    usage: Usage
    wind_down: float = field(default=0.0, compare=False)
    """The seconds before this event at which the call ended, while tools and hooks finished."""

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"usage": self.usage.to_dict()}
