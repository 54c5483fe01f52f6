"""The keywords that `AgentSession` and `VoiceApp` share, and what they mean for an agent."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, TypedDict, get_args

from voiceagents.agents.agent import Agent
from voiceagents.agents.context import AgentContext
from voiceagents.agents.prompts import PromptConfig
from voiceagents.agents.templates import (
    Prompts,
    PromptSource,
    folder,
)
from voiceagents.chat import ChatContext
from voiceagents.errors import ConfigError, check_option_names
from voiceagents.hearing.filters import AudioFilter, check_filters
from voiceagents.languages import Language, check_language
from voiceagents.models.fallback import Fallback
from voiceagents.models.prices import Prices
from voiceagents.models.protocols import LLM, STT, TTS, VAD, TurnDetector
from voiceagents.models.realtime import Realtime
from voiceagents.session.after_call import CallSummary
from voiceagents.session.clock import zone
from voiceagents.session.limits import Limits
from voiceagents.session.observer import Observer
from voiceagents.tools.approval import Approver, PermissionMode, check_approver
from voiceagents.tools.fillers import Filler
from voiceagents.tools.tool import Tool
from voiceagents.turns.options import TurnOptions

if TYPE_CHECKING:
    from voiceagents.session.session import AgentSession


class SessionOptions(TypedDict, total=False):
    """A model that is left out is the embedded one. With None the call has no such stage."""

    vad: VAD | str | None
    stt: STT | Fallback | str | None
    llm: LLM | Fallback | str | None
    tts: TTS | Fallback | str | None
    realtime: Realtime | Fallback | str | None
    """A speech-to-speech model, which answers in place of `llm` and `tts`."""
    turn_detector: TurnDetector | str | None
    turn: TurnOptions
    audio_filters: Sequence[Callable[[], AudioFilter]]
    """Each makes one step of a call's input stage. They replace the default, which cancels echo."""
    limits: Limits
    on_close: Callable[[str, ChatContext], object] | None
    """Called once with the reason and the final history."""
    after_call: Callable[[CallSummary], object] | None
    """Called once for every call, when it is over. It has minutes to work."""
    observers: Sequence[Callable[["AgentSession"], Observer]]
    """Each is called as a call starts, with its session, and makes an `Observer` of it."""
    prices: Prices | None
    """Your own prices by model, which go before the built-in ones."""
    userdata: Any
    variables: Mapping[str, Any]
    prompt: PromptConfig | None
    prompts: Prompts | None
    """Where a `Prompt` is looked up: a folder of templates, or a `PromptSource`."""
    workspace: str | PathLike[str] | None
    """A folder. Its AGENTS.md joins the prompt, and tools see it as `ctx.workspace`."""
    memory: Callable[[AgentContext], object]
    """Gives the facts to remember, as texts, for each request."""
    timezone: str | None
    """Of the date and time that the model is told, such as "Europe/Oslo". None is the server's."""
    language: str | None
    """A code such as "es" or "pt-BR", or "auto" to follow the caller."""
    permission_mode: PermissionMode
    approver: Approver


def check_names(options: SessionOptions) -> SessionOptions:
    check_option_names("A session", sorted(options), SessionOptions.__annotations__)
    for name, kind in (("turn", TurnOptions), ("limits", Limits), ("prompt", PromptConfig)):
        if not isinstance(options.get(name) or kind(), kind):
            raise ConfigError(f"{name} is {options.get(name)!r}. Give {kind.__name__}(...).")
    if (prompts := options.get("prompts")) is not None and not isinstance(prompts, PromptSource):
        folder(prompts, "prompts")
    if (workspace := options.get("workspace")) is not None:
        folder(workspace, "workspace")
    if options.get("memory") is not None and not callable(options["memory"]):
        raise ConfigError(f"memory is {options['memory']!r}. Give a function of the context.")
    check_filters(options.get("audio_filters", ()))
    zone(options.get("timezone"))
    check_language(options.get("language"))
    check_mode(options.get("permission_mode", "as_declared"))
    check_approver(options.get("approver") or "caller")
    return options


def check_mode(mode: PermissionMode) -> PermissionMode:
    if mode not in (modes := get_args(PermissionMode)):
        raise ConfigError(f"permission_mode is {mode!r}. Give one of {modes}.")
    return mode


def filler_for(agent: Agent, words: Language, tool: Tool | None = None) -> Filler:
    own = tool.options if tool else {}
    phrases = own.get("filler", agent.phrase("tool_filler", words))
    return Filler(phrases, own.get("filler_delay", agent.tool_filler_delay))
