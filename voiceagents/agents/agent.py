"""`Agent`: a persona. It holds no connection, so one can serve many calls."""

import difflib
import inspect
import warnings
from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Unpack

from voiceagents.agents.checks import check_lists, check_tool_support
from voiceagents.agents.context import AgentContext, current_call, live_calls
from voiceagents.agents.delegation import DEFAULT_ID, Delegate
from voiceagents.agents.guardrails import Guardrail, Guardrails, listed
from voiceagents.agents.options import AgentOptions, Instructions, Transform
from voiceagents.agents.output import OutputFormat, RunResult, output_format
from voiceagents.agents.skills import Skill
from voiceagents.audio import AudioFrame
from voiceagents.chat import ChatContext, ChatItem, ChatMessage, ChatRequest
from voiceagents.errors import ConfigError, check_option_names
from voiceagents.events import Side
from voiceagents.languages import ENGLISH, Language
from voiceagents.models.continuous import Transcripts
from voiceagents.models.fallback import Fallback
from voiceagents.models.protocols import LLM, STT, TTS, VAD, LLMOutput, Transcript, Word
from voiceagents.models.realtime import Realtime
from voiceagents.speech.synthesis import speak
from voiceagents.speech.timing import Aligner
from voiceagents.streams import closing
from voiceagents.tools.fillers import Phrases
from voiceagents.tools.tool import Tool, Tools, by_name, method_tools
from voiceagents.turns.options import TurnOptions

if TYPE_CHECKING:
    from voiceagents.session.options import SessionOptions
    from voiceagents.session.session import AgentSession

OPTIONS = tuple(AgentOptions.__annotations__)


