"""`AgentDefinition`: an agent as data."""

import difflib
import json
import re
import uuid
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    model_validator,
)

from voiceagents.agents.templates import Prompt
from voiceagents.errors import ConfigError
from voiceagents.languages import check_language

LARGEST = 1_000_000  # characters in a definition's JSON
MOST_KEYS = 64  # in its metadata
STAMPS = {"version", "created_at", "updated_at"}


def plain_name(text: str) -> str:
    if not 0 < len(text) <= 200 or text != text.strip() or re.search(r"[\0-\x1f\x7f-\x9f]", text):
        raise ValueError("give 1 to 200 characters on one line, with no space at either end")
    return text


def _a_language(code: str) -> str:
    try:
        check_language(code)
    except ConfigError:
        raise ValueError("give a code such as 'es' or 'pt-BR', or 'auto'") from None
    return code


def _no_truth(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("give a number")
    return value


def _as_reference(value: object) -> object:
    if isinstance(value, str):
        raise ValueError('put text in instructions, or name a stored prompt as {"id": ...}')
    return vars(value) if isinstance(value, Prompt) else value


Name = Annotated[str, AfterValidator(plain_name)]
Count = Annotated[int, Field(ge=1, lt=2**31), BeforeValidator(_no_truth)]
Amount = Annotated[float, Field(ge=0), BeforeValidator(_no_truth)]


class _Data(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class PromptReference(_Data):
    """A stored prompt. With no version, each call gets the newest."""

    id: Name
    version: Count | None = None
    variables: dict[str, str] = {}


class AgentDefinition(_Data):
    """Tools, skills and models are names, which the app that runs it resolves."""

    id: uuid.UUID = Field(default_factory=uuid.uuid4)
    name: Name
    """Unique among agents with the same metadata."""
    description: str = ""
    """What those who delegate to it are told."""
    instructions: str = ""
    prompt: Annotated[PromptReference | None, BeforeValidator(_as_reference)] = None
    """In place of `instructions`."""
    greeting: str = ""
    language: Annotated[str, AfterValidator(_a_language)] | None = None
    stt: Name | None = None
    llm: Name | None = None
    tts: Name | None = None
    tools: list[Name] = []
    skills: list[Name] = []
    delegates: list[uuid.UUID] = []
    temperature: Amount | None = None
    top_p: Annotated[Amount, Field(le=1)] | None = None
    top_k: Count | None = None
    max_tokens: Count | None = None
    nickname: Name | None = None
    role: Name | None = None
    team: Name | None = None
    metadata: Annotated[dict[Name, JsonValue], Field(max_length=MOST_KEYS)] = {}
    """Whose it is, such as a tenant's id. Agents are found by it."""
    config: dict[str, JsonValue] = {}
    """Anything else. Tools read it as `ctx.agent.definition.config`."""

    # The store sets these.
    version: Annotated[int, Field(ge=0, lt=2**31)] = 0
    created_at: datetime | None = None
    updated_at: datetime | None = None

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise ConfigError(_explain(fields.get("name"), error)) from None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.prompt and self.instructions:
            raise ValueError("give instructions or a prompt, not both")
        if len(self.model_dump_json(exclude=STAMPS)) > LARGEST:
            raise ValueError(f"keep it under {LARGEST:,} characters")
        return self

    def replace(self, **changes: Any) -> Self:
        """A checked copy."""
        return type(self)(**(vars(self) | changes))

    def content(self) -> str:
        """What tells one edit from another. As JSON, since in Python `True == 1`."""
        return json.dumps(self.model_dump(mode="json", exclude=STAMPS), sort_keys=True)


def _explain(name: object, error: ValidationError) -> str:
    first = error.errors()[0]
    who = f"The agent {name!r:.60}" if name else "An agent"
    field = ".".join(map(str, first["loc"][:2]))[:80]
    if first["type"] == "extra_forbidden":
        known = [name for name in AgentDefinition.model_fields if name not in STAMPS]
        like = difflib.get_close_matches(field, known, 1) or known
        return f"{who} has no field '{field}'. Try: {', '.join(like)}."
    if first["type"] == "missing":
        return f"{who} has no {field}. Give it one."
    return f"{who} has a bad {field or 'definition'}: {first['msg'].removeprefix('Value error, ')}."
