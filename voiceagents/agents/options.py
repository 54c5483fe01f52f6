"""The keywords of `Agent(...)`, for type checkers. `Agent` documents them."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from voiceagents.agents.guardrails import Guardrails
from voiceagents.agents.skills import Skill
from voiceagents.agents.templates import Prompt
from voiceagents.chat import ChatItem
from voiceagents.models.fallback import Fallback
from voiceagents.models.protocols import LLM, STT, TTS, VAD
from voiceagents.models.realtime import Realtime
from voiceagents.tools.fillers import Phrases
from voiceagents.tools.tool import Tools
from voiceagents.turns.options import TurnOptions

if TYPE_CHECKING:
    from voiceagents.agents.agent import Agent
    from voiceagents.agents.context import AgentContext

Instructions = str | Prompt | Callable[["AgentContext"], str | Prompt | Awaitable[str | Prompt]]
Transform = (
    Callable[[str], str | Awaitable[str]] | Callable[[AsyncIterator[str]], AsyncIterator[str]]
)
Node = Callable[["AgentContext", Any], AsyncIterator[Any]]


class AgentOptions(TypedDict, total=False):
    id: str
    name: str
    description: str
    instructions: Instructions
    prompt: Instructions | None
    skills: Sequence[Skill]
    chat_context: Iterable[ChatItem]
    language: str | None
    turn: TurnOptions | None
    greeting: str
    apology: str
    delay_apology: str
    result_apology: str
    refusal: str
    approval_question: str
    yes_phrases: Collection[str]
    courtesies: Collection[str]
    input_guardrails: Guardrails
    output_guardrails: Guardrails
    output_type: Any
    spoken_field: str
    delegates: Sequence["Agent | type[Agent]"]
    tools: Tools
    max_tool_steps: int
    tool_filler: Phrases
    tool_filler_delay: float
    vad: VAD | str | None
    stt: STT | Fallback | str | None
    llm: LLM | Fallback | str | None
    tts: TTS | Fallback | str | None
    realtime: Realtime | Fallback | str | Literal[False] | None
    temperature: float | None
    top_p: float | None
    top_k: int | None
    max_tokens: int | None
    parallel_tool_calls: bool | None
    speculate: bool | None
    transcript_transforms: Sequence[Transform]
    on_enter: Callable[["AgentContext"], object]
    on_exit: Callable[["AgentContext"], object]
    on_user_turn_completed: Callable[["AgentContext", Any, Any], object]
    on_before_run: Callable[["AgentContext"], object]
    on_after_run: Callable[["AgentContext", Any], object]
    on_idle: Callable[["AgentContext", int], object]
    on_app_message: Callable[["AgentContext", Any], object]
    augment: Callable[["AgentContext", Any], object]
    stt_node: Node
    llm_node: Node
    tts_node: Node
    aligned_tts_node: Node
    transcription_node: Node