class Agent:
    """Every option, hook and node can be a constructor keyword or a class member."""

    id: str = DEFAULT_ID
    name: str = ""
    description: str = ""
    instructions: Instructions = ""
    prompt: Instructions | None = None
    """A `Prompt`, or a function that picks one. Its text comes before `instructions`."""
    skills: Sequence[Skill] = ()
    chat_context: Iterable[ChatItem] = ()
    """Seeds this agent's private history. No other agent sees it."""
    language: str | None = None
    """A code such as "es", or "auto". None is the session's, or in a task its parent's."""
    turn: TurnOptions | None = None
    """In place of the session's, while this agent or a task of its has the call."""
    greeting: str = ""
    """Said on entering, and synthesised ahead of time."""
    apology: str = ENGLISH.apology
    """Said when a turn cannot be answered."""
    delay_apology: str = ENGLISH.delay_apology
    """Said when a model is late. The answer may still follow."""
    result_apology: str = ENGLISH.result_apology
    """Said in place of `apology` when a tool that writes has just succeeded."""

    input_guardrails: Guardrails = ()
    output_guardrails: Guardrails = ()
    refusal: str = ENGLISH.refusal
    """Said when a guardrail blocks."""
    approval_question: str = ENGLISH.approval_question
    """Said after a tool call has been read back."""
    yes_phrases: Collection[str] = ENGLISH.yes_phrases
    """With all of the default ones among them, a yes in other English words counts too."""
    courtesies: Collection[str] = ENGLISH.courtesies
    """Phrases that may come with a yes, and are not one."""

    output_type: Any = None
    spoken_field: str = ""
    """The text field of `output_type` that a caller hears."""

    delegates: Sequence["Agent | type[Agent]"] = ()
    tools: Tools = ()
    max_tool_steps: int = 5
    """After this many rounds of tools in one reply, the model must answer without them."""
    tool_filler: Phrases = ENGLISH.tool_filler
    tool_filler_delay: float = 1.0

    # None is the session's model, or the model's own setting.
    vad: VAD | str | None = None
    stt: STT | Fallback | str | None = None
    llm: LLM | Fallback | str | None = None
    tts: TTS | Fallback | str | None = None
    realtime: Realtime | Fallback | str | Literal[False] | None = None
    """A speech-to-speech model. False, or an `llm` of its own, keeps it from the session's."""
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    max_tokens: int | None = None
    parallel_tool_calls: bool | None = None

    speculate: bool | None = None
    """Whether a reply is drafted before the caller's turn is committed. By default it is, unless
    there is an `on_user_turn_completed`, which then sees the words before any LLM does."""
    transcript_transforms: Sequence[Transform] = ()
    """Rewrite the agent's text before it is spoken: functions of a piece, or async generators."""

    _tools_replaced = False

    def __init__(self, **options: Unpack[AgentOptions]) -> None:
        check_option_names("An Agent", options, OPTIONS, suggest=True)
        for name, value in options.items():
            setattr(self, name, value)
        if "chat_context" in options:
            self.chat_context = ChatContext(self.chat_context)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name in vars(cls).keys() - set(OPTIONS):
            like = difflib.get_close_matches(name, OPTIONS, 1, cutoff=0.93)
            if like and like[0] not in vars(cls):
                warnings.warn(
                    f"{cls.__name__}.{name} has no effect. Is it {like[0]}?", stacklevel=2
                )
        # `on_enter = greet` in a class body should mean what the keyword means.
        for name in OPTIONS:
            member = vars(cls).get(name)
            if inspect.isfunction(member):
                inline = member.__qualname__.endswith(f"{cls.__name__}.{name}")
                if not inline and "self" not in inspect.signature(member).parameters:
                    setattr(cls, name, staticmethod(member))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    def overrides(self, member: str) -> bool:
        """Whether a hook or node is not the default one."""
        return getattr(getattr(self, member), "__func__", None) is not getattr(Agent, member)

    def phrase(self, option: str, language: Language) -> Any:
        """What the agent was given for an option such as `apology`, or else the language's."""
        own = getattr(self, option)
        return getattr(language, option) if own is getattr(ENGLISH, option) else own

    def own_tools(self) -> dict[str, Tool]:
        """The persona's `tools` and `@tool` methods, by name."""
        return by_name([self.tools, [] if self._tools_replaced else method_tools(self)])

    def all_tools(
        self, own: dict[str, Tool] | None = None, added: Sequence[Skill] = ()
    ) -> dict[str, Tool]:
        """With those of its skills and delegates. A call may have other tools and more skills."""
        own = self.own_tools() if own is None else own
        check_lists(self)
        skills = [skill.tools for skill in (*self.skills, *added)]
        return by_name([own.values(), skills, [Delegate(each) for each in self.delegates]])

    def all_guardrails(self, side: Side, added: Sequence[Skill] = ()) -> list[Guardrail]:
        return listed(
            [getattr(each, f"{side}_guardrails") for each in (self, *self.skills, *added)]
        )

    @property
    def output_format(self) -> OutputFormat | None:
        return output_format(self.output_type, self.spoken_field)

    async def run(
        self,
        text: str,
        *,
        session: "AgentSession | None" = None,
        parent: AgentContext | None = None,
        **options: "Unpack[SessionOptions]",
    ) -> RunResult:
        """Answer one text with no audio, in a new session with these options or in `session`.

        With `parent` it runs as that agent's delegate. It raises if there is no answer.
        """
        from voiceagents.session.runs import run

        return await run(self, text, session, parent, options)

    def add_skill(self, skill: Skill) -> None:
        """With the reach of `update_instructions`."""
        if not isinstance(skill, Skill):
            raise ConfigError(f"{skill!r} is not a skill. Give Skill(name, ...).")
        if call := current_call.get():
            call.overrides.add_skill(self, skill)
        elif skill not in self.skills:
            tools = self.all_tools(added=[skill])
            for call in live_calls:
                call.overrides.check_tools(self, tools)
            self.skills = [*self.skills, skill]
            for call in list(live_calls):
                call.overrides.agent_changed(self, "skills")

    async def update_instructions(self, instructions: Instructions) -> None:
        """From a call's hook or tool, it changes that call alone; from outside, the persona."""
        if call := current_call.get():
            call.overrides.configure(self, instructions=instructions)
            return
        self.instructions = instructions
        for call in list(live_calls):
            call.overrides.agent_changed(self, "instructions")

    async def update_tools(self, tools: Tools) -> None:
        """Replace its own tools, methods included, with the reach of `update_instructions`."""
        checked = by_name(tools)
        self.all_tools(checked)  # a name may be a skill's or a delegate's
        if call := current_call.get():
            call.overrides.configure(self, tools=checked)
            return
        for call in live_calls:
            call.overrides.check_tools(self, checked)
        self.tools, self._tools_replaced = list(checked.values()), True
        for call in list(live_calls):
            call.overrides.agent_changed(self, "tools")

    # Hooks. An override may be async, or plain, in which case it runs in a thread.

    def on_enter(self, ctx: AgentContext) -> Any:
        """The agent has become active."""

    def on_exit(self, ctx: AgentContext) -> Any:
        """The agent hands off, or the call ends."""

    def on_user_turn_completed(
        self, ctx: AgentContext, chat: ChatContext, message: ChatMessage
    ) -> Any:
        """Runs once a turn, after commit.

        An edit of `message.text` is kept. Edits of `chat` last for this reply. Raise
        `StopResponse` for no reply.
        """

    def on_before_run(self, ctx: AgentContext) -> Any:
        """A reply or a run is about to begin. If this raises, it does not."""

    def on_after_run(self, ctx: AgentContext, result: RunResult) -> Any:
        """It has ended, however it did."""

    def on_idle(self, ctx: AgentContext, count: int) -> Any:
        """Nobody has spoken for `Limits.idle`, for the `count`th time since the caller's turn."""

    def on_app_message(self, ctx: AgentContext, data: Any) -> Any:
        """The caller's page has sent this. Messages are handled one at a time, in order."""

    def augment(self, ctx: AgentContext, chat: ChatContext) -> Any:
        """Edit `chat`, or return text to add, for this reply. It runs in each draft, so it must
        be safe to repeat."""

    # Nodes. Each is an async generator from one stream to the next.

    def stt_node(
        self, ctx: AgentContext, audio: AsyncIterator[AudioFrame]
    ) -> AsyncIterator[Transcript]:
        """An override runs on each stretch of the caller's speech, up to a pause."""
        return Transcripts(ctx.require("stt", STT), audio)

    async def llm_node(self, ctx: AgentContext, request: ChatRequest) -> AsyncIterator[LLMOutput]:
        llm = ctx.require("llm", LLM)
        check_tool_support(self, llm, [spec.name for spec in request.tools])
        async with closing(llm.generate(request)) as outputs:
            async for output in outputs:
                yield output

    async def tts_node(
        self, ctx: AgentContext, text: AsyncIterator[str]
    ) -> AsyncIterator[AudioFrame]:
        """Runs once for each speech. `text` comes in clauses and sentences."""
        voice = ctx.require("tts", TTS)
        async with closing(speak(voice, text, ctx.phrases, ctx.language)) as items:
            async for item in items:
                if isinstance(item, AudioFrame):
                    yield item
                elif ctx.timings is not None:
                    ctx.timings(item)

    async def aligned_tts_node(
        self, ctx: AgentContext, text: AsyncIterator[str]
    ) -> AsyncIterator[AudioFrame | Word]:
        """`tts_node`'s audio with word timings, which decide captions and a cut-off history."""
        aligner = Aligner()
        audio = self.tts_node(replace(ctx, timings=aligner.report), aligner.note(text))
        async with closing(aligner.align(audio)) as items:
            async for item in items:
                yield item

    async def transcription_node(
        self, ctx: AgentContext, text: AsyncIterator[str]
    ) -> AsyncIterator[str]:
        """From the words as they are played to the agent's captions."""
        async for words in text:
            yield words
