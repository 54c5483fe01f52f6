"""What a run gives: text, or JSON of a given type, of which one field can be spoken."""

import json
import re
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pydantic
import pydantic_core

from voiceagents.errors import ConfigError, ModelError
from voiceagents.events import Usage
from voiceagents.speech.chunker import Chunker
from voiceagents.tools.signature import faults

_FENCED = re.compile(r"\s*```\w*(.*)```\s*", re.DOTALL)


@dataclass(frozen=True)
class RunResult:
    output: Any
    """A validated `output_type`, or the text if the agent has none. None if there is no answer."""
    text: str
    """In a call, what was heard."""
    usage: Usage
    """With that of delegates and of discarded drafts."""
    agent: str
    """Who answered, which a handoff changes."""
    interrupted: bool = False
    error: Exception | None = None
    """Why there is no answer. `Agent.run` raises it."""

    def __str__(self) -> str:
        return self.text


class OutputFormat:
    def __init__(self, output_type: Any, spoken_field: str) -> None:
        try:
            self._adapter = pydantic.TypeAdapter[Any](output_type)
            self.schema = self._adapter.json_schema()
        except pydantic.PydanticUserError as error:
            raise _not_a_type(output_type) from error
        if root := self.schema.pop("$ref", None):  # a type that refers to itself
            self.schema |= self.schema["$defs"][root.rpartition("/")[2]]
        self.is_object = self.schema.get("type") == "object"
        if spoken_field:
            fields = self.schema.get("properties", {})
            texts = [name for name, field in fields.items() if field.get("type") == "string"]
            if spoken_field not in texts:
                raise ConfigError(
                    f"spoken_field is '{spoken_field}', which is not a text field of output_type. "
                    f"Give one of: {', '.join(texts) or '(it has none)'}."
                )
            # Models write fields in the schema's order, and the caller waits for this one.
            self.schema["properties"] = {spoken_field: None} | fields
        self.layer = f"Answer with JSON alone, of this schema: {json.dumps(self.schema)}"
        if spoken_field:
            self.layer += f'\nWrite "{spoken_field}" first. It is all that is read aloud.'

    def parse(self, text: str) -> Any:
        if fenced := _FENCED.fullmatch(text):
            text = fenced[1]
        if self.is_object and "{" in text:
            text = text[text.find("{") : text.rfind("}") + 1]
        try:
            return self._adapter.validate_json(text)
        except pydantic.ValidationError as error:
            raise ModelError(
                f"The LLM's answer does not fit output_type ({faults(error, 'answer')}). "
                "Use a stronger model or a simpler type."
            ) from None


_known_format = lru_cache(256)(OutputFormat)


def output_format(output_type: Any, spoken_field: str) -> OutputFormat | None:
    if not isinstance(output_type, Hashable):
        raise _not_a_type(output_type)
    return None if output_type in (None, str) else _known_format(output_type, spoken_field)


def _not_a_type(given: object) -> ConfigError:
    return ConfigError(
        f"output_type is {given!r}, which is not a type with a JSON form. "
        "Give a pydantic model, a dataclass or a plain type."
    )


class Whole(Chunker):
    """For a run, where nobody waits for the first clause."""

    def push(self, text: str) -> list[str]:
        self._piece += text
        return []

    @property
    def pending(self) -> str:
        return ""  # or a stall would cut the answer in two


class SpokenField(Chunker):
    """Takes JSON as it is written, and gives the pieces of one field."""

    def __init__(self, field: str) -> None:
        super().__init__()
        self.written = ""
        self._field = field
        self._chunker = Chunker()
        self._given = 0
        self._closed = False

    @property
    def pending(self) -> str:
        return self._chunker.pending

    def push(self, text: str) -> list[str]:
        self.written += text
        if self._closed:
            return []
        new = (self._value("trailing-strings") or "")[self._given :]
        self._given += len(new)
        self._closed = '"' in text and self._value("on") is not None
        return self._chunker.push(new) + (self._chunker.flush() if self._closed else [])

    def flush(self) -> list[str]:
        """Words with no JSON, as models write before a tool call, are said as they are."""
        if "{" in self.written or "`" in self.written:
            return self._chunker.flush()
        prose, self.written = self.written, ""
        return self._chunker.push(prose) + self._chunker.flush()

    def _value(self, partial: Any) -> str | None:
        with suppress(ValueError):
            begun = self.written[self.written.index("{") :]
            value = pydantic_core.from_json(begun, allow_partial=partial).get(self._field)
            return value if isinstance(value, str) else None
        return None
