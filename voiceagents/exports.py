"""Every public name. Import them from `voiceagents`."""

from importlib import import_module
from typing import TYPE_CHECKING

from voiceagents.agents.agent import Agent
from voiceagents.agents.context import AgentContext
from voiceagents.agents.delegation import Delegate
from voiceagents.agents.exits import TaskAbandoned
from voiceagents.agents.guardrails import Guardrail, Verdict, guardrail
from voiceagents.agents.handoffs import Handoff, end_call, handoff
from voiceagents.agents.output import RunResult
from voiceagents.agents.prompts import PromptConfig
from voiceagents.agents.sensitive import SensitiveNumbers
from voiceagents.agents.skills import Skill
from voiceagents.agents.task import AgentTask
from voiceagents.agents.templates import Prompt, PromptSource
from voiceagents.audio import AudioFrame, Samples
from voiceagents.chat import (
    ChatContext,
    ChatItem,
    ChatMessage,
    ChatRequest,
    Progress,
    TokenUsage,
    ToolCall,
    ToolResult,
    ToolSpec,
    Truncated,
)
from voiceagents.errors import (
    AudioError,
    BlockedError,
    ConfigError,
    ModelError,
    ModelUnavailableError,
    StopResponse,
    ToolError,
    VoiceAgentsError,
)
from voiceagents.events import (
    AgentCaptionEvent,
    AgentMessageEvent,
    AgentStateEvent,
    AppMessageEvent,
    ApprovalEvent,
    ApprovalRequestEvent,
    ChildEvent,
    ClosedEvent,
    ConfigUpdateEvent,
    ConnectionEvent,
    ErrorEvent,
    Event,
    FailoverEvent,
    FillerEvent,
    GuardrailEvent,
    HandoffEvent,
    IdleEvent,
    LimitEvent,
    ModelUsage,
    NotUnderstoodEvent,
    OutputEvent,
    OverlapEvent,
    ToolCallEvent,
    ToolResultEvent,
    TurnMetricsEvent,
    Usage,
    UserCaptionEvent,
    UserMessageEvent,
    UserStateEvent,
)
from voiceagents.hearing.echo import EchoCanceller
from voiceagents.hearing.filters import AudioFilter
from voiceagents.models.fallback import Fallback
from voiceagents.models.prices import Price
from voiceagents.models.protocols import (
    LLM,
    STT,
    TTS,
    VAD,
    LLMOutput,
    Transcript,
    TurnDetector,
    Word,
)
from voiceagents.models.realtime import Realtime
from voiceagents.models.worker import Worker
from voiceagents.server.asgi import asgi_app
from voiceagents.server.options import ServerLimits
from voiceagents.server.run import serve
from voiceagents.server.tokens import call_token
from voiceagents.session.after_call import CallSummary
from voiceagents.session.app import VoiceApp
from voiceagents.session.handles import Handle, SpeechHandle
from voiceagents.session.limits import Limits
from voiceagents.session.observer import LLMRequest, Observer
from voiceagents.session.session import AgentSession
from voiceagents.store.errors import ConflictError, DatabaseError, NotFoundError, StoreError
from voiceagents.streams import alongside
from voiceagents.tasks import GetDate, GetDigits, GetEmail, GetName, GetPhone
from voiceagents.tools.approval import ApprovalRequest
from voiceagents.tools.tool import Tool, Toolset, tool
from voiceagents.transports.audio_files import read_audio, write_wav
from voiceagents.transports.base import (
    AppMessage,
    Away,
    CallDetails,
    Hush,
    KeepTurn,
    Keypad,
    Talker,
    Transport,
)
from voiceagents.transports.scripted import FileTransport, TextTransport
from voiceagents.turns.options import TurnOptions

if TYPE_CHECKING:
    from voiceagents.server.metrics import serve_metrics
    from voiceagents.store.calls import CallRecord
    from voiceagents.store.definition import AgentDefinition
    from voiceagents.store.mailbox import Mail
    from voiceagents.store.replay import replay
    from voiceagents.store.store import Store
    from voiceagents.telemetry.metrics import Metrics
    from voiceagents.telemetry.spans import tracing
else:
    # Their libraries take a while to import, so each waits until it is asked for.
    _LATER = {
        "AgentDefinition": "store.definition",
        "CallRecord": "store.calls",
        "Mail": "store.mailbox",
        "Metrics": "telemetry.metrics",
        "Store": "store.store",
        "replay": "store.replay",
        "serve_metrics": "server.metrics",
        "tracing": "telemetry.spans",
    }

    def __getattr__(name):
        if name not in _LATER:
            raise AttributeError(f"module 'voiceagents' has no attribute {name!r}")
        return getattr(import_module(f"voiceagents.{_LATER[name]}"), name)


__all__ = [
    "LLM",
    "STT",
    "TTS",
    "VAD",
    "Agent",
    "AgentCaptionEvent",
    "AgentContext",
    "AgentDefinition",
    "AgentMessageEvent",
    "AgentSession",
    "AgentStateEvent",
    "AgentTask",
    "AppMessage",
    "AppMessageEvent",
    "ApprovalEvent",
    "ApprovalRequest",
    "ApprovalRequestEvent",
    "AudioError",
    "AudioFilter",
    "AudioFrame",
    "Away",
    "BlockedError",
    "CallDetails",
    "CallRecord",
    "CallSummary",
    "ChatContext",
    "ChatItem",
    "ChatMessage",
    "ChatRequest",
    "ChildEvent",
    "ClosedEvent",
    "ConfigError",
    "ConfigUpdateEvent",
    "ConflictError",
    "ConnectionEvent",
    "DatabaseError",
    "Delegate",
    "EchoCanceller",
    "ErrorEvent",
    "Event",
    "FailoverEvent",
    "Fallback",
    "FileTransport",
    "FillerEvent",
    "GetDate",
    "GetDigits",
    "GetEmail",
    "GetName",
    "GetPhone",
    "Guardrail",
    "GuardrailEvent",
    "Handle",
    "Handoff",
    "HandoffEvent",
    "Hush",
    "IdleEvent",
    "KeepTurn",
    "Keypad",
    "LLMOutput",
    "LLMRequest",
    "LimitEvent",
    "Limits",
    "Mail",
    "Metrics",
    "ModelError",
    "ModelUnavailableError",
    "ModelUsage",
    "NotFoundError",
    "NotUnderstoodEvent",
    "Observer",
    "OutputEvent",
    "OverlapEvent",
    "Price",
    "Progress",
    "Prompt",
    "PromptConfig",
    "PromptSource",
    "Realtime",
    "RunResult",
    "Samples",
    "SensitiveNumbers",
    "ServerLimits",
    "Skill",
    "SpeechHandle",
    "StopResponse",
    "Store",
    "StoreError",
    "Talker",
    "TaskAbandoned",
    "TextTransport",
    "TokenUsage",
    "Tool",
    "ToolCall",
    "ToolCallEvent",
    "ToolError",
    "ToolResult",
    "ToolResultEvent",
    "ToolSpec",
    "Toolset",
    "Transcript",
    "Transport",
    "Truncated",
    "TurnDetector",
    "TurnMetricsEvent",
    "TurnOptions",
    "Usage",
    "UserCaptionEvent",
    "UserMessageEvent",
    "UserStateEvent",
    "Verdict",
    "VoiceAgentsError",
    "VoiceApp",
    "Word",
    "Worker",
    "alongside",
    "asgi_app",
    "call_token",
    "end_call",
    "guardrail",
    "handoff",
    "read_audio",
    "replay",
    "serve",
    "serve_metrics",
    "tool",
    "tracing",
    "write_wav",
]
