"""Checks on what the caller says and on what the agent is about to say."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os.path import commonprefix
from typing import TYPE_CHECKING, Any, Literal, Self, TypedDict, Unpack, overload

from voiceagents.errors import ConfigError, check_option_names
from voiceagents.speech.chunker import ends_sentence
from voiceagents.streams import consult

if TYPE_CHECKING:
    from voiceagents.agents.context import AgentContext


@dataclass(frozen=True)
class Verdict:
    """What a guardrail returns to stop or change a text. `reason` goes in the event."""

    action: Literal["block", "replace", "redact"]
    text: str = ""
    reason: str = ""

    @classmethod
    def block(cls, reason: str = "", *, say: str = "") -> "Verdict":
        """The text goes no further. The agent says `say`, or else its `refusal`."""
        return cls("block", say, reason)

    @classmethod
    def replace(cls, text: str, reason: str = "") -> "Verdict":
        """`text` stands for the caller's message, or for all the rest of the agent's speech."""
        return cls("replace", text, reason)

    @classmethod
    def redact(cls, text: str, reason: str = "") -> "Verdict":
        """`text` is the text that was checked, with parts masked. The speech goes on."""
        return cls("redact", text, reason)


class GuardrailOptions(TypedDict, total=False):
    name: str
    timeout: float
    first: bool
    recalls: bool
    unfinished: Callable[[str], object]
    holds_draft: Callable[[str], object]


class Guardrail:
    """Wraps a function of `(text)` or `(ctx, text)`, or is subclassed to override `check`."""

    name = ""
    timeout = 3.0
    """Seconds. A check that takes longer, or raises, blocks."""
    first = False
    """It runs before the LLM and the other guardrails get the text, and not beside them."""
    recalls = False
    """It also reads the caller's last few turns that were answered, ahead of the new one."""
    _function: Callable[..., Any] | None = None

    def __init__(
        self, function: Callable[..., Any] | None = None, /, **options: Unpack[GuardrailOptions]
    ) -> None:
        self._function = function
        self.name = self.name or getattr(function, "__name__", type(self).__name__)
        check_option_names("A guardrail", options, GuardrailOptions.__annotations__)
        for option, value in options.items():
            setattr(self, option, value)
        if not (isinstance(self.timeout, int | float) and 0 < self.timeout < math.inf):
            raise ConfigError(f"The guardrail '{self.name}' needs a timeout of some seconds.")

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name") or cls.name or cls.__name__

    def __repr__(self) -> str:
        return f"<guardrail {self.name}>"

    async def check(self, ctx: "AgentContext", text: str) -> Verdict | None:
        """None lets `text` pass. It is all of the turn or speech so far, and may be seen twice."""
        if self._function is None:
            raise NotImplementedError(f"{type(self).__name__} needs check() or a function.")
        verdict: Verdict | None = await consult(self._function, ctx, text)
        return verdict

    async def check_turn(self, ctx: "AgentContext", text: str, start: int) -> Verdict | None:
        """`check`, on input. The new turn begins at `start`, after earlier ones read with it."""
        return await self.check(ctx, text)

    def for_agent(self, ctx: "AgentContext") -> Self:
        """Whichever is asked `unfinished` and `holds_draft`, where they depend on the call."""
        return self

    def unfinished(self, text: str) -> object:
        """True holds the end of the agent's text back, to be judged with the piece after it."""
        return not ends_sentence(text)

    def holds_draft(self, text: str) -> object:
        """True keeps the caller's words from the LLM until their turn is over."""
        return False

    async def load(self) -> None:
        """Runs once for all calls, before the first check."""

    async def aclose(self) -> None:
        """Runs when the app closes."""


Guardrails = Guardrail | Callable[..., Any] | Sequence["Guardrails"]


def listed(guardrails: Guardrails) -> list[Guardrail]:
    """Flatten one guardrail or a list. A plain function is made a guardrail."""
    if isinstance(guardrails, Guardrail):
        return [guardrails]
    if callable(guardrails) and not isinstance(guardrails, type):
        return [Guardrail(guardrails)]
    if isinstance(guardrails, str) or not isinstance(guardrails, Sequence):
        raise ConfigError(
            f"{guardrails!r} is not a guardrail. Give a function or a Guardrail instance."
        )
    return [each for entry in guardrails for each in listed(entry)]


@overload
def guardrail(
    function: Callable[..., Any], /, **options: Unpack[GuardrailOptions]
) -> Guardrail: ...
@overload
def guardrail(**options: Unpack[GuardrailOptions]) -> Callable[[Callable[..., Any]], Guardrail]: ...
def guardrail(
    function: Callable[..., Any] | None = None, /, **options: Unpack[GuardrailOptions]
) -> Guardrail | Callable[[Callable[..., Any]], Guardrail]:
    """Make a function a guardrail. A plain one runs in a thread."""
    if function is None:
        return lambda function: Guardrail(function, **options)
    return Guardrail(function, **options)


def beyond(known: str, text: str) -> str:
    """What `text` adds to `known`. If a mask reaches back into `known`, it starts at the mask."""
    if text.startswith(known):
        return text[len(known) :]
    shared = commonprefix([known, text])  # noqa: RUF071  (they are not paths)
    return text[max(shared.rfind(" "), 0) :]
