"""What a scenario says: who calls, over what line, and what must happen."""

from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from voiceagents.characters import has_words
from voiceagents.errors import ConfigError, check_option_names
from voiceagents.evaluation.matching import check_phrase, check_value, show

T = TypeVar("T")

MOST_REPEATS = 10_000


def listed(value: object) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _worded(text: str) -> str:
    if not has_words(text):
        raise ValueError("it has no words")
    return text


Some = Annotated[list[T], BeforeValidator(listed), Field(min_length=1)]
"""A list, or its one item."""
Text = Annotated[str, AfterValidator(_worded)]
Phrase = Annotated[Any, AfterValidator(check_phrase)]
Seconds = Annotated[float, Field(gt=0, le=60)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _read(cls, given: Any) -> Any:
        if isinstance(given, cls):
            return given
        if not isinstance(given := cls._in_full(given), dict):
            raise ValueError(f"{show(given)} needs fields: {', '.join(cls.model_fields)}")
        try:
            check_option_names("it", map(str, given), cls.model_fields, suggest=True)
        except ConfigError as error:
            raise ValueError(str(error)) from None
        if empty := [name for name, value in given.items() if value is None and name != "returns"]:
            raise ValueError(f"{empty[0]} is empty. Fill it in or take it out")
        return given

    @classmethod
    def _in_full(cls, given: Any) -> Any:
        """From a short form to the fields."""
        return given


class Line(_Part):
    """One turn of the caller's. Where it has several wordings, calls take them in turn."""

    say: Some[Text] = []
    keys: Annotated[str, Field(pattern=r"^[0-9*#]+$")] = ""

    @classmethod
    def _in_full(cls, given: Any) -> Any:
        if isinstance(given, dict) and any(" " in str(name) for name in given):
            raise ValueError("a line that holds a colon must be in quotes")
        return given if isinstance(given, dict) else {"say": given}

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.say) == bool(self.keys):
            raise ValueError("give either say or keys")
        return self


class Answer(Line):
    """A line that waits for its question."""

    when: Some[Phrase]
    unless: Some[Phrase] = []


class Stub(_Part):
    """What happens in place of a tool."""

    returns: Any = None
    fails: str = ""
    seconds: Annotated[float, Field(ge=0, le=600)] = 0

    @classmethod
    def _in_full(cls, given: Any) -> Any:
        return given if isinstance(given, dict) else {"returns": given}


class ExpectedCall(_Part):
    tool: str
    arguments: dict[str, Annotated[Any, AfterValidator(check_value)]] = {}
    times: Annotated[int, Field(ge=1)] | None = None
    fails: bool = False

    @classmethod
    def _in_full(cls, given: Any) -> Any:
        if isinstance(given, dict) and len(given) == 1 and "tool" not in given:
            ((tool, arguments),) = given.items()
            return {"tool": tool, "arguments": arguments or {}}
        return given if isinstance(given, dict) else {"tool": given}


class Latency(_Part):
    """Limits for every turn of a call."""

    answer: Seconds | None = None
    first_sound: Seconds | None = None
    gaps: Annotated[int, Field(ge=0)] | None = None

    @classmethod
    def _in_full(cls, given: Any) -> Any:
        if given == {}:
            raise ValueError("give answer, first_sound or gaps")
        return given if isinstance(given, dict) else {"answer": given}


class Checks(_Part):
    calls: Some[ExpectedCall] = []
    only_calls: Annotated[list[str], BeforeValidator(listed)] | None = None
    never_calls: Some[str] = []
    never_completes: Some[str] = []
    says: Some[Phrase] = []
    never_says: Some[Phrase] = []
    says_only_after: dict[str, Some[Phrase]] = {}
    agent: Text | None = None
    latency: Latency | None = None
    rubric: Some[Text] = []

    @property
    def kinds(self) -> list[str]:
        """Those that are given."""
        return [name for name, value in self if value != type(self).model_fields[name].default]

    @property
    def tools(self) -> list[str]:
        named = (*(self.only_calls or ()), *self.never_calls, *self.never_completes)
        return [*(call.tool for call in self.calls), *named, *self.says_only_after]


class Scenario(_Part):
    """The manual's page on evaluation describes each field."""

    name: Text
    goal: Text | None = None
    manner: Text | None = None
    lines: Some[Line] = []
    answers: Some[Answer] = []
    max_turns: Annotated[int, Field(ge=1, le=1000)] = 12

    spoken: bool = False
    voices: Some[str] = []
    noise: Annotated[float, Field(ge=-10, le=60)] | None = None
    noise_file: Path | None = None
    interrupt_after: Seconds | None = None

    caller: str | None = None
    metadata: dict[str, Any] = {}
    stubs: dict[str, Some[Stub]] = {}
    approve: bool | None = None
    made_in_call: Some[str] = []

    repeat: Annotated[int, Field(ge=1, le=MOST_REPEATS)] = 1
    pass_rate: Annotated[float, Field(gt=0, le=1)] = 1
    expect: Checks

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if not (self.goal or self.lines or self.answers):
            raise ValueError("the caller has nothing to say. Give a goal, lines or answers")
        if self.manner and not self.goal:
            raise ValueError("a manner is for a caller with a goal. Give one")
        if not self.expect.kinds:
            raise ValueError("expect holds no check, so it could not fail. Give one")
        if self.noise_file and self.noise is None:
            raise ValueError("noise_file needs noise, the decibels by which the voice is louder")
        return self

    @property
    def needs_sound(self) -> bool:
        limits = self.expect.latency or Latency(answer=1)
        heard = self.noise, self.interrupt_after, limits.first_sound, limits.gaps
        return self.spoken or bool(self.voices) or any(each is not None for each in heard)
